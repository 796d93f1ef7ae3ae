//! Tells an agent of tables and columns that its login lacks, and that `setup` grants new ones.

use crate::base::SETUP_MARK;
use crate::base::error::{Result, ToolError};
use crate::db::{Param, Sql};
use crate::tools::context::Context;
use crate::tools::discover::lookup::map_view;
use crate::tools::output::Output;

/// Those of the tables `$1` on which the login has `SELECT` only by column, if at all.
const BY_COLUMN: &str =
    "SELECT oid::int8 FROM unnest($1::oid[]) oid WHERE NOT has_table_privilege(oid, 'SELECT')";
const RUN_SETUP: &str = "the operator can run adaptive-pg-mcp setup again";

/// Adds to a listing how many tables are missing from it.
pub async fn with_note(
    context: &Context<'_>,
    listing: impl Future<Output = Result<Output>>,
) -> Result<Output> {
    let mut output = listing.await?;
    if let Some(note) = note(context).await {
        output.add_note(note);
    }
    Ok(output)
}

async fn note(context: &Context<'_>) -> Option<String> {
    // A caller with `tables` learns nothing of any others.
    if context.target.tables.is_some() {
        return None;
    }
    let tables = match count(context).await? {
        0 => return None,
        1 => "1 table is".into(),
        count => format!("{count} tables are"),
    };
    Some(format!("{tables} not granted to this login. To grant new tables, {RUN_SETUP}."))
}

/// `None` unless `setup` has made the login. Any other login is asked only once.
async fn count(context: &Context<'_>) -> Option<u64> {
    let login = context.login();
    if login.is_made_by_setup.get() == Some(&false) {
        return None;
    }
    let query = Sql::with(include_str!("not_granted.sql"), [SETUP_MARK.into()]);
    let found = context.target.fetch::<(u64,)>(query).await.ok()?.pop();
    login.is_made_by_setup.get_or_init(|| found.is_some());
    found.map(|(count,)| count)
}

/// Adds the readable columns of the table on which Postgres has denied a privilege.
pub async fn explain(context: &Context<'_>, error: ToolError) -> ToolError {
    let Some((_, denied)) = error.message.split_once("permission denied for") else { return error };
    let Ok(map_view) = map_view(context, None).await else { return error };
    let is_named = |name: &str| {
        let mut after = denied.match_indices(name).filter(|(at, _)| {
            denied[..*at].ends_with("table ") || denied[..*at].ends_with("view ")
        });
        after.any(|(at, _)| {
            !denied[at + name.len()..].starts_with(|it: char| it.is_alphanumeric() || it == '_')
        })
    };
    let mut tables =
        Vec::from_iter(map_view.map.tables.iter().filter(|table| is_named(&table.name)));
    if tables.is_empty() {
        return note(context).await.iter().fold(error, |error, note| error.and(note));
    }
    let query = Sql::with(BY_COLUMN, [Param::array(tables.iter().map(|table| table.oid))]);
    let by_column: Vec<(u32,)> = context.target.fetch(query).await.unwrap_or_default();
    tables
        .retain(|it| by_column.contains(&(it.oid,)) && it.columns.iter().any(|it| it.is_readable));
    // Each of many schemas can have a table of that name.
    let Some(table) = tables.iter().min_by_key(|it| it.is_first_on_path != Some(true)) else {
        return error;
    };
    let readable = table.columns.iter().filter(|it| it.is_readable).map(|it| it.quoted());
    let error = error.and(&format!(
        "Of {} this login may read only these columns, so name them in place of *: {}.",
        table.qualified_name(),
        Vec::from_iter(readable).join(", ")
    ));
    match count(context).await {
        Some(_) => error.and(&format!(
            "It can neither read nor update the others, which are hidden or new. To grant a new one, {RUN_SETUP}, and for a hidden one add -show."
        )),
        None => error,
    }
}
