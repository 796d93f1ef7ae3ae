//! A write as a tool asks for it.

use crate::db::capture::locator::Locator;
use crate::db::sql::Sql;
use crate::db::write::load::Load;
use crate::db::write::structure::scratch::ScratchOwner;

/// What a write may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Rows,
    Structure,
    /// The write may change both rows and structure, in any number of statements.
    Migration,
    /// The write changes rows, by a plain `INSERT`, `UPDATE` or `DELETE` that a table tool generated.
    Table {
        has_returning: bool,
    },
}

impl Intent {
    /// Whether the caller means to change structure.
    pub fn is_structural(self) -> bool {
        matches!(self, Self::Structure | Self::Migration)
    }
}

#[derive(Clone)]
pub struct Write {
    pub statements: Vec<Sql>,
    pub intent: Intent,
    /// A statement of ours that comes first, and fails if the others were built from facts that no longer hold.
    pub guard: Option<Sql>,
    /// A check of ours that runs just before the first statement. If it returns a row, the write is
    /// refused with that row's text.
    pub objection: Option<Sql>,
    /// A query of ours that locks rows before the first statement, which then sees whatever the
    /// transactions that held those rows have committed. It gives one count.
    pub row_locks: Option<Sql>,
    /// The locator for a lone statement that is known to be a plain write, where reading its rows back
    /// cannot change what it does. Such a statement is not screened.
    pub locator: Option<Locator>,
    /// The rows of a file.
    pub load: Option<Load>,
    /// A digest of the file that it comes from. An approval holds only while that is the same.
    pub input: Option<u64>,
}

impl Write {
    pub fn new(statements: Vec<Sql>, intent: Intent) -> Self {
        Self {
            statements,
            intent,
            guard: None,
            objection: None,
            row_locks: None,
            locator: None,
            load: None,
            input: None,
        }
    }

    /// Its load, if that goes to a temporary table first.
    pub(super) fn staged_load(&self) -> Option<&Load> {
        self.load.as_ref().filter(|it| it.staging.is_some())
    }

    pub(super) fn direct_load(&self) -> Option<&Load> {
        self.load.as_ref().filter(|it| it.staging.is_none())
    }
}

/// What the call adds to a tool's write.
#[derive(Default)]
pub struct Options {
    /// The caller whose scratch tables the write may drop.
    pub owner: Option<ScratchOwner>,
    /// Whether the write's rows will be captured.
    pub captures: bool,
    /// Whether a change of structure will be recorded, with the data that it destroys.
    pub records: bool,
    /// Whether the write runs as `READ COMMITTED`, whatever the login's default is.
    pub reads_committed: bool,
    /// Statements of ours that start the transaction.
    pub settings: &'static [&'static str],
}
