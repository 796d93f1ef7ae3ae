//! `aggregate`: one count, sum or the like, for a table or for each of its groups.

use crate::base::error::{Result, ToolError};
use crate::config::FreeSql;
use crate::db::Sql;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::output::Output;
use crate::tools::table::filter::Purpose;
use crate::tools::table::page::Page;
use crate::tools::table::resolved::Table;
use crate::tools::table::{filter, shared_arguments};
use crate::tools::{arguments, schema, warnings};

pub const TOOL: Definition = Definition {
    name: "aggregate",
    description: "Computes one aggregate, optionally per group. To rank groups, use SQL.",
    arguments: || {
        vec![
            shared_arguments::table(),
            schema::required("function", schema::one_of(&FUNCTIONS)),
            schema::optional("column", schema::string("Omit to count rows.")),
            shared_arguments::schema(),
            schema::optional("where", shared_arguments::conditions()),
            schema::optional("group_by", schema::texts()),
            schema::optional("offset", schema::count()),
        ]
    },
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::GuardsItsStatements,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    has_view: true,
    subject: Table::subject,
};

const FUNCTIONS: [&str; 5] = ["count", "sum", "avg", "min", "max"];

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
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
    let (table, mut returned) = Table::read(context, target, arguments, false, select).await?;
    // These are what no row gives: no group, a count of 0, and any other aggregate's null.
    let has_rows = !matches!(returned.rows.sink.written(), b"[" | b"[[0]" | b"[[null]");
    let compared = filter::compared_texts(&table, arguments, has_rows);
    returned.report.remarks.extend(warnings::about_conditions(context, compared).await);
    let advice = page.advice(returned.rows.count);
    Ok(Output::of(target, returned, &advice).await)
}
