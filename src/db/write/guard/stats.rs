//! What Postgres reported about a write: its command tags, and the rows of the queries in
//! [`super::counters`]. Nothing here talks to Postgres.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::session::exchange::command;
use crate::db::table_stats::{Counts, LARGE_OBJECTS, TableStats};
use crate::db::write::effect::Change;
use crate::db::write::intent::Intent;
use crate::db::write::tags::tagged_rows;

pub const FOREIGN: &str = "foreign table";
const LARGE_OBJECT_DATA: &str = "pg_largeobject";
/// Catalogs that change when a large object is written or statistics are gathered.
const NOT_STRUCTURE: [&str; 4] =
    ["pg_shdepend", "pg_statistic", "pg_statistic_ext_data", LARGE_OBJECT_DATA];

/// A row of `BASELINE`.
#[derive(Deserialize)]
pub struct BaselineStats {
    pub oid: u32,
    pub schema: String,
    pub table: String,
    pub estimated_rows: Option<u64>,
    pub counts: Counts,
}

/// What Postgres reported about a write.
pub struct WriteStats<'a> {
    pub intent: Intent,
    pub tags: Vec<String>,
    /// The tables, with the counts of this write alone.
    pub tables: Vec<TableStats>,
    /// The rows that the tags report beyond those that the counters saw, as where an extension stores many
    /// rows in one.
    pub uncounted: u64,
    /// Where a batch passes between plain statements and others, and at its end: how many statements had
    /// run, and how many rows had changed. The list is empty if all statements are of one kind.
    pub subtotals: Vec<(usize, u64)>,
    /// The only tables that a refusal may name.
    pub visible: Option<&'a [TableName]>,
}

