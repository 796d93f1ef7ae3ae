//! What the discovery queries share, and what to say when a table does not exist.

use std::collections::HashSet;

use crate::base::error::{Result, ToolError};
use crate::base::names::{TableName, is_system_schema};
use crate::base::nearest::nearest;
use crate::base::text::quoted;
use crate::db::{Ident, Param, Sql};
use crate::schema::map::view::MapView;
use crate::schema::scope::scope;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;

pub const MOST_NAMES: usize = 40;
pub const NO_TABLES: &str = "No table that you may use is here. list_schemas shows the schemas.";

const NAMES: &str = include_str!("table_names.sql");

const EXTENSION: &str = "SELECT n.nspname FROM pg_extension e
    JOIN pg_namespace n ON n.oid = e.extnamespace WHERE e.extname = $1";

/// The map of what the caller may use: the system's schema of this name, or else all others.
pub async fn map_view(context: &Context<'_>, schema: Option<&str>) -> Result<MapView> {
    let system = schema.filter(|name| is_system_schema(name));
    let maps = &context.login().maps;
    maps.current(&context.target, system, context.visibility.values && system.is_none()).await
}

/// The optional `schema` of a listing.
pub fn schema_filter(arguments: &Arguments) -> Result<Param> {
    Ok(arguments.optional("schema", arguments::name)?.as_ref().map(Ident::as_str).into())
}

pub async fn extension_schema(context: &Context<'_>, name: &str) -> Result<Option<Ident>> {
    let mut found = context.target.fetch::<(String,)>(Sql::with(EXTENSION, [name.into()])).await?;
    found.pop().map(|(schema,)| Ident::new(schema)).transpose()
}

/// Says that there is no such table, and which of `known`, by schema and name, come nearest.
pub fn no_table<'a>(
    wanted: &str,
    known: impl Iterator<Item = (&'a str, &'a str)> + Clone,
) -> ToolError {
    let advice = nearest_of(wanted, known);
    let advice = advice.as_deref().unwrap_or("search_schema and list_tables show the tables.");
    ToolError::invalid(format!("there is no table {}. {advice}", quoted(wanted)))
}

/// Like [`no_table`], among the tables that the caller may see. If they cannot be listed, the
/// error only lacks its hint.
pub async fn missing_table(context: &Context<'_>, schema: Option<&str>, wanted: &str) -> ToolError {
    let known = names(context, schema).await;
    no_table(wanted, known.iter().map(|name| (name.schema.as_str(), name.table.as_str())))
}

/// A sentence on the tables that come nearest to a name, if any do.
pub async fn nearest_tables(context: &Context<'_>, wanted: &str) -> Option<String> {
    let known = names(context, None).await;
    nearest_of(wanted, known.iter().map(|name| (name.schema.as_str(), name.table.as_str())))
}

async fn names(context: &Context<'_>, schema: Option<&str>) -> Vec<TableName> {
    context.target.fetch(scope(&context.target, NAMES, [schema.into()])).await.unwrap_or_default()
}

fn nearest_of<'a>(
    wanted: &str,
    known: impl Iterator<Item = (&'a str, &'a str)> + Clone,
) -> Option<String> {
    let unqualified = wanted.rsplit('.').next().unwrap_or(wanted).trim_matches('"');
    let near = nearest(unqualified, known.clone().map(|(_, name)| name));
    let near = near.iter().flat_map(|near| known.clone().filter(move |(_, name)| name == near));
    let mut seen = HashSet::new();
    let near = near.filter(|table| seen.insert(*table)).take(5);
    let near: Vec<_> =
        near.map(|(schema, name)| format!("{name:?} in schema {schema:?}")).collect();
    (!near.is_empty()).then(|| format!("Nearest: {}.", near.join(", ")))
}
