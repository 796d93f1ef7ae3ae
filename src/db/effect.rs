//! What a write did, as its caller, its approver and the audit log are told.

use std::fmt;

use adaptive_pg_wire::ServerError;
use serde::Serialize;

use crate::error::shortened;

const MOST_NAMED: usize = 20;
const LONGEST_NOTICE: usize = 500;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    pub rows_affected: u64,
    /// As the caller may see them.
    pub changes: Vec<Change>,
    /// Under their real names, for the audit log.
    #[serde(skip)]
    pub all_changes: Vec<Change>,
    #[serde(skip)]
    pub notices: Vec<String>,
    /// Present for a change of structure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Vec<Replaced>>,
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

/// A write to a thousand partitions must not flood its refusal.
pub fn largest(mut changes: Vec<Change>) -> String {
    let total = |change: &Change| change.inserted + change.updated + change.deleted;
    changes.sort_unstable_by(|a, b| {
        (total(b), &a.schema, &a.table).cmp(&(total(a), &b.schema, &b.table))
    });
    let mut shown: Vec<_> = changes.iter().take(MOST_NAMED).map(Change::to_string).collect();
    if changes.len() > MOST_NAMED {
        shown.push(format!("{} more tables", changes.len() - MOST_NAMED));
    }
    shown.join("; ")
}

/// Postgres passes over a `REVOKE` that it may not do with a mere warning, and names what DDL
/// skips or cascades to in a notice. Either can speak of a table that a narrowed caller may not see.
pub fn worth_telling(notices: &[ServerError], is_ddl: bool, is_narrowed: bool) -> Vec<String> {
    let is_told = |notice: &&ServerError| match notice.severity.as_str() {
        "WARNING" => !is_narrowed,
        "NOTICE" => is_ddl,
        _ => false,
    };
    let text = |ServerError { message, detail, .. }: &ServerError| match detail.is_empty() {
        true => shortened(message, LONGEST_NOTICE),
        false => shortened(&format!("{message} ({})", detail.replace('\n', ", ")), LONGEST_NOTICE),
    };
    notices.iter().filter(is_told).map(text).collect()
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

impl fmt::Display for Replaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Postgres shows both as a new file, and a person must not take one for the other.
        let effect = if self.effect == "dropped" { self.effect } else { "emptied or rewritten" };
        write!(f, "{}.{}: {effect}", self.schema, self.table)?;
        self.estimated_rows.map_or(Ok(()), |rows| write!(f, ", about {rows} rows"))
    }
}
