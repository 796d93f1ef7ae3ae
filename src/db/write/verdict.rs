//! Judges a write by its command tags and by the rows of the queries in [`super::counters`].
//!
//! Nothing here talks to Postgres. Each rule is a function of the [`Evidence`].

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;

use super::effect::{Change, largest};
use super::intent::Intent;
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::session::exchange::command;

const FOREIGN: &str = "foreign table";
const FIRST_USER_OID: u32 = 16384;
/// A login can change its own password and stored settings, which would reach every later call.
const ROLE_CATALOGS: [&str; 3] = ["pg_authid", "pg_auth_members", "pg_db_role_setting"];
/// Has one row per large object, so it counts like a user's table.
const LARGE_OBJECTS: &str = "pg_largeobject_metadata";
/// Catalogs that change when a large object is written or statistics are gathered.
const NOT_STRUCTURE: [&str; 4] =
    ["pg_shdepend", "pg_statistic", "pg_statistic_ext_data", "pg_largeobject"];

/// Rows inserted, updated and deleted.
pub type Counts = [u64; 3];

/// A row of `BASELINE`.
#[derive(Deserialize)]
pub struct Before {
    pub oid: u32,
    pub schema: String,
    pub table: String,
    pub estimated_rows: Option<u64>,
    pub counts: Counts,
}

/// A row of `COUNT`: a table that the transaction has changed or locked.
#[derive(Clone, Deserialize, PartialEq, Eq)]
pub struct Touched {
    pub oid: u32,
    pub kind: String,
    /// It is locked as for `INSERT`, `UPDATE` or `DELETE`.
    pub is_written: bool,
    pub name: TableName,
    /// For a partition: it and its ancestors, upwards.
    pub lineage: Option<Vec<TableName>>,
    pub counts: Counts,
    /// Firing a trigger reads its row. So this moves even where `TRUNCATE` zeroes the counts.
    pub blocks_read: Option<u64>,
}

/// A row of `REDIRECTS`.
#[derive(Deserialize)]
pub struct Redirect {
    command: String,
    kind: Redirector,
    /// The tables in which the rows that it diverts would show.
    diverts_to: Vec<u32>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
enum Redirector {
    Rule,
    InsteadOfRow,
    BeforeRow,
    EachStatement,
}

/// What Postgres reported about a write.
pub struct Evidence<'a> {
    pub intent: Intent,
    pub tags: Vec<String>,
    /// With the counts of this write alone.
    pub touched: Vec<Touched>,
    /// The only tables that a refusal may name.
    pub visible: Option<&'a [TableName]>,
}

/// Whether a command changes structure. One that is neither row work nor DDL is refused.
pub fn is_ddl(tag: &str) -> Result<bool, Fault> {
    match command(tag) {
        "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "SELECT" | "CALL" | "DO" | "EXPLAIN" => {
            Ok(false)
        }
        "CREATE" | "ALTER" | "DROP" | "TRUNCATE" | "COMMENT" | "GRANT" | "REVOKE" | "REFRESH"
        | "REINDEX" | "CLUSTER" | "ANALYZE" | "SECURITY" | "REASSIGN" | "IMPORT" => Ok(true),
        _ => Err(Fault::refused(
            Refusal::SessionCommand,
            format!(
                "a write tool takes no session command such as {tag}: nothing of a session outlives \
             its call. Use set_config, pg_notify or FOR UPDATE inside a statement, and a DO \
             block for SET CONSTRAINTS or LOCK."
            ),
        )),
    }
}

pub fn changes_structure() -> Fault {
    Fault::refused(
        Refusal::ChangesStructure,
        "the statement changes structure (TRUNCATE and temporary tables count), which this tool \
         may not do.",
    )
}

/// Takes off what the backend's counters held before the write.
pub fn since(before: &[Before], mut touched: Vec<Touched>) -> Vec<Touched> {
    let before: HashMap<_, _> = before.iter().map(|table| (table.oid, table.counts)).collect();
    for table in &mut touched {
        let earlier = before.get(&table.oid).copied().unwrap_or_default();
        table.counts = std::array::from_fn(|i| table.counts[i].saturating_sub(earlier[i]));
    }
    touched
}

