//! `delete_rows`, which always takes a `where`.

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::db::Sql;
use crate::tools::arguments::Arguments;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work, Writing};
use crate::tools::schema;
use crate::tools::table::filter::Purpose;
use crate::tools::table::resolved::Table;
use crate::tools::table::writing::{TableWrite, returning};
use crate::tools::table::{filter, resolved, shared_arguments, writing};

pub const TOOL: Definition = Definition {
    name: "delete_rows",
    description: "Deletes the rows that match.",
    arguments: || {
        vec![
            shared_arguments::table(),
            schema::required("where", shared_arguments::conditions()),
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

fn build(table: &mut Table, arguments: &Arguments) -> Result<TableWrite> {
    let mut sql = Sql::new("DELETE FROM ");
    table.append(&mut sql);
    filter::append(&mut sql, table, arguments, Purpose::Write)?;
    Ok(TableWrite { statement: returning(sql, table, arguments)?, objection: None })
}
