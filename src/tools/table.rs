//! The table tools: read, aggregate, insert, update and delete, with no SQL from the caller.

use std::collections::BTreeSet;

use super::arguments::{self, Arguments, expected};
use super::discover::lookup::{NO_PRIVILEGE, Table};
use super::filter::{self, Condition};
use super::{Context, Output};
use crate::config::Limits;
use crate::db::{Ident, Param, Sql, Target};
use crate::error::{Result, ToolError};
use crate::json::Json;

pub const FUNCTIONS: [&str; 5] = ["count", "sum", "avg", "min", "max"];
/// The protocol's limit on the values of one statement.
const MAX_CELLS: usize = 65_535;

/// Postgres reads a bound interval without its column's fields: for `interval month`, `6` would be
/// six seconds, which round to nothing. As a literal it is six months.
const MISREAD_INTERVAL: &str = "SELECT format('%I is an %s, so its value needs units, as in \"%s\".',
      attname, format_type(atttypid, atttypmod), interval_in(value::cstring, 0, atttypmod))
    FROM pg_attribute JOIN ROWS FROM (unnest($3::name[]), unnest($4::text[])) v (attname, value) USING (attname)
    WHERE attrelid = (SELECT oid FROM pg_class WHERE relname = $2
        AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1))
      AND atttypid = 1186 AND atttypmod <> -1 AND CASE WHEN atttypid = 1186 THEN
        interval_in(value::cstring, 0, atttypmod) <> \"interval\"(value::interval, atttypmod) END
    LIMIT 1";

pub async fn read_rows(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let mut table = Table::new(context.permit, arguments)?;
    let cap = context.target.limits.rows;
    let rows = match arguments.optional("limit", arguments::count)? {
        Some(0) => return Err(ToolError::invalid("limit: expected 1 or more.")),
        limit => limit.map_or(cap, |limit| limit.min(cap.into()) as u32),
    };
    let target = Target { limits: Limits { rows, ..context.target.limits }, ..context.target };
    let offset = arguments.optional("offset", arguments::count)?.unwrap_or(0);
    let columns = table.columns(arguments, "columns")?;

    let mut result = target.read(select(&mut table, &columns, arguments, rows, offset)?).await;
    // Most logins may read whole tables, so which columns is asked only after a refusal.
    if columns.is_empty() && result.as_ref().is_err_and(|error| error.sqlstate == NO_PRIVILEGE) {
        let readable = table.readable_columns(context).await?;
        if !readable.is_empty() {
            result = target.read(select(&mut table, &readable, arguments, rows, offset)?).await;
        }
    }
    match result {
        Ok(rows) => {
            let next = offset.saturating_add(rows.count.into());
            let advice = format!("Narrow it with where, or page with order_by and offset {next}.");
            Ok(Output::of(&target, rows, &advice).await)
        }
        Err(error) => Err(table.diagnose(context, error).await),
    }
}

fn select(
    table: &mut Table,
    columns: &[Ident],
    arguments: &Arguments,
    rows: u32,
    offset: u64,
) -> Result<Sql> {
    let mut sql = Sql::new(if columns.is_empty() { "SELECT *" } else { "SELECT" });
    table.append(sql.each([" ", ", "], columns, Sql::ident).text(" FROM "));
    append_where(&mut sql, table, arguments.items("where", filter::condition)?);
    sql.each([" ORDER BY ", ", "], arguments.items("order_by", ordering)?, |sql, (column, way)| {
        sql.ident(table.mention(&column)).text(" ").text(way)
    });
    // The row after the last shows that the result is cut.
    sql.text(" LIMIT ").number(u64::from(rows) + 1);
    if offset > 0 {
        sql.text(" OFFSET ").number(offset);
    }
    Ok(sql)
}

fn ordering(value: Json) -> Result<(Ident, &'static str)> {
    arguments::record(value, &["column", "direction"], |mut keys| {
        keys.drop_empty(|key| key == "direction");
        let direction =
            keys.optional("direction", |way| arguments::choice(way, &["asc", "desc"]))?;
        Ok((keys.required("column", arguments::name)?, direction.unwrap_or("asc")))
    })
}

