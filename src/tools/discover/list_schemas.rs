//! `list_schemas`, page by page.

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::schema::scope::scope;
use crate::schema::{cut, with_visible};
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::not_granted::with_note;
use crate::tools::discover::paging::{cursor, page};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "list_schemas",
    description: |limits| schema::listing_description("Lists the schemas, 100 a page.", limits),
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

/// A caller with `tables` sees only the schemas of those.
const SCHEMAS: &str = with_visible!(
    "SELECT nspname,",
    cut!("obj_description(oid, 'pg_namespace')", 1000),
    "FROM pg_namespace
    WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' AND nspname > $3
      AND has_schema_privilege(oid, 'USAGE')
      AND ($1::name[] IS NULL OR nspname IN (SELECT nspname FROM visible))
    ORDER BY nspname LIMIT 101"
);

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let [after]: [String; 1] = cursor(arguments)?;
    let query = scope(&context.target, SCHEMAS, [after.as_str().into()]);
    page(context, query, &[("name", "text"), ("comment", "text")], 1).await
}
