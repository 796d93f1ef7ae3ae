//! The rows that a write changes, as far as its caller could read them with its own tools.

use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::base::names::TableName;
use crate::base::text::clipped;
use crate::change::show::readable::Readable;
use crate::db::{Author, CapturedTable, Cell, Row, RowChange, Versions, oid, value};

/// The characters that are shown of a value.
const LONGEST_VALUE: usize = 200;
const RESHAPED: &str = "the write makes or alters it, and the login that reads does not see that";

#[derive(Serialize)]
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

/// A JSON object whose numbers keep their digits.
struct Values(Vec<(String, Box<RawValue>)>);

/// The JSON of a row's key, or of the whole row if it has none.
pub fn key(readable: &Readable, table: &CapturedTable, row: &Row) -> Option<String> {
    let columns = readable.columns(table).filter(|_| readable.has_row(table, row))?;
    let change = RowChange { before: Some(row), after: None, author: Author::Statement };
    let RowDiff { key, before, .. } = row_diff(table.versions.as_ref().ok()?, &change, columns);
    serde_json::to_string(&key.or(before)?).ok()
}

/// At most `most_rows` rows of each table.
pub fn of(readable: &Readable, captured: &[CapturedTable], most_rows: usize) -> Vec<TableDiff> {
    let diff = |captured: &CapturedTable| {
        let TableName { schema, table } = readable.name(captured);
        let mut diff = TableDiff { schema, table, rows: None, more: 0, unseen: None };
        if readable.is_reshaped(captured) {
            return Some(TableDiff { unseen: Some(RESHAPED), ..diff });
        }
        let columns = readable.columns(captured)?;
        match &captured.versions {
            Ok(it) if it.columns.iter().any(|it| it.is_hidden && columns.contains(&it.name)) => {
                diff.unseen = Some("the login that writes may not read all of it");
            }
            Ok(versions) => {
                let changes = versions.changes();
                let shown = changes.iter().filter(|change| {
                    change
                        .before
                        .into_iter()
                        .chain(change.after)
                        .all(|row| readable.has_row(captured, row))
                });
                let rows =
                    Vec::from_iter(shown.take(most_rows).map(|it| row_diff(versions, it, columns)));
                (diff.more, diff.rows) = (changes.len() - rows.len(), Some(rows));
            }
            Err(reason) => diff.unseen = Some(reason),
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

fn row_diff(versions: &Versions, change: &RowChange, readable: &[String]) -> RowDiff {
    let is_readable = |position: &usize| readable.contains(&versions.columns[*position].name);
    let values = |row: &Row, positions: &[usize]| {
        let member = |&position: &usize| {
            let column = &versions.columns[position];
            (column.name.clone(), as_json(column.type_oid, row[position].as_ref()))
        };
        Values(positions.iter().map(member).collect())
    };
    let mut shown = Vec::from_iter((0..versions.columns.len()).filter(is_readable));
    let op = match (change.before, change.after) {
        (Some(before), Some(after)) => {
            shown.retain(|&position| before[position] != after[position]);
            "update"
        }
        (Some(_), None) => "delete",
        (None, _) => "insert",
    };
    let has_key = !versions.key.is_empty() && versions.key.iter().all(is_readable);
    RowDiff {
        op,
        key: change
            .before
            .or(change.after)
            .filter(|_| has_key)
            .map(|row| values(row, &versions.key)),
        before: change.before.map(|row| values(row, &shown)),
        after: change.after.map(|row| values(row, &shown)),
    }
}

fn as_json(type_oid: u32, cell: Option<&Cell>) -> Box<RawValue> {
    match cell {
        None => RawValue::NULL.to_owned(),
        // JSON's null would pass for SQL's, and a change between the two for none. So it is shown as its
        // text, and so is the JSON string that would look like that.
        Some(Cell::Whole(text)) if text.trim().trim_matches('"') == "null" => {
            value::raw(oid::TEXT, text)
        }
        Some(Cell::Whole(text)) if let Some((end, _)) = text.char_indices().nth(LONGEST_VALUE) => {
            value::raw(oid::TEXT, &clipped(&text[..end], text.len() as u64))
        }
        Some(Cell::Whole(text)) => value::raw(type_oid, text),
        Some(Cell::Long { start, bytes, .. }) => value::raw(oid::TEXT, &clipped(start, *bytes)),
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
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
