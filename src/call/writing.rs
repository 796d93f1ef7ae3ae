//! A write of one transaction: its trial, its commit or rollback, and what its caller is shown.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::call::approval::{Approved, Proposal};
use crate::call::audit::Record;
use crate::call::commit::{Filing, commit, summary};
use crate::call::request::Request;
use crate::call::trial::{self, Step, Trial};
use crate::config::Undo;
use crate::db::Captured;
use crate::tools::history::records::Name;
use crate::tools::history::undoing::{self, Undoing};
use crate::tools::readable::Readable;
use crate::tools::{Context, Output, Plan, arguments, diff};

/// The most that a diff shows of each table, and of all together for a person.
const ROWS_IN_A_DIFF: usize = 20;
const ROWS_IN_A_DRY_RUN: usize = 100;
const BYTES_IN_AN_APPROVAL: usize = 20_000;
/// A write must not wait long for a login that is down.
const PATIENCE_FOR_READER: Duration = Duration::from_secs(2);

async fn undoing_of<'p>(context: &Context<'_>, plan: &'p Plan) -> Result<Option<Undoing<'p>>> {
    match plan {
        Plan::Write(_) => Ok(None),
        Plan::Undo(wish) => wish.undoing(context, 0).await.map(Some),
    }
}

fn step<'c>(
    request: &Request<'_>,
    context: &Context<'c>,
    plan: &Plan,
    undoing: Option<&'c Undoing>,
) -> Result<Step<'c>> {
    let expected = request.arguments.optional("expect_rows", arguments::count)?;
    match (plan, undoing) {
        (Plan::Write(write), _) => {
            Ok(Step { write: write.clone(), target: context.target, undoing: None, expected })
        }
        (_, undoing) => Step::undoing(context, undoing.expect("an undo has a record"), expected),
    }
}

pub async fn write(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    approved: Option<Approved>,
) -> Result<Output> {
    let dry_run = request.is_dry_run()?;
    record.entry.dry_run = dry_run;
    let plan = request.tool.plan(context, &request.arguments).await?;
    let undoing = undoing_of(context, &plan).await?;
    let step = step(request, context, &plan, undoing.as_ref())?;
    let (settled, mut trial) = trial::run(request, context, &step).await?;
    let effect = settled.effect.clone();
    record.note(&effect);
    if !dry_run
        && request.caller.approve_writes
        && approved != Some(Approved::of(&effect, &trial.captured))
    {
        let why = "the rows or their counts have moved since they were approved. Call again for a new approval.";
        return Err(settled.refuse(ToolError::refused(Refusal::ApprovalOutdated, why)).await);
    }

    let name = Name::fresh();
    let summary = summary(&effect).filter(|_| trial.is_recorded && !dry_run);
    let id = (summary.is_some() && trial.irreversible.is_none()).then(|| name.id.clone());
    let filing = summary.map(|summary| Filing { name: &name, part: 0, summary });
    let is_shown = dry_run || request.snapshot.undo != Undo::Off;
    let (room, has_changed_structure) = (trial.room.take(), settled.has_changed_structure());
    let shown = if is_shown { &trial.captured[..] } else { &[] };
    let ending = async {
        drop(room);
        match dry_run {
            true => Ok(settled.end().await),
            false => commit(request, context, record, (settled, &step, &trial), filing).await,
        }
    };
    let (rows, mut readable) = with_readable(context, shown, has_changed_structure, ending).await?;
    if !dry_run {
        let _ = timeout(PATIENCE_FOR_READER, readable.after_commit(context, shown)).await;
    }
    if effect.replaced.is_some() {
        request.server.forget_types();
    }

    let diff = diff::of(&readable, shown, if dry_run { ROWS_IN_A_DRY_RUN } else { ROWS_IN_A_DIFF });
    let mut output = Output::of(&context.target, rows, "The write itself was not cut.").await;
    let remarks = remarks(&trial, &readable);
    output.differs = step.undoing.is_some().then(|| undoing::shown(trial.differences, &readable));
    if trial.is_recorded && (!dry_run || trial.irreversible.is_some()) {
        output.undo = Some(id);
    }
    let mut output = output.of_write(effect, dry_run);
    remarks.into_iter().for_each(|remark| output.add_note(remark));
    Ok(output.with_diff(diff))
}

/// Tries the write and rolls it back, so that a person can be shown what it would do.
pub async fn propose(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
) -> Result<Proposal> {
    record.entry.dry_run = true;
    let plan = request.tool.plan(context, &request.arguments).await?;
    let undoing = undoing_of(context, &plan).await?;
    let step = step(request, context, &plan, undoing.as_ref())?;
    let (settled, trial) = trial::run(request, context, &step).await?;
    let effect = settled.effect.clone();
    record.note(&effect);
    let has_changed_structure = settled.has_changed_structure();
    let ending = async { Ok(settled.end().await) };
    let (_, readable) =
        with_readable(context, &trial.captured, has_changed_structure, ending).await?;
    let mut diff = diff::of(&readable, &trial.captured, ROWS_IN_A_DIFF);
    diff::fit(&mut diff, BYTES_IN_AN_APPROVAL);
    Ok(Proposal {
        database: context.permit.database().into(),
        // The statement of an undo holds old values that its caller may not be allowed to read.
        statements: if step.undoing.is_some() { Vec::new() } else { step.write.statements },
        approved: Approved::of(&effect, &trial.captured),
        remarks: remarks(&trial, &readable),
        effect,
        diff,
    })
}

/// Ends the write, and learns what its caller may be shown of it. That mostly happens meanwhile, and so
/// costs no time. But a policy may look at a row that the write deletes, so it is applied before the
/// end. A table that the write has made or locked can only be asked about afterwards.
async fn with_readable<T>(
    context: &Context<'_>,
    shown: &[Captured],
    has_changed_structure: bool,
    ending: impl Future<Output = Result<T>>,
) -> Result<(T, Readable)> {
    let has_policies = shown.iter().any(|table| table.has_row_security);
    let (ended, readable) = if has_changed_structure || has_policies {
        let asking = timeout(PATIENCE_FOR_READER / 2, Readable::of_write(context, shown));
        let before = if has_changed_structure { None } else { asking.await.ok() };
        let ended = ending.await?;
        let after = timeout(PATIENCE_FOR_READER, Readable::of_ended_write(context, shown));
        (ended, if before.is_some() { before } else { after.await.ok() })
    } else {
        let (mut asking, mut ending) = (pin!(Readable::of_write(context, shown)), pin!(ending));
        tokio::select! {
            biased;
            ended = &mut ending => (ended?, timeout(PATIENCE_FOR_READER, asking).await.ok()),
            readable = &mut asking => (ending.await?, Some(readable)),
        }
    };
    Ok((ended, readable.unwrap_or_else(Readable::failed)))
}

fn remarks(trial: &Trial, readable: &Readable) -> Vec<String> {
    let irreversible = trial.irreversible.filter(|_| trial.is_recorded);
    let unread = readable
        .has_failed
        .then(|| "There is no diff, since the login that reads gave no answer.".into());
    irreversible
        .map(|why| format!("This write cannot be undone: {why}."))
        .into_iter()
        .chain(unread)
        .collect()
}
