//! `update_rows`: the same new values for each row that matches.

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::db::Sql;
use crate::tools::arguments::{Arguments, expected};
use crate::tools::definition::{Definition, Instruction, SqlAuthor, TenantGuard, Work, Writing};
use crate::tools::table::filter::Purpose;
use crate::tools::table::resolved::Table;
use crate::tools::table::writing::{TableWrite, fit, returning};
use crate::tools::table::{filter, resolved, shared_arguments, writing};
use crate::tools::{arguments, schema};

pub const TOOL: Definition = Definition {
    name: "update_rows",
    description: "Updates the rows that match.",
    arguments: || {
        let mut set = schema::open_object();
        set["description"] = "From column to new value, not an expression.".into();
        vec![
            shared_arguments::table(),
            schema::required("set", set),
            schema::required("where", shared_arguments::conditions()),
            shared_arguments::schema(),
            shared_arguments::returning(),
        ]
    },
    instruction: Some(Instruction {
        rank: 50,
        line: "To change rows safely, pass expect_rows, or try dry_run first.",
    }),
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::WriteRows(Writing {
        plan: |context, arguments| Box::pin(writing::plan(context, arguments, build)),
        advise: |context, _, error| Box::pin(resolved::advise(context, error)),
    }),
    after_refusal: |_, _| None,
    has_view: true,
    subject: Table::subject,
};

fn build(table: &mut Table, arguments: &Arguments) -> Result<TableWrite> {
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
    Ok(TableWrite { statement: returning(sql, table, arguments)?, objection })
}
