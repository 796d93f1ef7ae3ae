//! A write as a tool asks for it.

use crate::db::sql::Sql;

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

pub struct Write {
    pub statements: Vec<Sql>,
    pub intent: Intent,
    /// A check of ours that runs just before the first statement. If it returns a row, the write is
    /// refused with that row's text.
    pub objection: Option<Sql>,
}
