//! The table tools: read, aggregate, insert, update and delete, with no SQL from the caller.

use std::collections::BTreeSet;

use serde_json::value::RawValue;

use super::arguments::{self, Arguments, expected};
use super::facts::Reliance;
use super::filter::{self, Purpose};
use super::order::Order;
use super::recent::Recent;
use super::resolved::Table;
use super::{Context, Output};
use crate::base::decimal::whole_numbers;
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::db::{Ident, Param, Sql, Target};

pub const FUNCTIONS: [&str; 5] = ["count", "sum", "avg", "min", "max"];
/// The protocol's limit on the values of one statement.
const MAX_CELLS: usize = 65_535;

/// Postgres reads a bound interval without its column's fields: for `interval month`, `6` would be
/// six seconds, which round to nothing. As a literal it is six months.
const MISREAD_INTERVAL: &str = "SELECT format('%I is an %s, so its value needs units, as in \"%s\".',
      attname, format_type(atttypid, atttypmod), interval_in(value::cstring, 0, atttypmod))
    FROM pg_attribute JOIN ROWS FROM (unnest($2::name[]), unnest($3::text[])) v (attname, value) USING (attname)
    WHERE attrelid = $1 AND CASE WHEN atttypid = 1186 THEN
        interval_in(value::cstring, 0, atttypmod) <> \"interval\"(value::interval, atttypmod) END
    LIMIT 1";

const UNORDERED: &str = "No key orders these rows, so pages could repeat some and miss others. \
    To page, start again from the first row with order_by on any column, or narrow it with where.";

/// A table tool's write.
pub struct Change {
    pub statement: Sql,
    /// A query that finds an interval which would be stored otherwise than psql would store it.
    pub objection: Option<Sql>,
}

pub async fn read_rows(
    context: &Context<'_>,
    arguments: &Arguments<'_>,
    recent: &Recent,
) -> Result<Output> {
    let cap = context.target.limits.rows;
    let limit = arguments.optional("limit", arguments::count)?.filter(|limit| *limit > 0);
    let rows = limit.map_or(cap, |limit| limit.min(cap.into()) as u32);
    let target = Target { limits: Limits { rows, ..context.target.limits }, ..context.target };
    let (order, page) = (Order::new(arguments)?, Page::new(&target, arguments)?);
    let select = |table: &mut Table| {
        let mut columns = table.columns(arguments, "columns")?;
        if columns.is_empty() && !table.facts.is_all_readable {
            table.rely_on(Reliance::Columns);
            columns = table.readable_columns()?;
        }
        let mut sql = Sql::new(if columns.is_empty() { "SELECT *" } else { "SELECT" });
        table.append(sql.each([" ", ", "], &columns, Sql::ident).text(" FROM "));
        let fixed = filter::append(&mut sql, table, arguments, Purpose::Read)?;
        // A later page of one row shows that there were more.
        table.rely_on_key(if page.offset == 0 { &fixed } else { &[] });
        order.append(&mut sql, table, &columns)?;
        Ok(page.end(sql))
    };
    let (table, returned) = Table::read(context, &target, arguments, recent, select).await?;
    let is_total = order.is_total(&table);
    let advice = if is_total { &page.advice(returned.rows.count) } else { UNORDERED };
    let mut output = Output::of(&target, returned, advice).await;
    if !is_total && page.offset > 0 && !output.truncated {
        output.add_note(UNORDERED.into());
    }
    Ok(output)
}

pub async fn aggregate(
    context: &Context<'_>,
    arguments: &Arguments<'_>,
    recent: &Recent,
) -> Result<Output> {
    let target = &context.target;
    let function = arguments.required("function", |name| arguments::choice(name, &FUNCTIONS))?;
    let column = arguments.optional("column", arguments::name)?;
    if column.is_none() && function != "count" {
        return Err(ToolError::invalid(format!("column is required for {function}.")));
    }
    let page = Page::new(target, arguments)?;
    let select = |table: &mut Table| {
        let groups = table.columns(arguments, "group_by")?;
        let mut sql = Sql::new("SELECT ");
        for group in &groups {
            sql.ident(group).text(", ");
        }
        sql.text(function).text("(");
        match &column {
            Some(column) => filter::operand(&mut sql, column, table.column(column)?),
            None => sql.text("*"),
        };
        table.append(sql.text(") FROM "));
        filter::append(&mut sql, table, arguments, Purpose::Read)?;
        // By position, since a group may have the name of the function. No two groups tie.
        for clause in [" GROUP BY ", " ORDER BY "] {
            sql.each([clause, ", "], 1..=groups.len() as u64, Sql::number);
        }
        Ok(page.end(sql))
    };
    let (_, returned) = Table::read(context, target, arguments, recent, select).await?;
    let advice = page.advice(returned.rows.count);
    Ok(Output::of(target, returned, &advice).await)
}

