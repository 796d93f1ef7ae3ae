//! The rows that a write changes, as far as its caller could read them with its own tools.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::base::names::TableName;
use crate::base::text::clipped;
use crate::db::{Author, Captured, Cell, Param, Row, RowChange, Sql, Target, Versions, oid, value};
use crate::tools::context::Context;

/// A write that has committed must not wait long for a login that is down.
const PATIENCE: Duration = Duration::from_secs(2);
/// The characters that are shown of a value.
const LONGEST_VALUE: usize = 200;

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

/// The columns that a caller could read with its own tools, by table. Reads run on the login `read`,
/// so that login decides, whichever one has written.
#[derive(Default)]
pub struct Readable {
    columns: Vec<(TableName, Vec<String>)>,
    /// That login could not be asked, so nothing is shown.
    pub has_failed: bool,
}

impl Readable {
    pub async fn of<'n>(
        context: &Context<'_>,
        tables: impl IntoIterator<Item = &'n TableName>,
    ) -> Self {
        let is_own = |name: &&TableName| context.permit.has_table(Some(&name.schema), &name.table);
        let tables = Vec::from_iter(tables.into_iter().filter(is_own));
        let Some(pool) =
            context.database.pool("read").filter(|_| context.sight.rows && !tables.is_empty())
        else {
            return Self::default();
        };
        let names = [
            Param::array(tables.iter().map(|it| &it.schema)),
            Param::array(tables.iter().map(|it| &it.table)),
        ];
        let reader = Target { pool, ..context.target };
        let Ok(Ok(found)) =
            timeout(PATIENCE, reader.fetch::<(usize, _)>(Sql::with(READABLE, names))).await
        else {
            return Self { has_failed: true, ..Self::default() };
        };
        let columns =
            found.into_iter().map(|(place, columns)| (tables[place - 1].clone(), columns));
        Self { columns: columns.collect(), has_failed: false }
    }

    fn of_table(&self, table: &TableName) -> &[String] {
        self.columns.iter().find(|(name, _)| name == table).map_or(&[], |(_, columns)| columns)
    }

    pub fn has(&self, table: &TableName, column: &str) -> bool {
        self.of_table(table).iter().any(|known| known == column)
    }

    /// The JSON of a row's key, or of the whole row if it has none.
    pub fn key(&self, table: &Captured, row: &Row) -> Option<String> {
        let readable = Some(self.of_table(&table.name)).filter(|columns| !columns.is_empty())?;
        let change = RowChange { before: Some(row), after: None, author: Author::Statement };
        let RowDiff { key, before, .. } =
            row_diff(table.versions.as_ref().ok()?, &change, readable);
        serde_json::to_string(&key.or(before)?).ok()
    }

    /// At most `most_rows` rows of each table.
    pub fn diff(&self, captured: &[Captured], most_rows: usize) -> Vec<TableDiff> {
        let diff = |captured: &Captured| {
            let readable =
                Some(self.of_table(&captured.name)).filter(|columns| !columns.is_empty())?;
            let TableName { schema, table } = captured.name.clone();
            let mut diff = TableDiff { schema, table, rows: None, more: 0, unseen: None };
            match &captured.versions {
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
        captured.iter().filter_map(diff).collect()
    }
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
