//! `query_sql`: one statement of the caller's, read-only.

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::db::Read;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, Instruction, SqlAuthor, TenantGuard, Work};
use crate::tools::output::Output;
use crate::tools::schema;
use crate::tools::sql::statement;

pub const TOOL: Definition = Definition {
    name: "query_sql",
    description: |limits| {
        let purpose =
            "Runs one SQL statement, read-only. Numbers too long for a double come as strings.";
        schema::read_description(purpose, limits)
    },
    arguments: || vec![statement::sql(), statement::params(), schema::clip()],
    instruction: Some(Instruction {
        rank: 30,
        line: "query_sql runs one read-only statement; bind values with params.",
    }),
    needs: FreeSql::Read,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::GuardsItsStatements,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    has_view: true,
    subject: statement::subject,
};

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let clip = arguments::amount(arguments, "clip")?;
    let returned =
        statement::query(context, Read { clip, ..statement::read(arguments)?.into() }).await?;
    let is_command = returned.rows.columns.is_empty();
    let advice = "Select less, aggregate, or page from the start with LIMIT, OFFSET and an ORDER BY \
                  that ends in a unique key.";
    let output =
        Output::clippable(&context.target, returned, advice).await.offering_export(context.toolbox);
    Ok(if is_command {
        output.or_note("A read is rolled back, so nothing that this statement did or set remains.")
    } else {
        output
    })
}
