//! What the three table tools that write have in common.

use serde_json::value::RawValue;

use crate::base::decimal::whole_numbers;
use crate::base::error::Result;
use crate::db::{Ident, Intent, Locator, Param, Sql, Write};
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::table::filter;
use crate::tools::table::resolved::{ALIAS, Table};
use crate::tools::warnings;

const MISREAD_INTERVAL: &str = include_str!("misread_interval.sql");

/// A table tool's write.
pub struct TableWrite {
    pub statement: Sql,
    /// A query that finds an interval which would be stored otherwise than psql would store it.
    pub objection: Option<Sql>,
}

/// Has `build` make the statement for the table, which is looked up unless it is among the recent ones.
pub async fn plan(
    context: &Context<'_>,
    arguments: &Arguments<'_>,
    build: fn(&mut Table, &Arguments) -> Result<TableWrite>,
) -> Result<Write> {
    let write_to = |table: &mut Table| {
        let TableWrite { statement, objection } = build(table, arguments)?;
        let has_returning = !table.columns(arguments, "returning")?.is_empty();
        let (intent, locator) = (Intent::Table { has_returning }, locator(table, arguments)?);
        Ok(Write { objection, locator, ..Write::new(vec![statement], intent) })
    };
    // A refusal may come from facts that are out of date, so only fresh ones can give it.
    if let Some(mut table) = Table::recall(context, arguments)
        && let Ok(write) = write_to(&mut table)
    {
        return Ok(Write { guard: table.guard(), ..write });
    }
    let mut table = Box::pin(Table::find(context, arguments)).await?;
    table.remember(context);
    write_to(&mut table)
}

/// The warnings for a call whose `where` has matched no row.
pub async fn about_no_match(context: &Context<'_>, arguments: &Arguments<'_>) -> Vec<String> {
    let Some(table) = Table::recall(context, arguments) else { return Vec::new() };
    warnings::about_conditions(context, filter::compared_texts(&table, arguments, false)).await
}

/// Reading a row back brings in the policies for reading, unless `where` has done so already.
fn locator(table: &Table, arguments: &Arguments) -> Result<Option<Locator>> {
    let facts = &table.facts;
    let is_harmless = !facts.has_policies || arguments.get("where").is_some();
    if !(facts.is_ordinary && facts.shows_row_versions() && is_harmless) {
        return Ok(None);
    }
    let key = facts.key.iter().flat_map(|key| &key.columns).map(|it| Ident::new(it.clone()));
    Ok(Some(Locator { alias: Ident::new(ALIAS.into())?, key: key.collect::<Result<_>>()? }))
}

/// Fits each value to its column's type. Returns the [`TableWrite::objection`], if any is needed.
pub fn fit<'a>(
    table: &Table,
    assignments: impl IntoIterator<Item = &'a mut (Ident, Param)>,
) -> Result<Option<Sql>> {
    let (mut columns, mut intervals) = (Vec::new(), Vec::new());
    for (column, value) in assignments {
        let r#type = table.column(column)?;
        match value {
            Param::Text(text) if r#type.holds_integers() => *text = whole_numbers(text),
            Param::List(list) if r#type.holds_integers() => {
                // What is no longer JSON held more than numbers, and Postgres refuses it as it is.
                if let Ok(whole) = RawValue::from_string(whole_numbers(list.get())) {
                    *list = whole;
                }
            }
            Param::Text(text) if r#type.is_restricted_interval() => {
                columns.push(column.as_str());
                intervals.push(text.as_str());
            }
            _ => {}
        }
    }
    Ok((!columns.is_empty()).then(|| {
        let oid = Param::Text(table.facts.oid.to_string());
        Sql::with(MISREAD_INTERVAL, [oid, Param::array(columns), Param::array(intervals)])
    }))
}

pub fn returning(mut sql: Sql, table: &Table, arguments: &Arguments) -> Result<Sql> {
    sql.each([" RETURNING ", ", "], &table.columns(arguments, "returning")?, Sql::ident);
    Ok(sql)
}
