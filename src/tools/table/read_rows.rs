//! `read_rows`: rows of one table, in an order that makes pages fit together.

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::limits::Limits;
use crate::config::FreeSql;
use crate::db::{Sql, Target};
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, Instruction, SqlAuthor, TenantGuard, Work};
use crate::tools::output::Output;
use crate::tools::table::facts::GuardScope;
use crate::tools::table::filter::Purpose;
use crate::tools::table::order::Order;
use crate::tools::table::page::Page;
use crate::tools::table::resolved::Table;
use crate::tools::table::{filter, shared_arguments};
use crate::tools::{arguments, schema, warnings};

pub const TOOL: Definition = Definition {
    name: "read_rows",
    description: "Reads rows of one table or view.",
    arguments: || {
        vec![
            shared_arguments::table(),
            shared_arguments::schema(),
            schema::optional("columns", schema::texts()),
            schema::optional("where", shared_arguments::conditions()),
            schema::optional("order_by", ordering()),
            schema::optional("limit", schema::count()),
            schema::optional("offset", schema::count()),
            schema::clip(),
        ]
    },
    instruction: Some(Instruction { rank: 40, line: "read_rows reads one table without SQL." }),
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::GuardsItsStatements,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    has_view: true,
    subject: Table::subject,
};

const UNORDERED: &str = "No key orders these rows, so pages could repeat some and miss others. \
    To page, start again from the first row with order_by on any column, or narrow it with where.";

fn ordering() -> Value {
    let key = json!({"column": {"type": "string"}, "direction": schema::one_of(&["asc", "desc"])});
    schema::records(key, &["column"])
}

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let cap = context.target.limits.rows;
    let rows = arguments::amount(arguments, "limit")?.map_or(cap, |it| it.min(cap as usize) as u32);
    let target = Target { limits: Limits { rows, ..context.target.limits }, ..context.target };
    let (order, page) = (Order::new(arguments)?, Page::new(&target, arguments)?);
    let select = |table: &mut Table| {
        let mut columns = table.columns(arguments, "columns")?;
        if columns.is_empty() && !table.facts.is_all_readable {
            table.rely_on(GuardScope::Columns);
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
    let (table, mut returned) = Table::read(context, &target, arguments, true, select).await?;
    if returned.rows.count == 0 && returned.rows.cut.is_none() && page.offset == 0 {
        let compared = filter::compared_texts(&table, arguments, false);
        returned.report.remarks.extend(warnings::about_conditions(context, compared).await);
    }
    let is_total = order.is_total(&table);
    let advice = if is_total { &page.advice(returned.rows.count) } else { UNORDERED };
    let mut output = Output::clippable(&target, returned, advice).await;
    if !is_total && page.offset > 0 && !output.truncated {
        output.add_note(UNORDERED.into());
    }
    Ok(output.offering_export(context.toolbox))
}
