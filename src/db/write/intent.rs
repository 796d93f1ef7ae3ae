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
    /// A query of our own that travels with the first statement. A row is a reason to refuse.
    pub objection: Option<Sql>,
}
