//! The whole diff of a committed write, from its record, as far as the caller may read it now.

use crate::base::error::{Result, ToolError};
use crate::change::journal::Journal;
use crate::change::journal::format::Record;
use crate::change::journal::records::{self, State};
use crate::change::show::diff::{self, RowDiff};
use crate::change::show::readable::Readable;
use crate::change::show::values::Length;

/// A row's part of the write, its table in that part, and its place among that table's changes. These
/// count the rows that the caller may not read too, so a change of rights moves no row between pages.
pub type Position = (u32, usize, usize);

pub struct StoredRow {
    pub position: Position,
    pub schema: String,
    pub table: String,
    pub diff: RowDiff,
}

#[derive(Default)]
pub struct StoredRows {
    pub rows: Vec<StoredRow>,
    /// Sentences on the rows that cannot be shown.
    pub remarks: Vec<String>,
}

/// At most `count` rows behind the position `after`.
pub async fn rows(
    journal: &Journal<'_>,
    id: &str,
    after: Option<Position>,
    count: usize,
) -> Result<StoredRows> {
    let found = records::find(journal, id).await?;
    let (mut stored, mut is_known) = (StoredRows::default(), false);
    for part in found.iter().flat_map(|(_, parts)| parts).rev() {
        let state = part.state(journal).await;
        if matches!(state, State::Absent) {
            continue;
        }
        if !is_known && part.number > 0 {
            stored.remark("The records of this job's first batches are gone.".into());
        }
        is_known = true;
        if matches!(state, State::Doubtful | State::Forgotten) {
            stored.remark(
                "Rows are left out, since Postgres cannot tell whether their change has committed."
                    .into(),
            );
            continue;
        }
        if after.is_some_and(|(number, ..)| part.number < number) {
            continue;
        }
        let Record { header, tables, .. } = part.load(journal).await?;
        if !header.undoable {
            stored.remark("A write or a batch that cannot be undone has no stored rows.".into());
        }
        let readable = Readable::of_stored(&journal.db, &header.login, &tables).await;
        let readable =
            readable.ok_or_else(|| ToolError::invalid("the login of that write is gone."))?;
        if readable.has_failed {
            return Err(ToolError::connection("the login that reads gave no answer."));
        }
        for (number, table) in tables.iter().enumerate() {
            let name = readable.name(table);
            if readable.is_reshaped(table) {
                stored.remark(format!(
                    "The rows of {name} are left out, since its structure has changed."
                ));
                continue;
            }
            let Some(columns) = readable.columns(table) else { continue };
            if diff::lacks_values(&table.table, columns) {
                stored.remark(format!(
                    "The rows of {name} are left out, since the login that writes may not read all of it."
                ));
                continue;
            }
            for (place, change) in table.real_changes().enumerate() {
                let position = (part.number, number, place);
                if Some(position) <= after {
                    continue;
                }
                if !readable.has_change(table, change) {
                    stored.remark(format!("Row security hides changed rows of {name}."));
                    continue;
                }
                let diff = diff::row_diff(&table.table, change, columns, Length::Whole);
                let (schema, table) = (name.schema.clone(), name.table.clone());
                stored.rows.push(StoredRow { position, schema, table, diff });
                if stored.rows.len() == count {
                    return Ok(stored);
                }
            }
        }
    }
    if is_known { Ok(stored) } else { Err(records::unknown(journal, &[id])) }
}

impl StoredRows {
    fn remark(&mut self, remark: String) {
        if !self.remarks.contains(&remark) {
            self.remarks.push(remark);
        }
    }
}
