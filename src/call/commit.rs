//! The one path to a commit: plan the write, try it under the guards, log it, and only then commit.

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::call::approval::{Approved, Proposal};
use crate::call::audit::{COMMITTING, Record};
use crate::call::request::Request;
use crate::db::{ScratchOwner, Settled, Write};
use crate::tools::{Context, Output, arguments};

pub async fn write(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    approved: Option<Approved>,
) -> Result<Output> {
    let dry_run = request.is_dry_run()?;
    record.entry.dry_run = dry_run;
    let (_, settled) = settle(request, context, record).await?;
    let effect = settled.effect.clone();
    let rows = if dry_run {
        settled.end().await
    } else if request.caller.approve_writes && approved != Some(Approved::of(&effect)) {
        let why = "the counts have moved since they were approved. Call again for a new approval.";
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
    Ok(output.of_write(effect, dry_run))
}

/// Tries the write and rolls it back, so that a person can be shown what it would do.
pub async fn propose(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
) -> Result<Proposal> {
    record.entry.dry_run = true;
    let (plan, settled) = settle(request, context, record).await?;
    let effect = settled.effect.clone();
    settled.end().await;
    Ok(Proposal { database: context.permit.database().into(), statements: plan.statements, effect })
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
