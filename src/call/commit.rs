//! The one path to a commit: plan the write, try it under the guards, log it, and only then commit.

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::call::approval::{Approved, Proposal};
use crate::call::audit::{COMMITTING, Record};
use crate::call::request::Request;
use crate::db::{Captured, ScratchOwner, Settled, Write};
use crate::tools::{Context, Output, arguments, diff};

/// The most that a diff shows of each table, and of all together for a person.
const ROWS_IN_A_DRY_RUN: usize = 100;
const ROWS_IN_AN_APPROVAL: usize = 20;
const BYTES_IN_AN_APPROVAL: usize = 20_000;

pub async fn write(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    approved: Option<Approved>,
) -> Result<Output> {
    let dry_run = request.is_dry_run()?;
    record.entry.dry_run = dry_run;
    let (_, settled) = settle(request, context, record).await?;
    let (settled, captured) = match dry_run || request.caller.approve_writes {
        true => capture(settled).await?,
        false => (settled, Vec::new()),
    };
    let effect = settled.effect.clone();
    let rows = if dry_run {
        settled.end().await
    } else if request.caller.approve_writes && approved != Some(Approved::of(&effect, &captured)) {
        let why = "the rows or their counts have moved since they were approved. Call again for a new approval.";
        return Err(settled.refuse(ToolError::refused(Refusal::ApprovalOutdated, why)).await);
    } else if let Err(error) = record.log(request, COMMITTING).await {
        let why = format!("cannot write the audit log: {error}");
        return Err(settled.refuse(ToolError::internal(why)).await);
    } else {
        settled.commit().await?
    };
    if effect.replaced.is_some() {
        request.server.forget_types();
    }
    let output = Output::of(&context.target, rows, "The write itself was not cut.").await;
    let diff = if dry_run {
        diff::visible(context, &captured, ROWS_IN_A_DRY_RUN).await?
    } else {
        Vec::new()
    };
    Ok(output.of_write(effect, dry_run).with_diff(diff))
}

/// Tries the write and rolls it back, so that a person can be shown what it would do.
pub async fn propose(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
) -> Result<Proposal> {
    record.entry.dry_run = true;
    let (plan, settled) = settle(request, context, record).await?;
    let (settled, captured) = capture(settled).await?;
    let (effect, approved) = (settled.effect.clone(), Approved::of(&settled.effect, &captured));
    settled.end().await;
    let mut diff = diff::visible(context, &captured, ROWS_IN_AN_APPROVAL).await?;
    diff::fit(&mut diff, BYTES_IN_AN_APPROVAL);
    let database = context.permit.database().into();
    Ok(Proposal { database, statements: plan.statements, effect, diff, approved })
}

async fn capture(mut settled: Settled<'_>) -> Result<(Settled<'_>, Vec<Captured>)> {
    match settled.capture().await {
        Ok(captured) => Ok((settled, captured)),
        Err(error) => Err(settled.refuse(error).await),
    }
}

/// Runs the write up to the point where only its commit or its rollback is left.
async fn settle<'c>(
    request: &Request<'_>,
    context: &Context<'c>,
    record: &mut Record,
) -> Result<(Write, Settled<'c>)> {
    let arguments = &request.arguments;
    let expected = arguments.optional("expect_rows", arguments::count)?;
    let plan = request.tool.plan(context, arguments).await?;
    // Behind the gateway all agents are one caller, so no table is any one agent's own.
    let owner = (!request.caller.is_gateway()).then(|| ScratchOwner {
        caller: request.caller.name.clone(),
        database: context.permit.database().into(),
    });
    let settled = match context.target.write(&plan, owner).await {
        Ok(settled) => settled,
        Err(error) => return Err(request.tool.advise(context, &plan, error).await),
    };
    let affected = settled.effect.rows_affected;
    if let Some(expected) = expected.filter(|expected| *expected != affected) {
        let why = format!("expect_rows is {expected}, but rowsAffected would be {affected}.");
        return Err(settled.refuse(ToolError::refused(Refusal::ExpectRows, why)).await);
    }
    record.entry.changes.clone_from(&settled.effect.all_changes);
    record.entry.replaced.clone_from(&settled.effect.replaced);
    Ok((plan, settled))
}
