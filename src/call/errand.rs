//! Work that has no dry run: maintenance, and exports. An approval shows its statements, and binds those.

use crate::base::error::{Result, ToolError};
use crate::call::approval::{Approved, Proposal};
use crate::call::audit::Record;
use crate::call::ended::Aim;
use crate::call::request::Request;
use crate::db::{Effect, Job, Maintained, Rows, Sql, Target};
use crate::tools::{Context, Errand, Output};

fn statements(errand: &Errand) -> Vec<Sql> {
    match errand {
        Errand::Maintenance(work) => work.commands(),
        Errand::Export(export) => vec![export.statement.clone()],
    }
}

fn script(statements: &[Sql]) -> String {
    Vec::from_iter(statements.iter().map(Sql::as_str)).join(";\n")
}

pub async fn propose(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
) -> Result<Proposal> {
    record.entry.dry_run = true;
    let statements = statements(&request.tool.errand(context, &request.arguments).await?);
    Ok(Proposal {
        database: context.permit.database().into(),
        approved: Approved::NOTHING.and(script(&statements).as_bytes()),
        statements,
        effect: None,
        diff: Vec::new(),
        remarks: Vec::new(),
    })
}

pub async fn run(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    approved: Option<Approved>,
) -> Result<Output> {
    record.entry.dry_run = false;
    let errand = request.tool.errand(context, &request.arguments).await?;
    let statements = statements(&errand);
    Aim::Commit(approved)
        .check(request, || Approved::NOTHING.and(script(&statements).as_bytes()))?;
    let work = match errand {
        Errand::Export(export) => return export.run(context).await,
        Errand::Maintenance(work) => work,
    };
    record.entry.sql = Some(script(&statements));
    record.announce_commit(request).await.map_err(ToolError::unapplied)?;
    let job = Job::new(context.target.pool);
    let Maintained { commands, notices } =
        Target { job: Some(&job), ..context.target }.maintain(&work).await?;
    let limits = context.target.limits;
    let (rows, commands) =
        (Rows::new(limits.rows, limits.bytes), commands.iter().map(|sql| [sql.as_str()]));
    let output =
        Output::made(&[("command", "text")], rows, commands, "All of the commands have run.");
    Ok(output.of_write(Effect { notices, ..Effect::default() }, false))
}
