//! `insert_rows`: all rows in one statement.

use std::collections::BTreeSet;

use serde_json::json;

use crate::base::error::{Result, ToolError};
use crate::config::FreeSql;
use crate::db::Sql;
use crate::tools::arguments::Arguments;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work, Writing};
use crate::tools::table::resolved::Table;
use crate::tools::table::writing::{TableWrite, fit, returning};
use crate::tools::table::{resolved, shared_arguments, writing};
use crate::tools::{arguments, schema};

pub const TOOL: Definition = Definition {
    name: "insert_rows",
    description: "Inserts rows. For their generated keys, name those in `returning`.",
    arguments: || {
        let description = "From column to value. A missing column takes its default.";
        let row = schema::open_object();
        let rows = json!({"type": "array", "items": row, "description": description});
        vec![
            shared_arguments::table(),
            schema::required("rows", rows),
            shared_arguments::schema(),
            shared_arguments::returning(),
        ]
    },
    instruction: None,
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

/// The protocol's limit on the values of one statement.
const MAX_CELLS: usize = 65_535;

fn build(table: &mut Table, arguments: &Arguments) -> Result<TableWrite> {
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
    Ok(TableWrite { statement: returning(sql, table, arguments)?, objection })
}
