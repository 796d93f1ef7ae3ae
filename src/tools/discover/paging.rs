//! The pages and cursors of the tools that list.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::error::Result;
use crate::db::{Rows, Sql};
use crate::tools::arguments;
use crate::tools::arguments::{Arguments, expected};
use crate::tools::context::Context;
use crate::tools::output::Output;

const PAGE: u32 = 100;

/// The cursor holds the first `keys` columns of the last row, so that a table made or dropped
/// between two pages moves no other.
pub async fn page(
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
    let last = arguments.optional("cursor", |value| {
        decode(&arguments::text(value)?).ok_or_else(|| expected("a nextCursor from this tool"))
    });
    Ok(last?.unwrap_or_default())
}

pub fn decode<T: DeserializeOwned>(cursor: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()
}