/// Whether a command changes structure. A command that is neither row work nor DDL is refused.
pub fn is_ddl(tag: &str) -> Result<bool, Fault> {
    match command(tag) {
        "INSERT" | "UPDATE" | "DELETE" | "MERGE" | "SELECT" | "CALL" | "DO" | "EXPLAIN" => {
            Ok(false)
        }
        "CREATE" | "ALTER" | "DROP" | "TRUNCATE" | "COMMENT" | "GRANT" | "REVOKE" | "REFRESH"
        | "REINDEX" | "CLUSTER" | "REPACK" | "ANALYZE" | "SECURITY" | "REASSIGN" | "IMPORT" => {
            Ok(true)
        }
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

/// The changed rows that outlast the call.
pub fn lasting_rows(tables: &[TableStats]) -> u64 {
    tables.iter().filter(|table| table.lasts()).map(TableStats::total).sum()
}

/// Takes off what the backend's counters held before the write.
pub fn subtract_baseline(before: &[BaselineStats], mut tables: Vec<TableStats>) -> Vec<TableStats> {
    let before: HashMap<_, _> = before.iter().map(|table| (table.oid, table.counts)).collect();
    tables
        .iter_mut()
        .for_each(|table| table.subtract(before.get(&table.oid).copied().unwrap_or_default()));
    tables
}

impl<'a> WriteStats<'a> {
    /// For the steps of an undo. Their tags prove nothing, as that of a `DO` block does not.
    pub fn of_steps(
        intent: Intent,
        tables: Vec<TableStats>,
        visible: Option<&'a [TableName]>,
    ) -> Self {
        Self {
            intent,
            tags: vec!["DO".into()],
            tables,
            uncounted: 0,
            subtotals: Vec::new(),
            visible,
        }
    }

    /// Both signs are needed: `CREATE TABLE AS` has the tag `SELECT`, and `DROP TABLE IF EXISTS`
    /// may change nothing.
    pub fn has_changed_structure(&self) -> Result<bool, Fault> {
        let mut has_changed = self.has_changed_catalogs();
        for tag in &self.tags {
            has_changed |= is_ddl(tag)?;
        }
        Ok(has_changed)
    }

    /// Whether an object is not what it was. An `ANALYZE`, or DDL that finds nothing to do, leaves all alone.
    pub fn has_changed_catalogs(&self) -> bool {
        self.catalogs().any(|table| match table.name.table.as_str() {
            // A large object's row is updated only for a new owner or grant.
            LARGE_OBJECTS => table.counts[1] > 0,
            name => !NOT_STRUCTURE.contains(&name),
        })
    }

    pub fn has_overwritten_large_object(&self) -> bool {
        self.catalogs().any(|table| {
            let [_, updated, deleted] = table.counts;
            table.name.table == LARGE_OBJECT_DATA && updated + deleted > 0
        })
    }

    pub fn has_edited_large_object(&self) -> bool {
        self.catalogs().any(|table| table.name.table == LARGE_OBJECT_DATA)
    }

    /// Whether the write is one `INSERT`, `UPDATE`, `DELETE` or `MERGE` that has changed rows of its target.
    pub fn is_plain(&self) -> bool {
        self.tags.len() == 1 && self.has_only_plain_statements()
    }

    pub fn has_only_plain_statements(&self) -> bool {
        self.tags.iter().all(|tag| tagged_rows(tag).is_some_and(|(_, rows)| rows > 0))
    }

    /// Whether the write only adds rows. The updates that an `INSERT` sets off do not matter here.
    pub fn only_inserts(&self) -> bool {
        let commands = Vec::from_iter(self.tags.iter().filter_map(|tag| tagged_rows(tag)));
        commands.iter().all(|(command, _)| *command == "INSERT")
            && (!commands.is_empty() || self.changed().all(|it| it.total() == it.counts[0]))
    }

    /// The pages of large objects, of about 2 kB each, that were overwritten or cut off. An object that is
    /// deleted counts as one row instead.
    pub fn edited_pages(&self) -> u64 {
        let counts = |name| self.catalogs().find(|it| it.name.table == name).map(|it| it.counts);
        let [_, updated, deleted] = counts(LARGE_OBJECT_DATA).unwrap_or_default();
        match counts(LARGE_OBJECTS).unwrap_or_default() {
            [0, _, 0] => updated + deleted,
            // Filling a new object in small pieces updates its own pages.
            _ => 0,
        }
    }

    /// Whether a statement changes rows from inside a function or procedure, where no plan shows it.
    pub fn is_opaque(&self) -> bool {
        self.tags.iter().any(|tag| matches!(command(tag), "SELECT" | "CALL"))
    }

    /// The changes by table name, so that two runs of one write compare equal even if they make new
    /// tables. Those outside `visible` stand together.
    pub fn changes(&self, visible: Option<&[TableName]>) -> Vec<Change> {
        Change::totals(self.changed().map(|table| (table.name_within(visible), table.counts)))
    }

    /// The tables that are touched, and are not among the `old` ones.
    pub fn new_tables(&self, old: &HashSet<u32>) -> impl Iterator<Item = &TableStats> {
        let lasting = self.tables.iter().filter(|it| it.kind != FOREIGN && !it.is_temporary());
        lasting.filter(|table| !old.contains(&table.oid))
    }

    pub fn total(&self) -> u64 {
        lasting_rows(&self.tables)
    }

    /// The tables whose changed rows outlast the call.
    pub fn changed(&self) -> impl Iterator<Item = &TableStats> {
        self.tables.iter().filter(|table| table.total() > 0 && table.lasts())
    }

    /// The system catalogs that have changed.
    pub fn catalogs(&self) -> impl Iterator<Item = &TableStats> {
        self.tables.iter().filter(|table| table.is_catalog() && table.total() > 0)
    }

    /// Whether the write is a plain statement that defines something, and so runs no block of code.
    pub fn is_definition(&self) -> bool {
        let defines = |tag: &String| {
            matches!(command(tag), "CREATE" | "ALTER" | "IMPORT" | "DROP" | "REASSIGN")
        };
        self.intent.is_structural() && self.tags.iter().all(defines)
    }
}

/// Examples for the unit tests of the rules.
#[cfg(test)]
pub mod examples {
    use super::*;

    /// A user's table, whose name is `t` and its OID.
    pub fn table(oid: u32, counts: Counts) -> TableStats {
        let (kind, name) = ("table".into(), TableName::new("public", format!("t{oid}")));
        TableStats { oid, kind, is_written: true, name, lineage: None, counts, blocks_read: None }
    }

    pub fn catalog(name: &str, counts: Counts) -> TableStats {
        TableStats { name: TableName::new("pg_catalog", name), ..table(1, counts) }
    }

    pub fn stats(intent: Intent, tag: &str, tables: &[TableStats]) -> WriteStats<'static> {
        let (tags, tables) = (tag.split("; ").map(String::from).collect(), tables.to_vec());
        WriteStats { intent, tags, tables, uncounted: 0, subtotals: Vec::new(), visible: None }
    }
}
