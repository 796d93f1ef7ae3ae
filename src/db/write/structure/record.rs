//! What an undo needs to take a change of structure back. docs/undo-records.md describes it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::images::Values;
use crate::db::definitions::diff::ObjectChange;
use crate::db::definitions::object::{Address, Kind, Object};
use crate::db::definitions::reading::Wanted;
use crate::db::sql::{Param, Sql};

/// The answer of a [`DataCheck`] that finds no row.
const NO_DATA: &str = "0";

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct StructureRecord {
    pub changes: Vec<ObjectChange>,
    /// The top objects that those changes and the data belong to, by their names before and after.
    pub objects: Wanted,
    /// What the change has touched or only locked, such as the table that a new foreign key refers to. Its undo
    /// probably will too, and is quicker if it reads these at once.
    pub neighbours: BTreeSet<Address>,
    /// The objects whose parts or rows have changed, and the columns by which those rows are found.
    pub anchors: Vec<Anchor>,
    /// The zone in which times were converted between `timestamp`, `timestamptz` and `date`, if any column was.
    #[serde(rename = "timeZone")]
    pub time_zone: Option<String>,
    pub checks: Vec<DataCheck>,
    pub data: Vec<TableData>,
    /// The sequences that were dropped or set back, each with the last value that it had given out.
    pub positions: Vec<(String, Option<i64>)>,
}

/// An object that has to be still the same one. An undo may have made it again, with another key and the same shape.
#[derive(Clone, Deserialize, Serialize)]
pub struct Anchor {
    pub key: String,
    pub kind: Kind,
    pub name: String,
    pub shape: BTreeSet<(String, String)>,
}

/// A digest of data that the undo would destroy or overwrite. If it differs then, that data has been written since.
#[derive(Clone, Deserialize, Serialize)]
pub struct DataCheck {
    /// The table to lock, or nothing for another kind of object. This and the query have the names from after the change.
    pub table: String,
    /// For a message.
    pub what: String,
    pub query: String,
    pub rows: Option<String>,
    pub digest: String,
}

/// How to put a table's rows back. It has the quoted names from before the change.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct TableData {
    pub table: String,
    /// The columns that tell which row is meant: a key, or all that the change has kept.
    pub identity: Vec<String>,
    /// All its columns, as `inserts` has them.
    pub columns: Vec<String>,
    pub types: Vec<String>,
    pub inserts: Vec<Values>,
    /// The identity of each row, and for an update its old values by their columns.
    pub deletes: Vec<Values>,
    pub updates: Vec<(Values, BTreeMap<String, Option<String>>)>,
    /// The columns that come back, if `updates` has every row that was there. Any other row has come since.
    pub refilled: Vec<String>,
    /// For each column with another type, an old value for each new one. No cast may lead back from those.
    pub conversions: BTreeMap<String, BTreeMap<String, Option<String>>>,
    /// For each of those columns, how many rows the change has left with one of these new values.
    #[serde(rename = "convertedRows")]
    pub converted_rows: BTreeMap<String, u64>,
}

impl DataCheck {
    /// Over the `value` in each of the table's own rows `t`. `rest` follows the `FROM`.
    pub(super) fn new(table: &Object, what: String, value: &str, rest: &str) -> Self {
        let rows = format!("ONLY {} t{rest}", table.name);
        Self::of_rows(table, what, value, &rows)
    }

    /// Over the `value` in any `rows`, as a `FROM` names them.
    pub(super) fn of_rows(table: &Object, what: String, value: &str, rows: &str) -> Self {
        let digest = format!(
            "concat(count(*), ' ' || sum(hashtextextended(({value})::text COLLATE \"C\", 0)))"
        );
        let table = if table.kind == Kind::Table { table.name.clone() } else { String::new() };
        let query = format!("SELECT {digest} FROM {rows}");
        Self { table, what, query, rows: None, digest: NO_DATA.into() }
    }

    pub fn question(&self) -> Sql {
        Sql::by_postgres(self.query.clone(), Vec::from_iter(self.rows.clone().map(Param::Text)))
    }
}

impl StructureRecord {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.data.is_empty() && self.positions.is_empty()
    }

    /// The bytes that it takes as JSON.
    pub fn size(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |it| it.len())
    }

    pub fn rows(&self) -> u64 {
        self.data.iter().map(TableData::rows).sum()
    }
}

impl TableData {
    pub fn rows(&self) -> u64 {
        (self.inserts.len() + self.deletes.len() + self.updates.len()) as u64
    }
}
