//! `list_schemas`, page by page.

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::schema::scope::scope;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::not_granted::with_note;
use crate::tools::discover::paging::{cursor, page};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "list_schemas",
    description: "Lists the schemas.",
    arguments: || vec![schema::cursor()],
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Read(|context, arguments| Box::pin(with_note(context, run(context, arguments)))),
    after_refusal: |_, _| None,
    has_view: false,
    subject: |_| None,
};

const SCHEMAS: &str =
    concat!(",", include_str!("../../schema/stray_bytes.sql"), include_str!("list_schemas.sql"));

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let [after]: [String; 1] = cursor(arguments)?;
    let query = scope(&context.target, SCHEMAS, [after.as_str().into()]);
    page(context, query, &[("name", "text"), ("comment", "text")], 1).await
}