struct Page {
    rows: u32,
    offset: u64,
}

impl Page {
    fn new(target: &Target, arguments: &Arguments) -> Result<Self> {
        let offset = arguments.optional("offset", arguments::count)?.unwrap_or(0);
        Ok(Self { rows: target.limits.rows, offset })
    }

    fn end(&self, mut sql: Sql) -> Sql {
        // The row after the last shows that the result is cut.
        sql.text(" LIMIT ").number(u64::from(self.rows) + 1);
        if self.offset > 0 {
            sql.text(" OFFSET ").number(self.offset);
        }
        sql
    }

    /// `shown` is fewer than the page's rows after a cut at the byte cap.
    fn advice(&self, shown: u32) -> String {
        let next = self.offset.saturating_add(shown.into());
        format!("Narrow it with where, or repeat the call with offset {next}.")
    }
}

pub fn insert(table: &mut Table, arguments: &Arguments) -> Result<Change> {
    let mut rows = arguments.some_items("rows", arguments::assignments)?;
    let mut columns = BTreeSet::new();
    columns.extend(rows.iter().flatten().map(|(column, _)| column.clone()));
    if rows.len() * columns.len() > MAX_CELLS {
        return Err(ToolError::invalid(format!(
            "rows: rows times columns may be at most {MAX_CELLS}. Insert fewer rows per call."
        )));
    }
    let objection = fit(table, rows.iter_mut().flatten())?;
    let mut sql = Sql::new("INSERT INTO ");
    table.append(&mut sql);
    sql.each([" (", ", "], &columns, Sql::ident);
    sql.text(if columns.is_empty() { "" } else { ")" });
    sql.each([" VALUES ", ", "], rows, |sql, row| {
        let mut row = row.into_iter().peekable();
        sql.each(["(", ", "], &columns, |sql, column| {
            match row.next_if(|(next, _)| next == column) {
                Some((_, value)) => sql.bind(value),
                None => sql.text("DEFAULT"),
            }
        });
        sql.text(if columns.is_empty() { "(DEFAULT)" } else { ")" })
    });
    Ok(Change { statement: returning(sql, table, arguments)?, objection })
}

pub fn update(table: &mut Table, arguments: &Arguments) -> Result<Change> {
    let mut set = arguments.required("set", |set| match arguments::assignments(set)? {
        set if set.is_empty() => Err(expected("at least one column")),
        set => Ok(set),
    })?;
    let objection = fit(table, &mut set)?;
    let mut sql = Sql::new("UPDATE ");
    table.append(&mut sql);
    sql.each([" SET ", ", "], set, |sql, (column, value)| {
        sql.ident(&column).text(" = ").bind(value)
    });
    filter::append(&mut sql, table, arguments, Purpose::Write)?;
    Ok(Change { statement: returning(sql, table, arguments)?, objection })
}

pub fn delete(table: &mut Table, arguments: &Arguments) -> Result<Change> {
    let mut sql = Sql::new("DELETE FROM ");
    table.append(&mut sql);
    filter::append(&mut sql, table, arguments, Purpose::Write)?;
    Ok(Change { statement: returning(sql, table, arguments)?, objection: None })
}

/// Fits each value to its column's type. Returns the [`Change::objection`], if any is needed.
fn fit<'a>(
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

fn returning(mut sql: Sql, table: &Table, arguments: &Arguments) -> Result<Sql> {
    sql.each([" RETURNING ", ", "], &table.columns(arguments, "returning")?, Sql::ident);
    Ok(sql)
}
