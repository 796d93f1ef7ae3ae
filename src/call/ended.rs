//! Ends a write that has passed its trial, and turns it into what its caller or an approver is shown.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::call::approval::{Approved, Proposal};
use crate::call::audit::Record;
use crate::call::commit::{Filing, commit};
use crate::call::request::Request;
use crate::call::trial::{Step, Trial};
use crate::config::Undo;
use crate::db::{Captured, Effect, Returned, Settled, Sql, Target};
use crate::tools::diff::{self, TableDiff};
use crate::tools::history::undoing;
use crate::tools::readable::Readable;
use crate::tools::{Context, Output, safer_ways};

/// The most that a diff shows of each table, and of all together for a person.
const ROWS_IN_A_DIFF: usize = 20;
const ROWS_IN_A_DRY_RUN: usize = 100;
const BYTES_IN_AN_APPROVAL: usize = 20_000;
/// A write must not wait long for a login that is down.
const PATIENCE_FOR_READER: Duration = Duration::from_secs(2);

/// What a call is run for.
#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    /// With what a person has approved, if the caller needs that.
    Commit(Option<Approved>),
    DryRun,
    Proposal,
}

impl Aim {
    pub fn commits(self) -> bool {
        matches!(self, Self::Commit(_))
    }

    /// Refuses a commit that needs approval, unless it does what was approved.
    pub fn check(self, request: &Request, done: impl FnOnce() -> Approved) -> Result<()> {
        match self {
            Self::Commit(approved) if request.caller.approve_writes && approved != Some(done()) => {
                Err(ToolError::refused(
                    Refusal::ApprovalOutdated,
                    "the rows or their counts have moved since they were approved. Call again for a new approval.",
                ))
            }
            _ => Ok(()),
        }
    }
}

/// A call's first transaction, with the counts of any later ones.
pub struct Ended {
    pub returned: Returned,
    pub effect: Effect,
    pub trial: Trial,
    readable: Readable,
    /// For an approval to show.
    pub statements: Vec<Sql>,
    /// What an approval would stand for, where the digest of the effect is not enough.
    pub approved: Option<Approved>,
    /// By which it can be undone.
    pub id: Option<String>,
    is_undo: bool,
    pub skipped: Option<u64>,
    pub next_cursor: Option<String>,
}

