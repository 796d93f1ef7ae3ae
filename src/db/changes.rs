//! Judges a write by its command tags and by the rows of the queries in [`super::counters`].

use std::collections::{BTreeMap, HashMap, HashSet};

use adaptive_pg_wire::ServerError;
use serde::Deserialize;

use super::Target;
use super::effect::{Change, Effect, Replaced, largest, worth_telling};
use super::exchange::command;
use super::fault::Fault;
use super::pipeline::oid_array;

const FOREIGN: &str = "foreign table";
const FIRST_USER_OID: u32 = 16384;
/// A login can change its own password and stored settings, which would reach every later call.
const ROLE_CATALOGS: [&str; 3] = ["pg_authid", "pg_auth_members", "pg_db_role_setting"];
/// Has one row per large object, so it counts like a user's table.
const LARGE_OBJECTS: &str = "pg_largeobject_metadata";
const NOT_STRUCTURE: [&str; 4] =
    ["pg_shdepend", "pg_statistic", "pg_statistic_ext_data", "pg_largeobject"];
/// Stands for the tables that a caller may not see.
const OTHER_TABLES: &str = "(other tables)";

/// What a write may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Rows,
    Structure,
    /// Rows, by a plain `INSERT`, `UPDATE` or `DELETE` that a table tool generated.
    Table {
        has_returning: bool,
    },
}

/// Rows inserted, updated and deleted.
type Counts = [u64; 3];

/// A schema and a table.
type Name = (String, String);

/// A row of `BASELINE`.
#[derive(Deserialize)]
pub struct Before {
    oid: u32,
    schema: String,
    table: String,
    file: u32,
    estimated_rows: Option<u64>,
    counts: Counts,
}

/// A row of `COUNT`.
#[derive(Deserialize, PartialEq, Eq)]
pub struct After {
    oid: u32,
    kind: String,
    is_written: bool,
    name: Name,
    /// For a partition: it and its ancestors, upwards.
    lineage: Option<Vec<Name>>,
    counts: Counts,
    /// Firing a trigger reads its row. So this moves even where `TRUNCATE` zeroes the counts.
    blocks_read: Option<u64>,
}

/// What Postgres reported about a write.
pub struct Evidence {
    pub tags: Vec<String>,
    pub before: Vec<Before>,
    pub after: Vec<After>,
    /// The rows of `REPLACED`.
    pub replaced: Vec<(u32, bool)>,
    pub notices: Vec<ServerError>,
}

/// Whether a command changes structure. One that is neither row work nor DDL is refused.
pub fn is_ddl(tag: &str) -> Result<bool, Fault> {
    match command(tag) {
        "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "SELECT" | "CALL" | "DO" | "EXPLAIN" => {
            Ok(false)
        }
        "CREATE" | "ALTER" | "DROP" | "TRUNCATE" | "COMMENT" | "GRANT" | "REVOKE" | "REFRESH"
        | "REINDEX" | "CLUSTER" | "ANALYZE" | "SECURITY" | "REASSIGN" | "IMPORT" => Ok(true),
        _ => Err(Fault::rejected(format!(
            "a write tool takes no session command such as {tag}: nothing of a session outlives \
             its call. Use set_config, pg_notify or FOR UPDATE inside a statement, and a DO \
             block for SET CONSTRAINTS or LOCK."
        ))),
    }
}

/// The OIDs of the tables that were touched, and were not there at the start.
pub fn new_tables(before: &[Before], after: &[After]) -> Vec<u32> {
    let old: HashSet<_> = before.iter().map(|table| table.oid).collect();
    let new = after.iter().filter(|table| table.kind != FOREIGN && !old.contains(&table.oid));
    new.map(|table| table.oid).collect()
}

/// The arguments of `REPLACED`.
pub fn files(before: &[Before]) -> [String; 2] {
    let list = |pick: fn(&Before) -> u32| oid_array(&Vec::from_iter(before.iter().map(pick)));
    [list(|table| table.oid), list(|table| table.file)]
}

