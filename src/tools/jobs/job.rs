//! `job`: waits for a job that has outlasted its call, or cancels it.

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Overview;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::output::Answer;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "job",
    description: "Waits for a job that answered status running, and gives its result.",
    arguments: || {
        vec![schema::required("id", schema::text()), schema::optional("cancel", schema::flag())]
    },
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::AboutJobs(|overview, arguments| Box::pin(run(overview, arguments))),
    after_refusal: |_, _| None,
    has_view: true,
    subject: |_| None,
};

async fn run(overview: &Overview<'_>, arguments: &Arguments<'_>) -> Result<Answer> {
    let job =
        overview.jobs.find(&overview.caller.id, &arguments.required("id", arguments::text)?)?;
    if arguments.optional("cancel", arguments::flag)? == Some(true) {
        job.cancel();
    }
    job.wait(overview.limits.answer_within.unwrap_or_default(), overview.cancel).await
}