/// Commits with `filing`, or rolls back.
pub async fn end(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    (settled, step, mut trial): (Settled<'_>, &Step<'_>, Trial),
    (aim, filing): (Aim, Option<Filing<'_>>),
) -> Result<Ended> {
    let (effect, has_changed_structure) = (settled.effect.clone(), settled.has_changed_structure());
    record.note(&effect);
    // A batch's record also says how far its job is, which matters to a caller without `undo` too.
    let is_filed = trial.is_recorded || step.batch_settings.is_some();
    let filing = filing.filter(|_| aim.commits() && is_filed);
    let id = filing.as_ref().map(|filing| filing.name.id.clone());
    let room = trial.room.take();
    let is_shown = step.is_shown && !(aim.commits() && request.snapshot.undo == Undo::Off);
    let shown = if is_shown { &trial.captured[..] } else { &[] };
    let ending = async {
        drop(room);
        match aim.commits() {
            true => commit(request, context, record, (settled, step, &trial), filing).await,
            false => Ok(settled.end().await),
        }
    };
    // An undo runs on the login of the write that it takes back, which may read more than the caller.
    let context =
        &Context { target: Target { pool: step.target.pool, ..context.target }, ..*context };
    let (returned, mut readable) =
        with_readable(context, shown, has_changed_structure, Box::pin(ending)).await?;
    if aim.commits() {
        let _ = timeout(PATIENCE_FOR_READER, readable.after_commit(context, shown)).await;
    }
    if effect.replaced.is_some() {
        request.server.forget_types();
    }
    // The statement of an undo holds old values that its caller may not be allowed to read.
    let is_undo = step.undoing.is_some();
    let statements =
        if aim == Aim::Proposal && !is_undo { step.write.statements.clone() } else { Vec::new() };
    Ok(Ended {
        returned,
        effect,
        trial,
        readable,
        statements,
        approved: None,
        id,
        is_undo,
        skipped: None,
        next_cursor: None,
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
    let has_policies = shown.iter().any(|table| table.may_have_policies);
    let (ended, readable) = if has_changed_structure {
        let ended = ending.await?;
        (
            ended,
            timeout(PATIENCE_FOR_READER, Readable::of_changed_structure(context, shown)).await.ok(),
        )
    } else if has_policies {
        let before =
            timeout(PATIENCE_FOR_READER / 2, Readable::of_write(context, shown)).await.ok();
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

impl Ended {
    pub fn digest(&self) -> Approved {
        self.approved.unwrap_or_else(|| Approved::of(&self.effect, &self.trial.captured))
    }

    /// Adds a later transaction of the same call to the `first`, or makes it the first.
    pub fn join(self, first: &mut Option<Self>) -> &mut Self {
        let Some(first) = first else { return first.insert(self) };
        first.effect.absorb(&self.effect);
        first.trial.irreversible = first.trial.irreversible.or(self.trial.irreversible);
        first.id = first.id.take().or(self.id);
        for later in self.trial.differences {
            let mut known = first.trial.differences.iter_mut();
            match known.find(|it| {
                (&it.name, &it.column, it.why) == (&later.name, &later.column, later.why)
            }) {
                Some(known) => known.rows += later.rows,
                None => first.trial.differences.push(later),
            }
        }
        first
    }

    fn diff(&self, most_rows: usize) -> Vec<TableDiff> {
        diff::of(&self.readable, &self.trial.captured, most_rows)
    }

    fn remarks(&self, request: &Request) -> Vec<String> {
        let irreversible = self.trial.irreversible.filter(|_| self.trial.is_recorded);
        let mut remarks =
            Vec::from_iter(irreversible.map(|why| format!("This write cannot be undone: {why}.")));
        remarks.extend(
            self.readable
                .has_failed
                .then(|| "There is no diff, since the login that reads gave no answer.".into()),
        );
        if !self.effect.steps.is_empty() {
            remarks.append(&mut safer_ways(&self.effect.steps, &request.toolbox()));
        }
        remarks
    }

    pub async fn into_output(
        self,
        request: &Request<'_>,
        context: &Context<'_>,
        dry_run: bool,
    ) -> Output {
        let (diff, mut remarks) = (
            self.diff(if dry_run { ROWS_IN_A_DRY_RUN } else { ROWS_IN_A_DIFF }),
            self.remarks(request),
        );
        let Self { returned, effect, trial, readable, id, is_undo, skipped, next_cursor, .. } =
            self;
        let mut output =
            Output::of(&context.target, returned, "The write itself was not cut.").await;
        output.differs = is_undo.then(|| undoing::shown(trial.differences, &readable));
        if trial.is_recorded && (!dry_run || trial.irreversible.is_some()) {
            output.undo = Some(id.filter(|_| trial.irreversible.is_none()));
        }
        if matches!(output.undo, Some(Some(_))) && context.shelf.lacks_state_folder() {
            remarks.push(
                "The undo id ends with this server process, which has no state folder.".into(),
            );
        }
        (output.skipped, output.next_cursor) = (skipped, next_cursor);
        let mut output = output.of_write(effect, dry_run);
        remarks.into_iter().for_each(|remark| output.add_note(remark));
        output.with_diff(diff)
    }

    pub fn into_proposal(self, request: &Request, context: &Context) -> Proposal {
        let mut diff = self.diff(ROWS_IN_A_DIFF);
        diff::fit(&mut diff, BYTES_IN_AN_APPROVAL);
        Proposal {
            database: context.permit.database().into(),
            approved: self.digest(),
            remarks: self.remarks(request),
            statements: self.statements,
            effect: Some(self.effect),
            diff,
        }
    }
}
