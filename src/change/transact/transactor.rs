//! Leads a write through its checks to its commit or its rollback.

use std::sync::Arc;

use super::audit_trail::AuditTrail;
use super::outcome::Outcome;
use super::pages;
use super::plan::{Filing, Policy, RunMode, expect_rows};
use super::recording::Recording;
use super::stages::{CheckedWrite, OpenWrite, PlannedWrite};
use crate::base::calendar;
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::base::text::shortened;
use crate::change::approval::Approved;
use crate::change::journal::Journal;
use crate::change::journal::format::Header;
use crate::change::journal::records::{PROCESS, Part, WriteId};
use crate::change::show::readable::Readable;
use crate::config::Undo;
use crate::db::{
    CapturedTable, NO_WITNESS, Options, Returned, ScratchOwner, Settled, Sql, Target, Write,
};
use crate::schema::DatabaseContext;

/// A record keeps so many characters of the caller's SQL, for `list_writes`.
const LONGEST_STATEMENT: usize = 200;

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
            earlier: None,
        }
    }

    /// Takes a call's only transaction from its start to its end.
    pub async fn run(&mut self, planned: &PlannedWrite<'_>) -> Result<Outcome> {
        let checked = self.check(planned).await?;
        let Write { input, load, .. } = &planned.write;
        let with_input =
            |digest: Approved| input.map_or(digest, |it| digest.and(&it.to_be_bytes()));
        let mut checked = self.if_approved(checked, with_input).await?;
        let (id, mut pages) = (WriteId::fresh(), Vec::new());
        let statement = load.as_ref().map(|it| it.label.clone());
        let filing = Filing { statement, ..Filing::whole(&id, &checked.open.settled.effect) };
        let finished = match self.store_pages(&mut checked, &filing, &mut pages).await {
            Ok(()) => self.finish(checked, filing).await,
            Err(error) => Err(checked.open.settled.refuse(error).await),
        };
        // Where the outcome is unknown nothing is noted, as for the first part.
        if finished.as_ref().err().is_none_or(|error| error.is_unapplied) {
            let is_recorded = finished.as_ref().is_ok_and(|it| it.recording.promise().is_some());
            for part in pages {
                part.note_end(&self.journal, is_recorded).await;
            }
        }
        let mut outcome = finished?;
        outcome.approved = (self.mode == RunMode::Proposal).then(|| with_input(outcome.digest()));
        Ok(outcome)
    }

    /// Records the rows of a large import that its capture has left. A change of structure has a record of its own.
    async fn store_pages(
        &self,
        checked: &mut CheckedWrite<'_>,
        filing: &Filing<'_>,
        stored: &mut Vec<Part>,
    ) -> Result<()> {
        let CheckedWrite { open: OpenWrite { settled, planned, .. }, recording, .. } = checked;
        if !settled.has_more_pages() {
            return Ok(());
        }
        settled.effect.remarks.extend(self.shows_rows().then(|| pages::ONLY_A_PAGE.into()));
        if self.mode.commits() && recording.promise().is_some_and(|it| it.structure.is_empty()) {
            let header = self.header(settled, planned, recording, filing);
            Box::pin(pages::store_rest(&self.journal, checked, (filing.id, header), stored))
                .await?;
            self.allow(&checked.recording, &mut checked.open.settled, false)?;
        }
        Ok(())
    }

    /// Runs the write, captures its rows, and decides whether it can be undone.
    pub async fn check<'w>(&self, planned: &'w PlannedWrite<'w>) -> Result<CheckedWrite<'w>> {
        let lacks_witness =
            |it: &CapturedTable| it.changes.as_ref().is_err_and(|it| it.why == NO_WITNESS);
        let wants_record = Recording::beforehand(&self.policy, planned.earlier.as_ref()).is_none();
        let (mut open, mut captured) = self.open(planned).await?.capture(false).await?;
        if wants_record && planned.target.may_capture_alone() && captured.iter().any(lacks_witness)
        {
            // The write keeps its reservation, so that no other takes its place among those that wait.
            let OpenWrite { settled, reservation, .. } = open;
            settled.end().await;
            let _alone =
                planned.target.turn_to_capture_alone().await.map_err(ToolError::unapplied)?;
            let settled = planned.target.write(&planned.write, self.options(planned, true)).await?;
            (open, captured) = OpenWrite { settled, planned, reservation }.capture(true).await?;
        }
        self.decide(open, captured).await
    }

    /// Runs the write, and leaves its transaction open.
    pub async fn open<'w>(&self, planned: &'w PlannedWrite<'w>) -> Result<OpenWrite<'w>> {
        let PlannedWrite { write, target, .. } = planned;
        let captures = Recording::beforehand(&self.policy, planned.earlier.as_ref()).is_none()
            || planned.is_undo
            || planned.is_shown && (self.shows_rows() || self.policy.needs_approval);
        let reservation = match captures {
            true => Some(target.room_to_capture().await.map_err(ToolError::unapplied)?),
            false => None,
        };
        let settled = target.write(write, self.options(planned, captures)).await?;
        Ok(OpenWrite { settled, planned, reservation })
    }

    fn options(&self, planned: &PlannedWrite, captures: bool) -> Options {
        let permit = self.journal.db.permit;
        Options {
            owner: (!self.policy.is_gateway).then(|| ScratchOwner {
                caller: permit.principal().clone(),
                database: permit.database().into(),
            }),
            captures,
            records: !planned.is_undo
                && Recording::beforehand(&self.policy, planned.earlier.as_ref()).is_none(),
            reads_committed: planned.is_undo || planned.batch_settings.is_some(),
            settings: planned.batch_settings.unwrap_or_default(),
        }
    }

    /// Decides whether a write that has changed the `captured` rows can be undone, and whether it may commit.
    pub async fn decide<'w>(
        &self,
        mut open: OpenWrite<'w>,
        mut captured: Vec<CapturedTable>,
    ) -> Result<CheckedWrite<'w>> {
        let (Self { policy, journal, .. }, planned, settled) =
            (self, open.planned, &mut open.settled);
        let decided = async {
            expect_rows(planned.expected_rows, settled.effect.rows_affected)?;
            let earlier = planned.earlier.as_ref();
            let recording = match Recording::beforehand(policy, earlier) {
                Some(recording) => recording,
                None => {
                    Box::pin(Recording::decide(policy, journal, settled, &mut captured, earlier))
                        .await?
                }
            };
            self.allow(&recording, settled, planned.is_undo)?;
            Ok(recording)
        };
        match decided.await {
            Ok(recording) => Ok(CheckedWrite { open, captured: captured.into(), recording }),
            Err(error) => Err(open.settled.refuse(error).await),
        }
    }

    /// Refuses a write that could not be undone, where the operator or its caller counts on that.
    fn allow(&self, recording: &Recording, settled: &mut Settled, is_undo: bool) -> Result<()> {
        if !is_undo {
            recording.enforce(&self.policy, settled)?;
        }
        if let Some(why) = recording.lacks_consent(&self.policy, &self.journal, settled) {
            // A dry run loses nothing, and its diff is what a person needs in order to decide.
            if self.mode != RunMode::DryRun {
                return Err(without_consent(why, settled));
            }
            settled.effect.remarks.push("To commit, this call needs no_undo: true.".into());
        }
        Ok(())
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
        let digest = || extend(Approved::of(&checked.open.settled.effect, &checked.captured));
        match self.check_approval(digest) {
            Ok(()) => Ok(checked),
            Err(error) => Err(checked.open.settled.refuse(error).await),
        }
    }

    /// Commits the write or, in a dry run, rolls it back.
    pub async fn finish(
        &mut self,
        checked: CheckedWrite<'_>,
        mut filing: Filing<'_>,
    ) -> Result<Outcome> {
        let CheckedWrite { open: OpenWrite { settled, planned, reservation }, captured, recording } =
            checked;
        let (mut effect, mode) = (settled.effect.clone(), self.mode);
        self.audit.note_effect(&effect);
        // A batch's record also says how far its job is, which matters to a caller without `undo` too.
        let is_filed =
            !matches!(recording, Recording::NotNeeded) || planned.batch_settings.is_some();
        filing.summary = filing.summary.filter(|_| mode.commits() && is_filed);
        let id = filing.summary.is_some().then(|| filing.id.id.clone());

        let undid = Vec::from_iter(filing.undoes.iter().map(|(.., header)| header.id.clone()));
        let shown = if planned.is_shown && self.shows_rows() { &captured[..] } else { &[] };
        // An undo runs on the login of the write that it takes back, which may read more than the caller.
        let db = self.journal.db;
        let db =
            DatabaseContext { target: Target { pool: planned.target.pool, ..db.target }, ..db };
        let has_changed_structure = settled.has_changed_structure();
        let ending = Box::pin(async {
            drop(reservation);
            match mode.commits() {
                true => self.commit(settled, planned, (&captured, &recording), filing).await,
                // The application's statements may hold what another tenant has written.
                false if effect.affected.is_empty() || planned.target.has_context() => {
                    Ok(settled.end().await)
                }
                false => {
                    let tools = (self.policy.catalog_sql)();
                    Ok(settled.end_with_breaks(&mut effect, tools, &planned.write.statements).await)
                }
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
                let copy = planned.write.load.as_ref().map(|it| &it.copy);
                planned.write.statements.iter().chain(copy).cloned().collect()
            } else {
                Vec::new()
            },
            approved: None,
            undid,
            script: Vec::new(),
            differences: None,
            skipped: None,
            next_cursor: None,
        })
    }

    fn header(
        &self,
        settled: &Settled,
        planned: &PlannedWrite,
        recording: &Recording,
        filing: &Filing,
    ) -> Header {
        let (db, promise) = (&self.journal.db, recording.promise());
        let undone = filing.undoes.iter().map(|(.., header)| header);
        let statement = filing.statement.clone().or_else(|| free_sql(&planned.write));
        Header {
            id: filing.id.id.clone(),
            time: calendar::now(),
            caller: db.permit.principal().caller().into(),
            process: Some(PROCESS.clone()),
            database: db.permit.database().into(),
            database_id: settled.database_id(),
            endpoints: Some(db.database.endpoints()),
            login: planned.login.into(),
            tool: self.policy.tool.into(),
            write_rows: planned.target.limits.write_rows,
            summary: filing.summary.clone().unwrap_or_default(),
            cursor: filing.cursor.clone(),
            transaction: settled.transaction.clone(),
            statement: statement.map(|it| shortened(&it, LONGEST_STATEMENT)),
            undoable: promise.is_some(),
            rehearsed_rows: promise.map(|it| it.rehearsed_rows),
            only_updates: promise.is_some_and(|it| it.only_updates),
            undid: undone.clone().map(|it| it.id.clone()).collect(),
            undid_tools: undone.flat_map(|it| it.tools()).cloned().collect(),
        }
    }

    /// Stores the record, claims those that an undo takes back, logs, and only then commits.
    async fn commit(
        &mut self,
        settled: Settled<'_>,
        planned: &PlannedWrite<'_>,
        (captured, recording): (&Arc<[CapturedTable]>, &Recording),
        filing: Filing<'_>,
    ) -> Result<Returned> {
        let header =
            filing.summary.is_some().then(|| self.header(&settled, planned, recording, &filing));
        let (Filing { id, part, undoes, .. }, journal) = (filing, &self.journal);
        let (mut stored, mut claimed) = (None, 0);
        let prepared = async {
            if let Some(header) = header {
                let promise = recording.promise();
                let rows = promise.map(|it| {
                    (
                        if it.structure.is_empty() { captured.clone() } else { Arc::default() },
                        it.roles.clone(),
                        it.structure.clone(),
                    )
                });
                id.part(part).store(journal, header, rows.unwrap_or_default()).await?;
                stored = Some(id.part(part));
                self.audit.note_undo_id(promise.map(|_| id.id.clone()));
            }
            for &(part, claim, _) in &undoes {
                part.claim(journal, claim, settled.transaction.as_ref()).await?;
                claimed += 1;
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
        for &(part, claim, _) in &undoes[..claimed] {
            part.note_end_of_undo(journal, claim, has_committed).await;
        }
        outcome
    }
}

/// The start of the SQL that the caller has written, if it has.
fn free_sql(write: &Write) -> Option<String> {
    let own = write.statements.iter().filter(|sql| sql.is_free()).take(LONGEST_STATEMENT);
    let starts =
        Vec::from_iter(own.map(Sql::as_str).map(|it| shortened(it.trim(), LONGEST_STATEMENT)));
    (!starts.is_empty()).then(|| starts.join("; "))
}

fn without_consent(why: &str, settled: &Settled) -> ToolError {
    let does = if settled.has_changed_structure() {
        "changes structure"
    } else {
        "overwrites or deletes data"
    };
    let message = format!(
        "this write {does} and could not be undone: {why}. If the user accepts that, \
         repeat it with no_undo: true."
    );
    ToolError::refused(Refusal::Irreversible, message)
}
