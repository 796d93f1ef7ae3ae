//! What to add to Postgres's error on a wrong or withheld column or a wrong enum label, so that the next call is right.

use std::collections::HashSet;

use adaptive_pg_wire::SqlState;

use crate::base::error::ToolError;
use crate::base::nearest::nearest;
use crate::base::text::sql_literal;
use crate::db::Sql;
use crate::schema::map::model::Table;
use crate::tools::context::Context;
use crate::tools::discover::lookup::{MOST_NAMES, map_view};
use crate::tools::discover::not_granted;

/// Adds the nearest column names, or else all of them, of the tables that the statements mention.
/// Their text only picks whose names are suggested.
pub async fn with_columns(
    context: &Context<'_>,
    statements: &[Sql],
    error: ToolError,
) -> ToolError {
    let Ok(map_view) = map_view(context, None).await else { return error };
    let mentioned = statements.iter().flat_map(|sql| names_in(sql.as_str()));
    let mentioned: HashSet<_> = mentioned.map(str::to_lowercase).collect();
    let tables =
        map_view.map.tables.iter().filter(|it| mentioned.contains(&it.name.to_lowercase()));
    let mut tables = Vec::from_iter(tables);
    if tables.iter().any(|table| table.is_first_on_path == Some(true)) {
        tables.retain(|table| {
            table.is_first_on_path == Some(true) || mentioned.contains(&table.schema.to_lowercase())
        });
    }
    let names = tables.iter().flat_map(|table| table.columns.iter().map(|column| &*column.name));
    let near = nearest(wanted_column(&error.message), names);
    let qualified = |table: &Table| {
        let fitting =
            table.columns.iter().filter(|it| near.is_empty() || near.contains(&&*it.name));
        Vec::from_iter(fitting.map(|column| format!("{}.{}", table.quoted_name, column.quoted())))
    };
    let shown = Vec::from_iter(tables.into_iter().flat_map(qualified).take(MOST_NAMES)).join(", ");
    match (shown.is_empty(), near.is_empty()) {
        (true, _) => error,
        (false, true) => error.and(&format!("The columns include: {shown}.")),
        (false, false) => error.and(&format!("Nearest: {shown}.")),
    }
}

/// Postgres writes the name as `"name"` or as `table.name`.
fn wanted_column(message: &str) -> &str {
    let message = message.split(" (position").next().unwrap_or_default();
    let qualified = || names_in(message.split_once('.')?.1).next();
    message.split('"').nth(1).or_else(qualified).unwrap_or_default()
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|name| !name.is_empty())
}

/// Adds what the error alone calls for, whichever statement it came from.
pub async fn with_choices(context: &Context<'_>, error: ToolError) -> ToolError {
    match error.sqlstate {
        SqlState::INSUFFICIENT_PRIVILEGE => not_granted::explain(context, error).await,
        _ => with_labels(context, error).await,
    }
}

/// Adds the labels, if the error is about an enum that a visible column has.
async fn with_labels(context: &Context<'_>, error: ToolError) -> ToolError {
    let named = error.message.split_once(" enum ").and_then(|(_, rest)| rest.split_once(": "));
    let named = named.filter(|_| error.sqlstate == SqlState::INVALID_TEXT_REPRESENTATION);
    let Some((name, _)) = named else { return error };
    let Ok(map_view) = map_view(context, None).await else { return error };
    let types = map_view.map.tables.iter().flat_map(|table| &table.columns).map(|it| &it.r#type);
    let mut enums = types.filter_map(|it| it.enumeration.as_ref());
    let Some((_, labels)) = enums.find(|(known, _)| known == name) else { return error };
    let shown = Vec::from_iter(labels.iter().take(MOST_NAMES).map(|label| sql_literal(label)));
    let more = if labels.len() > MOST_NAMES { ", …" } else { "" };
    error.and(&format!("Its labels are {}{more}.", shown.join(", ")))
}
