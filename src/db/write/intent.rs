//! A write as a tool asks for it.

use super::locator::Locator;
use super::scratch::ScratchOwner;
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

#[derive(Clone)]
pub struct Write {
    pub statements: Vec<Sql>,
    pub intent: Intent,
    /// A check of ours that runs just before the first statement. If it returns a row, the write is
    /// refused with that row's text.
    pub objection: Option<Sql>,
    /// For a table tool's statement, where reading its rows back cannot change what it does.
    pub locator: Option<Locator>,
}

impl Write {
    pub fn new(statements: Vec<Sql>, intent: Intent) -> Self {
        Self { statements, intent, objection: None, locator: None }
    }
}

/// What the call adds to a tool's write.
pub struct Options {
    /// Whose scratch tables it may drop.
    pub owner: Option<ScratchOwner>,
    /// Whether its rows will be captured.
    pub captures: bool,
    /// Whether it runs as `READ COMMITTED`, whatever the login's default is.
    pub reads_committed: bool,
}