pub async fn aggregate(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let mut table = Table::new(context.permit, arguments)?;
    let function = arguments.required("function", |name| arguments::choice(name, &FUNCTIONS))?;
    let groups = table.columns(arguments, "group_by")?;
    let mut sql = Sql::new("SELECT ");
    for group in &groups {
        sql.ident(group).text(", ");
    }
    sql.text(function).text("(");
    match arguments.optional("column", arguments::name)? {
        Some(column) => sql.ident(table.mention(&column)),
        None if function == "count" => sql.text("*"),
        None => return Err(ToolError::invalid(format!("column is required for {function}."))),
    };
    table.append(sql.text(") FROM "));
    append_where(&mut sql, &mut table, arguments.items("where", filter::condition)?);
    // By position, since a group may have the name of the function.
    for clause in [" GROUP BY ", " ORDER BY "] {
        sql.each([clause, ", "], 1..=groups.len() as u64, Sql::number);
    }
    sql.text(" LIMIT ").number(u64::from(context.target.limits.rows) + 1);
    match context.target.read(sql).await {
        Ok(rows) => Ok(Output::of(&context.target, rows, "Narrow it with where.").await),
        Err(error) => Err(table.diagnose(context, error).await),
    }
}

pub fn insert(table: &mut Table, arguments: &Arguments) -> Result<Sql> {
    let rows = arguments.some_items("rows", arguments::assignments)?;
    let mut columns = BTreeSet::new();
    columns.extend(rows.iter().flatten().map(|(column, _)| column.clone()));
    if rows.len() * columns.len() > MAX_CELLS {
        return Err(ToolError::invalid(format!(
            "rows: rows times columns may be at most {MAX_CELLS}. Insert fewer rows per call."
        )));
    }
    let mut sql = Sql::new("INSERT INTO ");
    table.append(&mut sql);
    sql.each([" (", ", "], &columns, |sql, column| sql.ident(table.mention(column)));
    sql.text(if columns.is_empty() { "" } else { ")" });
    sql.each([" VALUES ", ", "], rows, |sql, row| {
        let mut row = row.into_iter().peekable();
        sql.each(["(", ", "], &columns, |sql, column| {
            match row.next_if(|(next, _)| next == column) {
                Some((_, value)) => sql.bind(table.assign(column, value)),
                None => sql.text("DEFAULT"),
            }
        });
        sql.text(if columns.is_empty() { "(DEFAULT)" } else { ")" })
    });
    returning(sql, table, arguments)
}

pub fn update(table: &mut Table, arguments: &Arguments) -> Result<Sql> {
    let set = arguments.required("set", |set| match arguments::assignments(set)? {
        set if set.is_empty() => Err(expected("at least one column")),
        set => Ok(set),
    })?;
    let mut sql = Sql::new("UPDATE ");
    table.append(&mut sql);
    sql.each([" SET ", ", "], set, |sql, (column, value)| {
        sql.ident(table.mention(&column)).text(" = ").bind(table.assign(&column, value))
    });
    append_where(&mut sql, table, arguments.some_items("where", filter::condition)?);
    returning(sql, table, arguments)
}

pub fn delete(table: &mut Table, arguments: &Arguments) -> Result<Sql> {
    let mut sql = Sql::new("DELETE FROM ");
    table.append(&mut sql);
    append_where(&mut sql, table, arguments.some_items("where", filter::condition)?);
    returning(sql, table, arguments)
}

/// The objection to a write that would store another interval than psql would.
pub fn misread_interval(table: &Table) -> Option<Sql> {
    let [schema, name] = table.params();
    let columns = Param::array(table.assigned.iter().map(|(column, _)| column.as_str()));
    let values = Param::array(table.assigned.iter().map(|(_, value)| value.as_str()));
    (!table.assigned.is_empty())
        .then(|| Sql::with(MISREAD_INTERVAL, [schema, name, columns, values]))
}

fn append_where(sql: &mut Sql, table: &mut Table, conditions: Vec<Condition>) {
    for condition in &conditions {
        table.mention(&condition.column);
    }
    filter::append(sql, conditions);
}

fn returning(mut sql: Sql, table: &mut Table, arguments: &Arguments) -> Result<Sql> {
    sql.each([" RETURNING ", ", "], &table.columns(arguments, "returning")?, Sql::ident);
    Ok(sql)
}
