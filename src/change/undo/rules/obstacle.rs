//! Why an undo must not commit.

use crate::base::names::TableName;
use crate::db::{CapturedTable, Rejection, Row};

use super::ledger::TableRows;

/// A refusal names so many rows of each obstacle.
pub const MOST_NAMED: usize = 5;

pub struct Obstacle {
    /// With no changes.
    pub table: CapturedTable,
    pub cause: Cause,
    /// The first few of the rows that it is about.
    pub rows: Vec<Row>,
    pub row_count: usize,
    pub columns: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Reshaped,
    RowGone,
    ChangedSince,
    /// The row has columns that the record does not, and a newer version than the write's.
    MayHaveChanged,
    KeyTaken,
    /// These rows refer to one that the undo removes.
    Referred,
    /// Rows of the given table refer to these, which the undo has to remove.
    StillReferred(Option<TableName>),
    /// A trigger gives a column another value, which `accept` would let stand.
    Overridden,
    /// As `Overridden`, for a counter or a total, which must not be accepted with a wrong value.
    Miscounted,
    KeptByTrigger,
    NotInserted,
    NeverSettles,
    ValueUnknown,
    Unseen(&'static str),
    Rejected(Rejection),
}

#[derive(Default)]
pub struct Obstacles(pub Vec<Obstacle>);

impl Obstacles {
    /// Obstacles with one cause in one table become one.
    pub fn add(&mut self, table: &TableRows, cause: Cause, row: Option<&Row>, columns: &[usize]) {
        let is_same = |it: &Obstacle| it.table.table.oid == table.table.oid && it.cause == cause;
        let at = self.0.iter().position(is_same).unwrap_or_else(|| {
            let (shown_as, table) = (table.shown_as.clone(), table.table.clone());
            let table = CapturedTable { shown_as, table, changes: Ok(Vec::new()), hazard: None };
            self.0.push(Obstacle {
                table,
                cause,
                rows: Vec::new(),
                row_count: 0,
                columns: Vec::new(),
            });
            self.0.len() - 1
        });
        let obstacle = &mut self.0[at];
        obstacle.row_count += usize::from(row.is_some());
        obstacle.rows.extend(row.filter(|_| obstacle.row_count <= MOST_NAMED).cloned());
        obstacle.columns.extend(columns);
        obstacle.columns.sort();
        obstacle.columns.dedup();
    }

    pub fn one(table: &TableRows, cause: Cause) -> Self {
        let mut obstacles = Self::default();
        obstacles.add(table, cause, None, &[]);
        obstacles
    }

    pub fn into_result(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

impl Obstacle {
    /// What `accept` takes for one of its columns. All tables that the caller may not see have one name.
    pub fn accept_name(&self, column: usize) -> String {
        let CapturedTable { shown_as, table, .. } = &self.table;
        match *shown_as == TableName::others() {
            true => shown_as.to_string(),
            false => format!("{}.{}", shown_as.table, table.columns[column].name),
        }
    }

    /// A clause that names no column and no value.
    pub fn clause(&self, visible: Option<&[TableName]>) -> String {
        let why = match &self.cause {
            Cause::Reshaped => "its structure has changed since the write",
            Cause::RowGone => {
                "rows are gone, have another key or, without a key, have changed since the write"
            }
            Cause::ChangedSince => "values have changed since the write",
            Cause::MayHaveChanged => {
                "inserted rows have changed since the write, perhaps in a column that it did not record"
            }
            Cause::KeyTaken => "later rows have the keys of rows that would come back",
            Cause::Referred => "later rows refer to a row that would have to go",
            Cause::StillReferred(by) => {
                let by = by.as_ref().map_or_else(TableName::others, |it| it.within(visible));
                &format!("later rows of {by} refer to rows that would have to go")
            }
            Cause::Overridden => "a trigger keeps values from coming back",
            Cause::Miscounted => {
                "triggers would leave a counter or total wrong, and it cannot be set"
            }
            Cause::KeptByTrigger => "a trigger or policy keeps rows that would have to go",
            Cause::NotInserted => "a trigger keeps rows from coming back",
            Cause::NeverSettles => {
                "its triggers never settle: each row that is put right sets another wrong"
            }
            Cause::ValueUnknown => {
                "a value that would have to come back is hidden from the login, or has over 1 MB"
            }
            Cause::Unseen(why) => &format!("its changed rows cannot be checked, since {why}"),
            Cause::Rejected(rejection) => {
                &format!("Postgres refuses to put the rows back ({})", rejection.words(visible))
            }
        };
        format!("in {}, {why}", self.table.shown_as)
    }
}
