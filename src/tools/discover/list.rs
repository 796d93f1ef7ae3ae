//! `list_schemas` and `list_tables`, page by page.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::lookup::{NO_TABLES, schema_filter, scope};
use crate::base::error::Result;
use crate::db::{Rows, Sql};
use crate::tools::arguments::{self, Arguments, expected};
use crate::tools::{Context, Output};

const PAGE: u32 = 100;

/// A caller with `tables` sees only the schemas of those.
const SCHEMAS: &str = with_visible!(
    "SELECT nspname,",
    cut!("obj_description(oid, 'pg_namespace')", 1000),
    "FROM pg_namespace
    WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' AND nspname > $3
      AND has_schema_privilege(oid, 'USAGE')
      AND ($1::name[] IS NULL OR nspname IN (SELECT nspname FROM visible))
    ORDER BY nspname LIMIT 101"
);

const TABLES: &str = with_visible!(
    and_listed!(),
    "SELECT nspname, relname, kind, estimated_rows,",
    cut!("obj_description(oid, 'pg_class')", 1000),
    "FROM listed WHERE (nspname, relname) > ($4, $5) ORDER BY nspname, relname LIMIT 101"
);

pub async fn schemas(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let [after]: [String; 1] = cursor(arguments)?;
    let query = scope(context, SCHEMAS, [after.as_str().into()]);
    page(context, query, &[("name", "text"), ("comment", "text")], 1).await
}

pub async fn tables(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let [schema, name]: [String; 2] = cursor(arguments)?;
    let params = [schema_filter(arguments)?, schema.as_str().into(), name.as_str().into()];
    let columns = [
        ("schema", "text"),
        ("name", "text"),
        ("kind", "text"),
        ("estimated_rows", "int8"),
        ("comment", "text"),
    ];
    let page = page(context, scope(context, TABLES, params), &columns, 2).await?;
    Ok(page.or_note(NO_TABLES))
}

/// The cursor holds the first `keys` columns of the last row, so that a table made or dropped
/// between two pages moves no other.
async fn page(
    context: &Context<'_>,
    query: Sql,
    columns: &[(&str, &str)],
    keys: usize,
) -> Result<Output> {
    let found: Vec<Vec<Value>> = context.target.fetch(query).await?;
    let rows = Rows::new(PAGE, context.target.limits.bytes);
    let mut output = Output::made(columns, rows, &found, "Pass nextCursor as cursor for more.");
    // A row that fits on no page is passed over, or none after it could be reached.
    let last = found.get(output.row_count.saturating_sub(1) as usize).filter(|_| output.truncated);
    output.next_cursor = last.map(|row| next_cursor(&row[..keys]));
    Ok(output)
}

pub fn next_cursor(last: impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::to_vec(&last).expect("names serialise"))
}

/// What [`next_cursor`] was given, or the default for the first page.
pub fn cursor<T: DeserializeOwned + Default>(arguments: &Arguments) -> Result<T> {
    let decode = |text| serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok();
    let last = arguments.optional("cursor", |value| {
        decode(arguments::text(value)?).ok_or_else(|| expected("a nextCursor from this tool"))
    });
    Ok(last?.unwrap_or_default())
}
