//! `list_tables`, page by page.

use std::sync::LazyLock;

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::db::catalog;
use crate::schema::scope::scope;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::lookup::{NO_TABLES, schema_filter};
use crate::tools::discover::not_granted::with_note;
use crate::tools::discover::paging::{cursor, page};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "list_tables",
    description: "Lists tables and views, with estimated rows.",
    arguments: || vec![schema::optional("schema", schema::text()), schema::cursor()],
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Read(|context, arguments| Box::pin(with_note(context, run(context, arguments)))),
    after_refusal: |_, _| None,
    has_view: false,
    subject: |_| None,
};

static TABLES: LazyLock<String> = LazyLock::new(|| {
    catalog::expand(concat!(
        ",",
        include_str!("../../schema/stray_bytes.sql"),
        include_str!("list_tables.sql")
    ))
});

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let [schema, name]: [String; 2] = cursor(arguments)?;
    let params = [schema_filter(arguments)?, schema.as_str().into(), name.as_str().into()];
    let columns = [
        ("schema", "text"),
        ("name", "text"),
        ("kind", "text"),
        ("estimated_rows", "int8"),
        ("comment", "text"),
    ];
    let page = page(context, scope(&context.target, &TABLES, params), &columns, 2).await?;
    Ok(page.or_note(NO_TABLES))
}
