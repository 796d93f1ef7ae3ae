//! The rows that a write changes, as far as its caller could read them with its own tools.

use std::collections::HashMap;
use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::base::error::Result;
use crate::db::{Captured, Cell, Param, Row, RowChange, Sql, Target, Versions, oid, value};
use crate::tools::context::Context;

/// The columns that the login may read, of the tables with the schemas `$1` and the names `$2`.
/// A partition has the columns of its ancestors, through which it can be read too.
const READABLE: &str = "SELECT place, to_json(ARRAY(
      SELECT attname FROM pg_attribute JOIN pg_class o ON o.oid = attrelid
      WHERE attrelid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)))
        AND attnum > 0 AND NOT attisdropped AND has_schema_privilege(o.relnamespace, 'USAGE')
        AND has_column_privilege(attrelid, attnum, 'SELECT')))
    FROM ROWS FROM (unnest($1::name[]), unnest($2::name[])) WITH ORDINALITY wanted (schema, name, place)
    JOIN pg_namespace n ON nspname = schema JOIN pg_class c ON relnamespace = n.oid AND relname = name";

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

/// At most `most_rows` rows of each table. Reads run on the login `read`, so that login decides what
/// is shown, whichever one has written.
pub async fn visible(
    context: &Context<'_>,
    captured: &[Captured],
    most_rows: usize,
) -> Result<Vec<TableDiff>> {
    let is_own =
        |table: &&Captured| context.permit.has_table(Some(&table.name.schema), &table.name.table);
    let captured = Vec::from_iter(captured.iter().filter(is_own));
    let Some(pool) =
        context.database.pool("read").filter(|_| context.sight.rows && !captured.is_empty())
    else {
        return Ok(Vec::new());
    };
    let names = [
        Param::array(captured.iter().map(|table| &table.name.schema)),
        Param::array(captured.iter().map(|table| &table.name.table)),
    ];
    let reader = Target { pool, ..context.target };
    let readable: HashMap<usize, Vec<String>> =
        reader.fetch(Sql::with(READABLE, names)).await?.into_iter().collect();
    let diff = |(table, place): (&Captured, usize)| {
        let readable = readable.get(&place).filter(|columns| !columns.is_empty())?;
        let (schema, name) = (table.name.schema.clone(), table.name.table.clone());
        let mut diff = TableDiff { schema, table: name, rows: None, more: 0, unseen: None };
        match &table.versions {
            Ok(versions) => {
                let changes = versions.changes();
                diff.more = changes.len().saturating_sub(most_rows);
                diff.rows = Some(
                    changes
                        .iter()
                        .take(most_rows)
                        .map(|it| row_diff(versions, it, readable))
                        .collect(),
                );
            }
            Err(reason) => diff.unseen = Some(reason),
        }
        Some(diff)
    };
    Ok(captured.into_iter().zip(1..).filter_map(diff).collect())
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
        // JSON's null would pass for SQL's, and a change between the two for none.
        Some(Cell::Whole(text)) if text.trim() == "null" => value::raw(oid::TEXT, text),
        Some(Cell::Whole(text)) => value::raw(type_oid, text),
        Some(Cell::Long { start, bytes, .. }) => {
            value::raw(oid::TEXT, &format!("{start}…[{bytes} bytes]"))
        }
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
