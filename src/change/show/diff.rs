//! The rows that a write changes, as far as its caller could read them with its own tools.

use std::fmt;

use serde::Serialize;

use crate::base::names::TableName;
use crate::change::show::readable::Readable;
use crate::change::show::values::{self, Length, Values};
use crate::db::{CapturedTable, Cell, Row, RowChange, Table, oid};

const RESHAPED: &str = "the write makes or alters it, and the login that reads does not see that";

#[derive(Default, Serialize)]
pub struct TableDiff {
    pub schema: String,
    pub table: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<RowDiff>>,
    /// How many more rows have changed.
    #[serde(skip_serializing_if = "is_zero")]
    pub more: usize,
    /// Why the rows could not be captured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<&'static str>,
    /// Values of these kinds need a word of explanation.
    #[serde(skip)]
    pub has_timestamptz: bool,
    #[serde(skip)]
    pub has_geometry: bool,
}

#[derive(Serialize)]
pub struct RowDiff {
    op: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<Values>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Values>,
}

/// The JSON of a row's key, or of the whole row if it has none.
pub fn key(readable: &Readable, table: &CapturedTable, row: &Row) -> Option<String> {
    let columns = readable.columns(table).filter(|_| readable.has_row(table, row))?;
    let RowDiff { key, before, .. } =
        of_rows(&table.table, [Some(row), None], columns, Length::Clipped);
    serde_json::to_string(&key.or(before)?).ok()
}

/// `most_rows` says how many rows of a table to show.
pub fn of(
    readable: &Readable,
    captured: &[CapturedTable],
    most_rows: impl Fn(&CapturedTable) -> usize,
) -> Vec<TableDiff> {
    let diff = |captured: &CapturedTable| {
        let TableName { schema, table } = readable.name(captured);
        let mut diff = TableDiff { schema, table, ..TableDiff::default() };
        if readable.is_reshaped(captured) {
            return Some(TableDiff { unseen: Some(RESHAPED), ..diff });
        }
        let columns = readable.columns(captured)?;
        match &captured.changes {
            Ok(_) if lacks_values(&captured.table, columns) => {
                diff.unseen = Some("the login that writes may not read all of it");
            }
            Ok(_) => {
                let shown = captured.real_changes().filter(|it| readable.has_change(captured, it));
                let row_diff = |change| row_diff(&captured.table, change, columns, Length::Clipped);
                let shown = Vec::from_iter(shown.take(most_rows(captured)));
                let versions = shown.iter().flat_map(|it| [it.old_row(), it.new_row()]).flatten();
                for (column, cell) in
                    versions.flat_map(|row| captured.table.columns.iter().zip(row.cells()))
                {
                    let (Cell::Text(text), true) = (cell, columns.contains(&column.name)) else {
                        continue;
                    };
                    diff.has_timestamptz |= column.type_oid == oid::TIMESTAMPTZ;
                    diff.has_geometry |=
                        column.type_oid >= oid::FIRST_USER_OID && is_geometry(text);
                }
                let rows = Vec::from_iter(shown.into_iter().map(row_diff));
                (diff.more, diff.rows) = (captured.real_changes().count() - rows.len(), Some(rows));
            }
            Err(unseen) => diff.unseen = Some(unseen.why),
        }
        Some(diff)
    };
    captured.iter().filter_map(diff).collect()
}

/// Takes rows off the longest tables, and counts them in `more`, until the diff fits into `bytes` or
/// has no row left.
pub fn fit(diff: &mut [TableDiff], bytes: usize) {
    let mut size = json_size(&diff);
    while size > bytes
        && let Some(table) = diff.iter_mut().max_by_key(|table| table.rows.as_ref().map(Vec::len))
        && let Some(row) = table.rows.as_mut().and_then(Vec::pop)
    {
        size = (size + if table.more == 0 { r#","more":100000"#.len() } else { 0 })
            .saturating_sub(json_size(&row));
        table.more += 1;
    }
}

pub fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).expect("a diff serialises").len()
}

/// Whether the caller may read a column whose values were hidden from the login that wrote.
pub(super) fn lacks_values(table: &Table, readable: &[String]) -> bool {
    table.columns.iter().any(|it| it.is_hidden && readable.contains(&it.name))
}

pub(super) fn row_diff(
    table: &Table,
    change: &RowChange,
    readable: &[String],
    length: Length,
) -> RowDiff {
    of_rows(table, [change.old_row(), change.new_row()], readable, length)
}

fn of_rows(
    table: &Table,
    [old, new]: [Option<&Row>; 2],
    readable: &[String],
    length: Length,
) -> RowDiff {
    let is_readable = |position: &usize| readable.contains(&table.columns[*position].name);
    let members = |row: &Row, positions: &[usize]| {
        let cells = Vec::from_iter(row.cells());
        let member = |&position: &usize| {
            let column = &table.columns[position];
            (column.name.clone(), values::one(column.type_oid, cells[position], length))
        };
        Values(positions.iter().map(member).collect())
    };
    let shown = Vec::from_iter((0..table.columns.len()).filter(is_readable));
    let (op, before, after) = match (old, new) {
        (Some(old), Some(new)) => {
            let (mut before, mut after) = (Values::default(), Values::default());
            let columns = table.columns.iter().zip(old.cells().zip(new.cells()));
            for (column, (old, new)) in columns.filter(|(it, _)| readable.contains(&it.name)) {
                if old != new {
                    let [old, new] = values::pair(column.type_oid, [old, new], length);
                    before.0.push((column.name.clone(), old));
                    after.0.push((column.name.clone(), new));
                } else if table.key.is_empty() {
                    // Without a key, only its other values tell which row this is.
                    before.0.push((column.name.clone(), values::one(column.type_oid, old, length)));
                }
            }
            ("update", Some(before), Some(after))
        }
        (Some(old), None) => ("delete", Some(members(old, &shown)), None),
        (None, new) => ("insert", None, new.map(|row| members(row, &shown))),
    };
    let has_key = !table.key.is_empty() && table.key.iter().all(is_readable);
    let keyed = old.or(new).filter(|_| has_key);
    RowDiff { op, key: keyed.map(|row| members(row, &table.key)), before, after }
}

/// PostGIS prints the byte order, a small number for the shape, and two empty bytes first. Its type's name
/// would take a query to learn.
fn is_geometry(text: &str) -> bool {
    text.starts_with("010")
        && text.get(4..8) == Some("0000")
        && text.bytes().all(|it| it.is_ascii_hexdigit())
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl RowDiff {
    /// Its operation, its key, and its values before and after.
    pub fn cells(&self) -> (&str, impl Serialize, impl Serialize, impl Serialize) {
        (self.op, &self.key, &self.before, &self.after)
    }
}

impl TableDiff {
    /// For a person: a line for each row.
    pub fn lines(&self) -> Vec<String> {
        let name = format!("{}.{}", self.schema, self.table);
        let mut lines =
            Vec::from_iter(self.rows.iter().flatten().map(|row| format!("{name}: {row}")));
        lines.extend((self.more > 0).then(|| format!("{name}: {} more rows", self.more)));
        lines.extend(
            self.unseen.map(|reason| format!("{name}: its rows are not shown, since {reason}")),
        );
        lines
    }
}

impl fmt::Display for RowDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = |values: &Values| serde_json::to_string(values).expect("a diff serialises");
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                let key = self.key.as_ref().map(|key| json(key) + " ").unwrap_or_default();
                write!(f, "update {key}from {} to {}", json(before), json(after))
            }
            (Some(row), None) | (None, Some(row)) => write!(f, "{} {}", self.op, json(row)),
            (None, None) => Ok(()),
        }
    }
}
