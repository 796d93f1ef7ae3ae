//! The one path to a commit: try the write under the guards, log it, and only then commit.

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::call::approval::{Approved, Proposal};
use crate::call::audit::{COMMITTING, Record};
use crate::call::request::Request;
use crate::call::trial::{self, Trial};
use crate::config::Undo;
use crate::db::{Effect, Returned, Settled};
use crate::tools::diff::{self, Readable};
use crate::tools::history::{records, undoing};
use crate::tools::{Context, Output};

/// The most that a diff shows of each table, and of all together for a person.
const ROWS_IN_A_DIFF: usize = 20;
const ROWS_IN_A_DRY_RUN: usize = 100;
const BYTES_IN_AN_APPROVAL: usize = 20_000;
const TABLES_IN_A_SUMMARY: usize = 5;

pub async fn write(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    approved: Option<Approved>,
) -> Result<Output> {
    let dry_run = request.is_dry_run()?;
    record.entry.dry_run = dry_run;
    let (settled, mut trial) = trial::run(request, context, record).await?;
    let effect = settled.effect.clone();
    let rows = match dry_run {
        true => settled.end().await,
        false => commit(request, record, settled, &trial, approved).await?,
    };
    if effect.replaced.is_some() {
        request.server.forget_types();
    }

    let shown =
        if dry_run || request.snapshot.undo != Undo::Off { &trial.captured[..] } else { &[] };
    let readable = Readable::of(context, shown.iter().map(|table| &table.name)).await;
    let diff = readable.diff(shown, if dry_run { ROWS_IN_A_DRY_RUN } else { ROWS_IN_A_DIFF });
    let mut output = Output::of(&context.target, rows, "The write itself was not cut.").await;
    output.differs =
        trial.undoing.as_mut().map(|(_, it)| undoing::shown(std::mem::take(it), &readable));
    let remarks = remarks(&trial, &readable);
    if trial.is_recorded && (!dry_run || trial.irreversible.is_some()) {
        output.undo = Some((!dry_run).then(|| keep(request, context, trial, &effect)).flatten());
    }
    let mut output = output.of_write(effect, dry_run);
    remarks.into_iter().for_each(|remark| output.add_note(remark));
    Ok(output.with_diff(diff))
}

async fn commit(
    request: &Request<'_>,
    record: &mut Record,
    settled: Settled<'_>,
    trial: &Trial<'_>,
    approved: Option<Approved>,
) -> Result<Returned> {
    if request.caller.approve_writes
        && approved != Some(Approved::of(&settled.effect, &trial.captured))
    {
        let why = "the rows or their counts have moved since they were approved. Call again for a new approval.";
        return Err(settled.refuse(ToolError::refused(Refusal::ApprovalOutdated, why)).await);
    }
    let undone = trial.undoing.as_ref().map(|(undoing, _)| &undoing.record);
    if undone.is_some_and(|undone| !undone.claim()) {
        return Err(settled.refuse(undoing::refused(undoing::UNDONE)).await);
    }
    let outcome = match record.log(request, COMMITTING).await {
        Ok(()) => settled.commit().await,
        Err(error) => Err(settled
            .refuse(ToolError::internal(format!("cannot write the audit log: {error}")))
            .await),
    };
    // An undo whose outcome is unknown keeps its claim, so that it cannot happen twice.
    if let (Some(undone), Err(ToolError { is_unapplied: true, .. })) = (undone, &outcome) {
        undone.release();
    }
    outcome
}

/// Tries the write and rolls it back, so that a person can be shown what it would do.
pub async fn propose(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
) -> Result<Proposal> {
    record.entry.dry_run = true;
    let (settled, trial) = trial::run(request, context, record).await?;
    let (effect, approved) =
        (settled.effect.clone(), Approved::of(&settled.effect, &trial.captured));
    settled.end().await;
    let readable = Readable::of(context, trial.captured.iter().map(|table| &table.name)).await;
    let (mut diff, remarks) =
        (readable.diff(&trial.captured, ROWS_IN_A_DIFF), remarks(&trial, &readable));
    diff::fit(&mut diff, BYTES_IN_AN_APPROVAL);
    // The statement of an undo holds old values that its caller may not be allowed to read.
    let statements = if trial.undoing.is_some() { Vec::new() } else { trial.plan.statements };
    Ok(Proposal {
        database: context.permit.database().into(),
        statements,
        effect,
        diff,
        remarks,
        approved,
    })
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

/// Records a write that has committed. Returns its id, if it has changed rows and can be undone.
fn keep(request: &Request, context: &Context, trial: Trial, effect: &Effect) -> Option<String> {
    let mut summary =
        Vec::from_iter(effect.changes.iter().take(TABLES_IN_A_SUMMARY).map(ToString::to_string));
    summary.extend((effect.changes.len() > TABLES_IN_A_SUMMARY).then(|| "more tables".into()));
    summary.extend(effect.replaced.is_some().then(|| "a change of structure".into()));
    if summary.is_empty() {
        return None;
    }
    let login =
        trial.undoing.as_ref().map_or(&request.tool.login, |(it, _)| &it.record.source.login);
    let source = records::Source {
        caller: request.caller.id.clone(),
        database: context.permit.database().into(),
        login: login.clone(),
        tool: request.tool.name.clone(),
        write_rows: trial.target.limits.write_rows,
    };
    let tables = if trial.irreversible.is_none() { trial.captured } else { Vec::new() };
    let record = records::Record::new(source, summary.join("; "), tables);
    let id = record.is_undoable().then(|| record.id.clone());
    context.records.keep(record);
    id
}