impl Evidence {
    pub fn judge(mut self, intent: Intent, target: &Target) -> Result<Effect, Fault> {
        // Emptying a foreign table shows only as the lock that making or altering one takes too.
        let defines = |tag: &String| {
            matches!(command(tag), "CREATE" | "ALTER" | "IMPORT" | "DROP" | "REASSIGN")
        };
        let is_definition = intent == Intent::Structure && self.tags.iter().all(defines);
        let mut foreign = self.after.iter().filter(|table| table.kind == FOREIGN);
        if let Some(foreign) = foreign.find(|table| table.is_written || !is_definition) {
            let (schema, table) = foreign.name_within(target.tables);
            return Err(Fault::rejected(format!(
                "the statement may change rows in a foreign table ({schema}.{table}), where they \
                 cannot be counted."
            )));
        }
        let before: HashMap<_, _> = self.before.iter().map(|table| (table.oid, table)).collect();
        self.after.retain_mut(|table| {
            let earlier = before.get(&table.oid).map_or([0; 3], |before| before.counts);
            table.counts = std::array::from_fn(|i| table.counts[i].saturating_sub(earlier[i]));
            table.total() > 0
        });
        self.check_kind(intent)?;
        // Only a `DROP` runs no code that could write to a foreign table before dropping it.
        let is_drop = self.tags.iter().all(|tag| command(tag) == "DROP");
        let hides_foreign = |table: &After| {
            let is_listing = table.is_catalog() && table.name.1 == "pg_foreign_table";
            is_listing && (!is_definition || table.counts[2] > 0 && !is_drop)
        };
        if self.after.iter().any(hides_foreign) {
            return Err(Fault::rejected(
                "a foreign table that is gone may have had rows changed, which cannot be counted. \
                 Make, alter or drop one with a plain statement.",
            ));
        }

        self.after.retain(|table| !table.is_catalog() || table.name.1 == LARGE_OBJECTS);
        let changes = summarise(&self.after, target.tables);
        // DDL may fill the tables that it makes, and refresh a materialized view.
        let capped = self.after.iter().filter(|table| {
            intent != Intent::Structure || table.kind == "table" && before.contains_key(&table.oid)
        });
        let (capped, cap) = (capped.map(After::total).sum::<u64>(), target.limits.write_rows);
        if capped > cap {
            return Err(Fault::rejected(format!(
                "the write would change {capped} rows, over the write_rows limit of {cap} ({}). \
                 Change fewer rows per call.",
                largest(changes)
            )));
        }
        let own_count = match self.tags.as_slice() {
            [tag] if matches!(command(tag), "INSERT" | "UPDATE" | "DELETE" | "MERGE") => {
                tag.rsplit(' ').next().and_then(|count| count.parse().ok())
            }
            _ => None,
        };
        Ok(Effect {
            rows_affected: own_count.unwrap_or_else(|| self.after.iter().map(After::total).sum()),
            changes,
            all_changes: summarise(&self.after, None),
            notices: worth_telling(
                &self.notices,
                intent == Intent::Structure,
                target.tables.is_some(),
            ),
            replaced: (intent == Intent::Structure).then(|| replaced(&self.replaced, &before)),
        })
    }

    /// Both signs are needed: `CREATE TABLE AS` has the tag `SELECT`, and `DROP TABLE IF EXISTS`
    /// may change nothing.
    fn check_kind(&self, intent: Intent) -> Result<(), Fault> {
        let catalogs = || self.after.iter().filter(|table| table.is_catalog());
        if catalogs().any(|catalog| ROLE_CATALOGS.contains(&catalog.name.1.as_str())) {
            return Err(Fault::rejected(
                "a role or its stored settings may not change, since that would reach later calls.",
            ));
        }
        let mut structure = catalogs().any(|table| match table.name.1.as_str() {
            // A large object's row is updated only for a new owner or grant.
            LARGE_OBJECTS => table.counts[1] > 0,
            name => !NOT_STRUCTURE.contains(&name),
        });
        for tag in &self.tags {
            structure |= is_ddl(tag)?;
        }
        match (intent, structure) {
            (Intent::Rows | Intent::Table { .. }, true) => Err(Fault::rejected(
                "the statement changes structure (TRUNCATE and temporary tables count), which \
                 only execute_ddl may do.",
            )),
            (Intent::Structure, false) => Err(Fault::rejected(
                "the statement changes no structure, so it is no DDL or had nothing to do. Use \
                 execute_sql to change rows, and query_sql to read them.",
            )),
            _ => Ok(()),
        }
    }
}

impl After {
    fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    fn is_catalog(&self) -> bool {
        self.oid < FIRST_USER_OID
    }

    /// The name under which the caller may see the table.
    fn name_within(&self, tables: Option<&[Name]>) -> Name {
        let mut names = [&self.name].into_iter().chain(self.lineage.iter().flatten());
        let visible = names.find(|name| tables.is_none_or(|tables| tables.contains(name)));
        visible.cloned().unwrap_or_else(|| (String::new(), OTHER_TABLES.into()))
    }
}

/// By name, so that two runs of one write compare equal even if they make new tables.
fn summarise(tables: &[After], visible: Option<&[Name]>) -> Vec<Change> {
    let mut totals = BTreeMap::<_, Counts>::new();
    for table in tables {
        let total = totals.entry(table.name_within(visible)).or_default();
        *total = std::array::from_fn(|i| total[i] + table.counts[i]);
    }
    let change = |((schema, table), [inserted, updated, deleted]): (_, Counts)| Change {
        schema,
        table,
        inserted,
        updated,
        deleted,
    };
    totals.into_iter().map(change).collect()
}

fn replaced(tables: &[(u32, bool)], before: &HashMap<u32, &Before>) -> Vec<Replaced> {
    let replaced = tables.iter().filter_map(|&(oid, is_gone)| {
        let old = before.get(&oid).filter(|old| !old.schema.starts_with("pg_temp_"))?;
        Some(Replaced {
            schema: old.schema.clone(),
            table: old.table.clone(),
            effect: if is_gone { "dropped" } else { "rewritten" },
            estimated_rows: old.estimated_rows,
        })
    });
    replaced.collect()
}
