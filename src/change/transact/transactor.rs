//! Leads a write through its checks to its commit or its rollback.

use tokio::sync::OwnedSemaphorePermit;

use super::audit_trail::AuditTrail;
use super::outcome::Outcome;
use super::plan::{Filing, PlannedWrite, Policy, RunMode, expect_rows};
use super::recording::Recording;
use crate::base::calendar;
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::change::approval::Approved;
use crate::change::journal::Journal;
use crate::change::journal::format::Header;
use crate::change::journal::records::{PROCESS, WriteId};
use crate::change::show::readable::Readable;
use crate::config::Undo;
use crate::db::{CapturedTable, Options, Returned, ScratchOwner, Settled, Target, Write};
use crate::schema::DatabaseContext;

/// One call's right to change its database.
pub struct Transactor<'a> {
    pub journal: Journal<'a>,
    pub policy: Policy<'a>,
    pub mode: RunMode,
    /// The login that the tool runs on.
    pub login: &'a str,
    /// The call's `expect_rows`.
    pub expected_rows: Option<u64>,
    pub audit: &'a mut dyn AuditTrail,
}

/// A write that has passed every guard. Only its commit or its rollback is left.
pub struct CheckedWrite<'w> {
    pub settled: Settled<'w>,
    /// Empty where the rows are neither shown nor recorded.
    pub captured: Vec<CapturedTable>,
    pub recording: Recording,
    planned: &'w PlannedWrite<'w>,
    /// Keeps a second connection free for the capture.
    reservation: Option<OwnedSemaphorePermit>,
}

