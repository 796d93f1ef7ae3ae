//! `query_sql`: one statement of the caller's, read-only.

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::db::{Job, Read, Target};
use crate::schema::DatabaseContext;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, Instruction, SqlAuthor, TenantGuard, Work};
use crate::tools::output::Output;
use crate::tools::sql::statement;
use crate::tools::{schema, warnings};

pub const TOOL: Definition = Definition {
    name: "query_sql",
    description: "Runs one read-only SQL statement.",
    arguments: || {
        vec![statement::sql(), statement::params(), schema::clip(), statement::settings()]
    },
    instruction: Some(Instruction { rank: 30, line: "In query_sql, bind values with params." }),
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
    let (query, settings) =
        (statement::read(arguments)?, statement::read_settings(context, arguments)?);
    // The search for a mistake goes on in the query's backend.
    let job = Job::new(context.target.pool);
    let target = Target { job: Some(&job), ..context.target };
    let context = &Context { db: DatabaseContext { target, ..context.db }, ..*context };
    // Under other settings, the same query might read other rows.
    let is_checked = settings.is_empty();
    let mut returned =
        statement::query(context, Read { clip, settings, ..query.clone().into() }).await?;
    if is_checked && !returned.rows.columns.is_empty() {
        let is_empty = returned.rows.count == 0 && returned.rows.cut.is_none();
        returned.report.remarks.extend(warnings::about_query(context, &query, is_empty).await);
    }
    let is_command = returned.rows.columns.is_empty();
    let advice = "Select less, aggregate, or page from the start with LIMIT, OFFSET and an ORDER BY \
                  that ends in a unique key.";
    let output =
        Output::clippable(&context.target, returned, advice).await.offering_export(context.toolbox);
    Ok(if is_command {
        let rolled_back =
            "A read is rolled back, so nothing that this statement did or set remains.";
        output.or_note(&format!("{rolled_back} {}", statement::USE_SETTINGS))
    } else {
        output
    })
}