impl Evidence<'_> {
    /// The rules that need nothing more from Postgres, in the order in which they refuse.
    pub fn check_kind(&self) -> Result<(), Fault> {
        self.writes_no_foreign_table()?;
        self.leaves_roles_alone()?;
        self.fits_intent()?;
        self.drops_no_foreign_table_unseen()
    }

    /// A foreign table keeps no counters, so its lock is the only sign of a write. Emptying one
    /// takes the same lock as making or altering one, so only a plain definition may hold that.
    fn writes_no_foreign_table(&self) -> Result<(), Fault> {
        let mut foreign = self.touched.iter().filter(|table| table.kind == FOREIGN);
        let Some(table) = foreign.find(|table| table.is_written || !self.is_definition()) else {
            return Ok(());
        };
        let table = table.name_within(self.visible);
        Err(Fault::refused(
            Refusal::ForeignTable,
            format!(
                "the statement may change rows in a foreign table ({table}), where they \
             cannot be counted."
            ),
        ))
    }

    fn leaves_roles_alone(&self) -> Result<(), Fault> {
        if self.catalogs().any(|catalog| ROLE_CATALOGS.contains(&catalog.name.table.as_str())) {
            return Err(Fault::refused(
                Refusal::ChangesRole,
                "a role or its stored settings may not change, since that would reach later calls.",
            ));
        }
        Ok(())
    }

    /// A table tool's statement is ours, so any change of structure comes from the database's own
    /// triggers and rules, and is allowed.
    fn fits_intent(&self) -> Result<(), Fault> {
        match (self.intent, self.has_changed_structure()?) {
            (Intent::Rows, true) => Err(changes_structure()),
            (Intent::Structure, false) => Err(Fault::refused(
                Refusal::NoStructure,
                "the statement changes no structure, so it is no DDL or had nothing to do.",
            )),
            _ => Ok(()),
        }
    }

    /// A block could write to a foreign table and then drop it, which leaves no lock to see. Only a
    /// plain `DROP` runs no code that could do that.
    fn drops_no_foreign_table_unseen(&self) -> Result<(), Fault> {
        let is_drop = self.tags.iter().all(|tag| command(tag) == "DROP");
        let hides = |listing: &Touched| !self.is_definition() || listing.counts[2] > 0 && !is_drop;
        if self.catalogs().any(|table| table.name.table == "pg_foreign_table" && hides(table)) {
            return Err(Fault::refused(
                Refusal::ForeignTable,
                "a foreign table that is gone may have had rows changed, which cannot be counted. \
                 Make, alter or drop one with a plain statement.",
            ));
        }
        Ok(())
    }

    /// `old` has the tables that were there before, if the structure has changed. DDL may fill the
    /// tables that it makes. Nothing counts a refreshed materialized view or a temporary table,
    /// since neither holds data of its own.
    pub fn stays_within_cap(&self, cap: u64, old: &HashSet<u32>) -> Result<(), Fault> {
        let is_capped = |table: &&Touched| {
            table.kind == "table"
                && (self.intent != Intent::Structure
                    || table.is_catalog()
                    || old.contains(&table.oid))
        };
        let rows: u64 = self.changed().filter(is_capped).map(Touched::total).sum();
        if rows > cap {
            return Err(Fault::refused(
                Refusal::WriteRows,
                format!(
                    "the write would change {rows} rows, over the write_rows limit of {cap} ({}). \
                 Change fewer rows per call.",
                    largest(self.changes(self.visible))
                ),
            ));
        }
        Ok(())
    }

    /// Both signs are needed: `CREATE TABLE AS` has the tag `SELECT`, and `DROP TABLE IF EXISTS`
    /// may change nothing.
    pub fn has_changed_structure(&self) -> Result<bool, Fault> {
        let mut has_changed = self.catalogs().any(|table| match table.name.table.as_str() {
            // A large object's row is updated only for a new owner or grant.
            LARGE_OBJECTS => table.counts[1] > 0,
            name => !NOT_STRUCTURE.contains(&name),
        });
        for tag in &self.tags {
            has_changed |= is_ddl(tag)?;
        }
        Ok(has_changed)
    }

    /// The count in the tag of a lone `INSERT`, `UPDATE`, `DELETE` or `MERGE`, with that word.
    fn own_count(&self) -> Option<(&str, u64)> {
        let [tag] = self.tags.as_slice() else { return None };
        let count = tag.rsplit(' ').next()?.parse().ok()?;
        matches!(command(tag), "INSERT" | "UPDATE" | "DELETE" | "MERGE")
            .then(|| (command(tag), count))
    }

    /// Whether a statement changes rows from inside a function or procedure, where no plan shows it.
    pub fn is_opaque(&self) -> bool {
        self.tags.iter().any(|tag| matches!(command(tag), "SELECT" | "CALL"))
    }

    /// Whether [`Evidence::rows_affected`] needs to know of rules and triggers.
    pub fn may_be_redirected(&self) -> bool {
        self.own_count().is_some_and(|(_, own)| own < self.total())
    }

    /// The statement's own count, which leaves out what its triggers and cascades changed. But a
    /// rule or a trigger may do the statement's work in its place, as one does that turns a delete
    /// into an update. Then the tag says `DELETE 0`, and the rows that really changed are meant.
    pub fn rows_affected(&self, redirects: &[Redirect]) -> u64 {
        let Some((command, own)) = self.own_count() else { return self.total() };
        let redirects: Vec<_> =
            redirects.iter().filter(|it| it.command == command || command == "MERGE").collect();
        let has = |kind| redirects.iter().any(|it| it.kind == kind);
        // With no row in the tag, only a trigger for each statement could have changed rows besides.
        let is_all_diverted = own == 0
            && (has(Redirector::InsteadOfRow)
                || has(Redirector::BeforeRow) && !has(Redirector::EachStatement));
        let affected = if has(Redirector::Rule) || is_all_diverted {
            self.total()
        } else {
            // A trigger may send some rows to a child table, or keep some and mark them as deleted.
            let places: HashSet<_> = redirects.iter().flat_map(|it| &it.diverts_to).collect();
            let places = self.changed().filter(|table| places.contains(&table.oid));
            own + match command {
                "INSERT" => places.map(|table| table.counts[0]).sum(),
                "DELETE" => places.map(|table| table.counts[1]).sum(),
                _ => 0,
            }
        };
        // A view's trigger can claim a row that it has stored nowhere.
        affected.min(self.total())
    }

    /// The changes by table name, so that two runs of one write compare equal even if they make new
    /// tables. Those outside `visible` stand together.
    pub fn changes(&self, visible: Option<&[TableName]>) -> Vec<Change> {
        let mut totals = BTreeMap::<_, Counts>::new();
        for table in self.changed() {
            let total = totals.entry(table.name_within(visible)).or_default();
            *total = std::array::from_fn(|i| total[i] + table.counts[i]);
        }
        let change = |(TableName { schema, table }, [inserted, updated, deleted]): (_, Counts)| {
            Change { schema, table, inserted, updated, deleted }
        };
        totals.into_iter().map(change).collect()
    }

    /// The tables that are touched, and are not among the `old` ones.
    pub fn new_tables(&self, old: &HashSet<u32>) -> impl Iterator<Item = &Touched> {
        let lasting = self.touched.iter().filter(|it| it.kind != FOREIGN && !it.is_temporary());
        lasting.filter(|table| !old.contains(&table.oid))
    }

    fn total(&self) -> u64 {
        self.changed().map(Touched::total).sum()
    }

    /// The tables whose changed rows outlast the call.
    fn changed(&self) -> impl Iterator<Item = &Touched> {
        let holds_data = |table: &Touched| !table.is_catalog() || table.name.table == LARGE_OBJECTS;
        let changed = self.touched.iter().filter(|table| table.total() > 0);
        changed.filter(move |table| holds_data(table) && !table.is_temporary())
    }

    /// The system catalogs that have changed.
    fn catalogs(&self) -> impl Iterator<Item = &Touched> {
        self.touched.iter().filter(|table| table.is_catalog() && table.total() > 0)
    }

    /// Whether the write is a plain statement that defines something, and so runs no block of code.
    fn is_definition(&self) -> bool {
        let defines = |tag: &String| {
            matches!(command(tag), "CREATE" | "ALTER" | "IMPORT" | "DROP" | "REASSIGN")
        };
        self.intent == Intent::Structure && self.tags.iter().all(defines)
    }
}

impl Touched {
    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// No user can make a schema whose name starts with `pg_`.
    pub fn is_temporary(&self) -> bool {
        self.name.schema.starts_with("pg_temp")
    }

    fn is_catalog(&self) -> bool {
        self.oid < FIRST_USER_OID
    }

    /// The name under which the caller may see the table.
    fn name_within(&self, visible: Option<&[TableName]>) -> TableName {
        let mut names = [&self.name].into_iter().chain(self.lineage.iter().flatten());
        let name = names.find(|name| visible.is_none_or(|visible| visible.contains(name)));
        name.cloned().unwrap_or_else(TableName::others)
    }
}
