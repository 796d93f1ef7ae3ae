//! Reads the count of rows in a command tag.

use crate::db::session::exchange::command;

/// The command and the count in the tag of an `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
pub fn tagged_rows(tag: &str) -> Option<(&str, u64)> {
    let count = tag.rsplit(' ').next()?.parse().ok()?;
    matches!(command(tag), "INSERT" | "UPDATE" | "DELETE" | "MERGE").then(|| (command(tag), count))
}