impl<'a> Transactor<'a> {
    /// The write of a call that is one transaction.
    pub fn plan(&self, write: Write) -> PlannedWrite<'a> {
        PlannedWrite {
            write,
            target: self.journal.db.target,
            login: self.login,
            expected_rows: self.expected_rows,
            batch_settings: None,
            is_shown: true,
            is_undo: false,
            irreversible: None,
        }
    }

    /// Takes a call's only transaction from its start to its end.
    pub async fn run(&mut self, planned: &PlannedWrite<'_>) -> Result<Outcome> {
        let checked = self.check(planned).await?;
        let checked = self.if_approved(checked, |digest| digest).await?;
        let id = WriteId::fresh();
        let filing = Filing::whole(&id, &checked.settled.effect);
        self.finish(checked, filing).await
    }

    /// Runs the write, captures its rows, and decides whether it can be undone.
    pub async fn check<'w>(&self, planned: &'w PlannedWrite<'w>) -> Result<CheckedWrite<'w>> {
        let PlannedWrite { write, target, batch_settings, is_undo, .. } = planned;
        let (policy, permit) = (&self.policy, self.journal.db.permit);
        let recording = Recording::intended(policy, planned);
        let captures = recording == Recording::Recorded
            || *is_undo
            || planned.is_shown && (self.shows_rows() || policy.needs_approval);
        let reservation = match captures {
            true => Some(target.room_to_capture().await.map_err(ToolError::unapplied)?),
            false => None,
        };
        let options = Options {
            owner: (!policy.is_gateway).then(|| ScratchOwner {
                caller: permit.principal().clone(),
                database: permit.database().into(),
            }),
            captures,
            reads_committed: *is_undo || batch_settings.is_some(),
            settings: batch_settings.unwrap_or_default(),
        };
        let mut settled = target.write(write, options).await?;
        let judged = async {
            expect_rows(planned.expected_rows, settled.effect.rows_affected)?;
            let captured = if captures { settled.capture().await? } else { Vec::new() };
            let recording = recording.confirmed(policy, &self.journal, &settled, &captured);
            if !is_undo {
                recording.enforce(policy, &settled)?;
            }
            Ok((captured, recording))
        };
        match judged.await {
            Ok((captured, recording)) => {
                Ok(CheckedWrite { settled, captured, recording, planned, reservation })
            }
            Err(error) => Err(settled.refuse(error).await),
        }
    }

    /// Under `undo: off` only a dry run has a diff.
    fn shows_rows(&self) -> bool {
        self.journal.db.visibility.rows && !(self.policy.undo == Undo::Off && self.mode.commits())
    }

    /// Refuses a commit that needs approval, unless `done` gives the digest that was approved.
    pub fn check_approval(&self, done: impl FnOnce() -> Approved) -> Result<()> {
        match self.mode {
            RunMode::Commit(approved) if self.policy.needs_approval && approved != Some(done()) => {
                Err(ToolError::refused(
                    Refusal::ApprovalOutdated,
                    "the rows or their counts have moved since they were approved. Call again for a new approval.",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Rolls the write back unless it does what was approved. `extend` adds to the digest of its effect.
    pub async fn if_approved<'w>(
        &self,
        checked: CheckedWrite<'w>,
        extend: impl FnOnce(Approved) -> Approved,
    ) -> Result<CheckedWrite<'w>> {
        let digest = || extend(Approved::of(&checked.settled.effect, &checked.captured));
        match self.check_approval(digest) {
            Ok(()) => Ok(checked),
            Err(error) => Err(checked.settled.refuse(error).await),
        }
    }

    /// Commits the write or, in a dry run, rolls it back.
    pub async fn finish(
        &mut self,
        checked: CheckedWrite<'_>,
        mut filing: Filing<'_>,
    ) -> Result<Outcome> {
        let CheckedWrite { settled, captured, recording, planned, reservation } = checked;
        let (effect, mode) = (settled.effect.clone(), self.mode);
        self.audit.note_effect(&effect);
        // A batch's record also says how far its job is, which matters to a caller without `undo` too.
        let is_filed = recording != Recording::NotNeeded || planned.batch_settings.is_some();
        filing.summary = filing.summary.filter(|_| mode.commits() && is_filed);
        let id = filing.summary.is_some().then(|| filing.id.id.clone());

        let shown = if planned.is_shown && self.shows_rows() { &captured[..] } else { &[] };
        // An undo runs on the login of the write that it takes back, which may read more than the caller.
        let db = self.journal.db;
        let db =
            DatabaseContext { target: Target { pool: planned.target.pool, ..db.target }, ..db };
        let has_changed_structure = settled.has_changed_structure();
        let ending = Box::pin(async {
            drop(reservation);
            match mode.commits() {
                true => self.commit(settled, planned, (&captured, recording), filing).await,
                false => Ok(settled.end().await),
            }
        });
        let (returned, mut readable) =
            Readable::around(&db, shown, has_changed_structure, ending).await?;
        if mode.commits() {
            readable.after_commit(&db, shown).await;
        }
        // The statement of an undo holds old values that its caller may not be allowed to read.
        let shows_statements = mode == RunMode::Proposal && !planned.is_undo;
        Ok(Outcome {
            returned,
            effect,
            captured,
            readable,
            recording,
            id,
            statements: if shows_statements {
                planned.write.statements.clone()
            } else {
                Vec::new()
            },
            approved: None,
            differences: None,
            skipped: None,
            next_cursor: None,
        })
    }

    /// Stores the record, claims the one that an undo takes back, logs, and only then commits.
    async fn commit(
        &mut self,
        settled: Settled<'_>,
        planned: &PlannedWrite<'_>,
        (captured, recording): (&[CapturedTable], Recording),
        Filing { id, part, summary, cursor, undoes }: Filing<'_>,
    ) -> Result<Returned> {
        let journal = &self.journal;
        let (mut stored, mut claimed) = (None, None);
        let prepared = async {
            if let Some(summary) = summary {
                let header = Header {
                    id: id.id.clone(),
                    time: calendar::now(),
                    caller: journal.db.permit.principal().caller().into(),
                    process: Some(PROCESS.clone()),
                    database: journal.db.permit.database().into(),
                    database_id: settled.database_id(),
                    endpoints: Some(journal.db.database.endpoints()),
                    login: planned.login.into(),
                    tool: self.policy.tool.into(),
                    write_rows: planned.target.limits.write_rows,
                    summary,
                    cursor,
                    transaction: settled.transaction.clone(),
                    undoable: recording == Recording::Recorded,
                };
                id.part(part).store(journal, &header, captured).await?;
                stored = Some(id.part(part));
                self.audit.note_undo_id(header.undoable.then_some(header.id));
            }
            if let Some((part, claim)) = undoes {
                part.claim(journal, claim, settled.transaction.as_ref()).await?;
                claimed = undoes;
            }
            self.audit.log_committing().await
        };
        let outcome = match prepared.await {
            Ok(()) => settled.commit().await,
            Err(error) => Err(settled.refuse(error).await),
        };
        // Where the outcome is unknown nothing is noted, so whoever reads the record asks Postgres again.
        let has_committed = match &outcome {
            Err(error) if !error.is_unapplied => return outcome,
            outcome => outcome.is_ok(),
        };
        if let Some(part) = stored {
            part.note_end(journal, has_committed).await;
        }
        if let Some((part, claim)) = claimed {
            part.note_end_of_undo(journal, claim, has_committed).await;
        }
        outcome
    }
}
