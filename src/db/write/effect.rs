//! What a write did, as its caller, its approver and the audit log are told.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::base::names::TableName;
use crate::db::definitions::diff::{Affected, SchemaChange};
use crate::db::table_stats::Counts;
use crate::db::write::structure::breaks::Break;
use crate::db::write::structure::steps::StepReport;

const MOST_NAMED: usize = 20;

/// Ends the refusal of a write that only inserts, and tells the advice that no bulk change would help.
pub const INSERT_FEWER: &str = "Insert fewer rows per call.";

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    pub rows_affected: u64,
    /// The changes, as the caller may see them.
    pub changes: Vec<Change>,
    /// The changes under the tables' real names, for the audit log.
    #[serde(skip)]
    pub all_changes: Vec<Change>,
    #[serde(skip)]
    pub notices: Vec<String>,
    /// Sentences of ours on what no count shows, such as a sequence that was set back.
    #[serde(skip)]
    pub remarks: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub destroyed: Vec<Destroyed>,
    /// The OIDs of the tables where text has become `jsonb` or `uuid` and lost its spelling. That is not
    /// among the `destroyed` data, but no cast brings it back.
    #[serde(skip)]
    pub reformatted: Vec<u32>,
    /// Present for a change of structure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Vec<Replaced>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schema_diff: Vec<SchemaChange>,
    #[serde(skip)]
    pub affected: Vec<Affected>,
    /// Present where a change of structure that could break a statement was rolled back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaks: Option<Vec<Break>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepReport>,
}

impl Effect {
    /// Adds the rows of a later transaction of the same call.
    pub fn absorb(&mut self, later: &Self) {
        self.rows_affected += later.rows_affected;
        for (totals, changes) in
            [(&mut self.changes, &later.changes), (&mut self.all_changes, &later.all_changes)]
        {
            for change in changes {
                match totals
                    .iter_mut()
                    .find(|it| (&it.schema, &it.table) == (&change.schema, &change.table))
                {
                    Some(total) => {
                        total.inserted += change.inserted;
                        total.updated += change.updated;
                        total.deleted += change.deleted;
                    }
                    None => totals.push(change.clone()),
                }
            }
        }
        for remark in &later.remarks {
            self.remarks.extend((!self.remarks.contains(remark)).then(|| remark.clone()));
        }
    }
}

impl Change {
    /// Adds up the counts under each name, in the order of the names.
    pub(super) fn totals(tables: impl Iterator<Item = (TableName, Counts)>) -> Vec<Self> {
        let mut totals = BTreeMap::<_, Counts>::new();
        for (name, counts) in tables.filter(|(_, counts)| *counts != [0; 3]) {
            let total = totals.entry(name).or_default();
            *total = std::array::from_fn(|i| total[i] + counts[i]);
        }
        let change = |(TableName { schema, table }, [inserted, updated, deleted]): (_, Counts)| {
            Self { schema, table, inserted, updated, deleted }
        };
        totals.into_iter().map(change).collect()
    }

    pub fn total(&self) -> u64 {
        self.inserted + self.updated + self.deleted
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub schema: String,
    pub table: String,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replaced {
    pub schema: String,
    pub table: String,
    pub effect: &'static str,
    pub estimated_rows: Option<u64>,
}

/// Data that a change of structure has destroyed.
#[derive(Clone, Debug, Serialize)]
pub struct Destroyed {
    pub schema: String,
    pub table: String,
    /// `None` where whole rows are gone.
    pub column: Option<String>,
    pub rows: u64,
}

/// What to do about a write that is over `write_rows`.
pub fn fewer_rows(only_inserts: bool) -> &'static str {
    if only_inserts { INSERT_FEWER } else { "Change fewer rows per call." }
}

/// The tables that change most, for a refusal.
pub fn largest(mut changes: Vec<Change>) -> String {
    changes.sort_by(|a, b| (b.total(), &a.schema, &a.table).cmp(&(a.total(), &b.schema, &b.table)));
    first_few(&changes, "tables")
}

/// A write to a thousand partitions must not flood its refusal.
pub fn first_few(items: &[impl fmt::Display], plural: &str) -> String {
    let mut shown: Vec<_> = items.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    if items.len() > MOST_NAMED {
        shown.push(format!("{} more {plural}", items.len() - MOST_NAMED));
    }
    shown.join("; ")
}

impl Destroyed {
    pub fn place(&self) -> String {
        let dot = if self.schema.is_empty() { "" } else { "." };
        let column = self.column.as_ref().map(|name| format!(", column {name}"));
        format!("{}{dot}{}{}", self.schema, self.table, column.unwrap_or_default())
    }
}

impl fmt::Display for Destroyed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: the data of {} rows is destroyed", self.place(), self.rows)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts =
            [(self.inserted, "inserted"), (self.updated, "updated"), (self.deleted, "deleted")];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = counts.map(|(count, verb)| format!("{count} {verb}")).collect();
        let dot = if self.schema.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}: {}", self.schema, self.table, counts.join(", "))
    }
}

impl Replaced {
    pub fn new(
        TableName { schema, table }: TableName,
        is_gone: bool,
        estimated_rows: Option<u64>,
    ) -> Self {
        Self {
            schema,
            table,
            effect: if is_gone { "dropped" } else { "rewritten" },
            estimated_rows,
        }
    }
}

impl fmt::Display for Replaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Postgres shows both a rewrite and a `TRUNCATE` as a new file, and a person must not take one for
        // the other.
        let effect = if self.effect == "dropped" { self.effect } else { "emptied or rewritten" };
        write!(f, "{}.{}: {effect}", self.schema, self.table)?;
        self.estimated_rows.map_or(Ok(()), |rows| write!(f, ", about {rows} rows"))
    }
}
