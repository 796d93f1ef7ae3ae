//! The last step of a write: its commit, or its rollback. The only `COMMIT` of a write is here.

use std::time::Duration;

use tokio::time::sleep;

use super::commit_status::{CommitStatus, TransactionId};
use super::effect::Effect;
use super::load::ADVANCE;
use super::progress::{Footprint, Progress};
use crate::base::error::{Result, ToolError};
use crate::db::capture::changes::CapturedTable;
use crate::db::capture::facts::{Facts, REACHES_OUTSIDE, WriterState};
use crate::db::capture::loaded::{Found, LoadedRows, Page};
use crate::db::capture::{Changed, capture};
use crate::db::deadline::GRACE;
use crate::db::definitions::object::PG_CLASS;
use crate::db::fault::Fault;
use crate::db::pipeline::{send, send_with};
use crate::db::report::Returned;
use crate::db::rows::reader::Rows;
use crate::db::session::ending;
use crate::db::session::exchange::{Exchange, Overflow};
use crate::db::session::reply;
use crate::db::sql::Sql;
use crate::db::write::guard::sequences::Sequences;
use crate::db::write::structure::breaks::Suspects;
use crate::db::write::structure::record::StructureRecord;
use crate::db::write::structure::recorder;
use crate::db::write::structure::scratch::{Scratch, ScratchOwner};
use crate::db::write::structure::watchdog::BlockingWatchdog;

/// The least time that a `COMMIT` gets to answer, however little of the timeout is left.
const SHORTEST_COMMIT_WAIT: Duration = Duration::from_secs(2);
/// How long a `COMMIT` gets to answer once the call is cancelled. A server that is stopping still has to
/// tell its caller.
const COMMIT_WAIT_AFTER_CANCEL: Duration = Duration::from_millis(1500);

/// A write whose every effect has happened, been counted and been allowed. Only this commits.
pub struct Settled<'a> {
    pub(super) exchange: Exchange<'a>,
    pub effect: Effect,
    pub(super) returned: Returned,
    pub(super) sequences: Sequences,
    pub(super) footprint: Footprint,
    pub(super) progress: Progress,
    pub(super) facts: Facts,
    pub(super) watchdog: Option<BlockingWatchdog>,
    /// The transaction's id, unless the login may not ask for it.
    pub transaction: Option<TransactionId>,
    /// The tables that the write has made and filled, and whose they become by a commit.
    pub(super) scratch: Option<(ScratchOwner, Vec<Scratch>)>,
}

impl Settled<'_> {
    /// Whether the write has changed structure, by DDL or by a trigger of a table tool's statement.
    pub fn has_changed_structure(&self) -> bool {
        self.footprint.has_changed_structure
    }

    pub fn has_edited_large_object(&self) -> bool {
        self.footprint.has_edited_large_object
    }

    /// Whether pages that a large object had before are changed or gone.
    pub fn has_overwritten_large_object(&self) -> bool {
        self.footprint.has_overwritten_large_object
    }

    /// Whether it was one `INSERT`, `UPDATE`, `DELETE` or `MERGE`, which has changed rows of its target.
    pub fn is_plain(&self) -> bool {
        self.footprint.is_plain
    }

    pub fn only_updates(&self) -> bool {
        self.footprint.only_updates
    }

    /// `SYSTEM_IDENTIFIER:DATABASE_OID`, if the write's rows are to be captured and the login may ask for
    /// it.
    pub fn database_id(&self) -> Option<String> {
        self.progress.database_id.clone()
    }

    pub fn state(&self) -> &WriterState {
        &self.progress.state
    }

    /// This is known after the capture.
    pub fn has_met_triggers(&self) -> bool {
        self.facts.write.has_triggers
    }

    /// Whether a trigger could act where no rollback reaches. A login that may not ask has to assume so.
    pub async fn may_reach_outside(&mut self) -> Result<bool> {
        let target = self.exchange.target;
        let reply = reply::optional_rows::<(bool,)>(&mut self.exchange, REACHES_OUTSIDE, &[]);
        let answer = target.deadline.guard(GRACE, reply.read(&mut self.exchange)).await;
        Ok(answer.map_err(|fault| target.explain(fault))?.is_none_or(|rows| rows != [(false,)]))
    }

    /// Whether a statement is known to have changed the role or a setting, after the capture.
    pub fn has_changed_session(&self) -> bool {
        let (first_role, last_role) = (&self.facts.write.role, self.state().roles.first());
        self.footprint.seems_to_set || !first_role.is_empty() && last_role != Some(first_role)
    }

    /// Whether the last capture has given only a page of an import's rows, and the next would give another.
    pub fn has_more_pages(&self) -> bool {
        self.progress.loaded.as_ref().is_some_and(LoadedRows::has_more)
    }

    /// Looks up the rows that the write has changed. If that fails, the write has to be refused.
    /// `is_patient` makes it wait longer for a second connection, where those are scarce.
    pub async fn capture(&mut self, is_patient: bool) -> Result<Vec<CapturedTable>> {
        let Self { exchange, footprint, progress, facts, .. } = self;
        if footprint.tables.is_empty() {
            return Ok(Vec::new());
        }
        // The witness reads under the role and settings with which the call began, so the writer has to too.
        // Otherwise a row that a policy hides from only one of them would look deleted or inserted.
        if footprint.is_verbatim || progress.state.may_have_caught {
            exchange.queue_first_settings();
            progress.own_xids.iter().for_each(|it| it.note(exchange));
        }
        let (target, xid) =
            (exchange.target, self.transaction.as_ref().map_or(0, TransactionId::short_id));
        let mut page = None;
        if let Some(load) = &footprint.load {
            let finding = Box::pin(async {
                let loaded = match &mut progress.loaded {
                    Some(loaded) => loaded,
                    none => none.insert(
                        LoadedRows::new(
                            exchange,
                            &footprint.tables,
                            (&load.table, self.effect.rows_affected),
                            facts,
                        )
                        .await?,
                    ),
                };
                loaded.next(exchange, facts, xid).await
            });
            match target
                .deadline
                .guard(GRACE, finding)
                .await
                .map_err(|fault| target.explain(fault))?
            {
                Found::Page(Page { tables, located }) => {
                    (page, progress.located) = (Some(tables), located)
                }
                Found::All(located) => progress.located = located,
                Found::Unseen(tables) => return Ok(tables),
            }
        }
        let changed = Changed {
            tables: page.as_ref().unwrap_or(&footprint.tables),
            located: &std::mem::take(&mut progress.located),
            state: &progress.state,
            xid,
            is_plain: footprint.is_plain,
            targets: footprint.targets.as_deref(),
            has_changed_structure: footprint.has_changed_structure,
            is_patient,
            known: None,
            hits: &Default::default(),
        };
        let capturing = Box::pin(capture(exchange, &changed, facts));
        let supervised = BlockingWatchdog::supervise(self.watchdog, target, capturing);
        target.deadline.guard(GRACE, supervised).await.map_err(|fault| target.explain(fault))
    }

    /// After the capture. `None` unless the caller has asked for a change of structure, or an undo has made one. Those
    /// go in stages, each with its record. The inner error is why the change cannot be undone.
    pub async fn record_structure(
        &mut self,
        captured: &[CapturedTable],
    ) -> Result<Option<Result<Vec<StructureRecord>, String>>> {
        let Some(observed) = self.footprint.observed.take() else {
            return Ok(self.progress.stages.take());
        };
        let written =
            self.footprint.tables.iter().filter(|it| it.kind == "table").map(|it| it.oid).collect();
        let target = self.exchange.target;
        let recording = Box::pin(recorder::record(
            &mut self.exchange,
            observed,
            &written,
            captured,
            &self.effect,
            &self.progress.state.time_zone,
        ));
        let supervised = BlockingWatchdog::supervise(self.watchdog, target, recording);
        let record = target
            .deadline
            .guard(GRACE, supervised)
            .await
            .map_err(|fault| target.explain(fault))?;
        Ok(Some(record.map(|mut record| {
            // A `setval` leaves no trace in the catalogs.
            for (oid, name, last) in self.sequences.last_values() {
                if record.positions.iter().all(|it| it.0 != name) {
                    record.positions.push((name.into(), Some(last)));
                    record.neighbours.insert((PG_CLASS, oid));
                }
            }
            Vec::from_iter((!record.is_empty()).then_some(record))
        })))
    }

    /// Rolls back, and tells the `effect` which statements the change of structure would have broken. `tools` are the
    /// names and the SQL of the catalog's tools.
    pub async fn end_with_breaks(
        mut self,
        effect: &mut Effect,
        tools: Vec<(String, String)>,
        statements: &[Sql],
    ) -> Returned {
        let target = self.exchange.target;
        let script = Vec::from_iter(statements.iter().map(Sql::as_str)).join("\n");
        let finding = Box::pin(Suspects::find(&mut self.exchange, &effect.affected, tools, script));
        let suspects = target
            .deadline
            .guard(GRACE, BlockingWatchdog::supervise(self.watchdog, target, finding))
            .await;
        let returned = self.end().await;
        let confirmed = async {
            let mut suspects = suspects?;
            effect.remarks.extend(suspects.remark.take());
            suspects.confirm(target).await
        };
        match target.deadline.guard(GRACE, confirmed).await {
            Ok(breaks) => effect.breaks = Some(breaks),
            Err(fault) => effect
                .remarks
                .push(format!("What would break is unknown: {}", target.explain(fault).message)),
        }
        returned
    }

    /// Rolls back. Returns the rows that the write returned.
    pub async fn end(mut self) -> Returned {
        let target = self.exchange.target;
        // After DDL, whoever is told of the rollback must not meet its locks any more.
        let _ = match self.footprint.is_plain && !self.footprint.has_changed_structure {
            true => ending::end_after_answer(self.exchange, ()).await,
            false => ending::end(self.exchange, Ok(())).await,
        };
        let doubt = self.sequences.restore(&target).await;
        self.returned
            .report
            .remarks
            .extend(doubt.filter(|doubt| !self.effect.remarks.contains(doubt)));
        self.returned
    }

    pub async fn refuse(self, error: ToolError) -> ToolError {
        let doubts = self.end().await.report.remarks;
        doubts.iter().fold(error, |error, doubt| error.and(doubt)).unapplied()
    }

    /// Once `COMMIT` is sent, no cancel stops it and it is never sent again.
    pub async fn commit(mut self) -> Result<Returned> {
        let target = self.exchange.target;
        if let Err(fault) = target.deadline.check() {
            return Err(self.refuse(target.explain(fault)).await);
        }
        let exchange = &mut self.exchange;
        // The statement may have set a `statement_timeout` for the session, which would cut the reset
        // short.
        send(exchange.outbox(), "RESET statement_timeout");
        for (sequence, key) in self.footprint.load.iter().flat_map(|it| &it.sequences) {
            send_with(
                exchange.outbox(),
                ADVANCE,
                &[Some(&sequence.to_string()), Some(&key.to_string())],
            );
        }
        // From Postgres 16 on, this fails any write still left for the commit itself.
        send(exchange.outbox(), "SET TRANSACTION READ ONLY");
        let commit = reply::statement(exchange.outbox(), &Sql::new("COMMIT"), &Vec::new(), 0)
            .expect("COMMIT can be sent");
        exchange.sync();
        exchange.queue_reset();
        exchange.sync();
        let patience = (target.deadline.left() + GRACE).max(SHORTEST_COMMIT_WAIT);
        let mut no_rows = Rows::new(0, 0);
        let reply = tokio::select! {
            reply = commit.read(exchange, &mut no_rows, Overflow::Drain) => reply,
            () = sleep(patience) => Err(Fault::Silent),
            () = target.deadline.cancelled_for(COMMIT_WAIT_AFTER_CANCEL) => Err(Fault::Cancelled),
        };
        match reply {
            Ok(Some(tag)) if tag == "COMMIT" => {
                self.transaction.inspect(|it| it.note_commit(target));
                let _ = ending::end(self.exchange, Ok(())).await;
                if let Some((owner, made)) = self.scratch {
                    owner.remember(made);
                }
                Ok(self.returned)
            }
            Ok(_) => Err(self.refuse(ToolError::internal("COMMIT rolled back")).await),
            // Class 08 is how a pooler says that it lost the server.
            Err(Fault::Server(error)) if !error.code.is_connection_exception() => {
                Err(self.refuse(target.explain(Fault::Server(error))).await)
            }
            Err(fault) => Box::pin(self.after_lost_commit(fault)).await,
        }
    }

    /// A server that is stopping has no time to ask.
    async fn after_lost_commit(self, fault: Fault) -> Result<Returned> {
        let Self { exchange, returned, sequences, transaction, scratch, .. } = self;
        let target = exchange.target;
        drop(exchange);
        let commit_status =
            match transaction.as_ref().filter(|_| !matches!(fault, Fault::Cancelled)) {
                Some(transaction) => transaction.commit_status(target).await,
                None => CommitStatus::Unknown,
            };
        let error = target.explain(fault);
        let lost = format!("COMMIT got no answer ({})", error.message.trim_end_matches('.'));
        match commit_status {
            CommitStatus::Committed => {
                transaction.inspect(|it| it.note_commit(target));
                if let Some((owner, made)) = scratch {
                    owner.remember(made);
                }
                Ok(returned)
            }
            CommitStatus::Aborted => {
                let error =
                    ToolError::connection(format!("{lost}, and Postgres has rolled it back."));
                let doubt = sequences.restore(&target).await;
                Err(doubt.iter().fold(error, |error, doubt| error.and(doubt)).unapplied())
            }
            CommitStatus::Unconfirmed | CommitStatus::Forgotten | CommitStatus::Unknown => {
                Err(ToolError::connection(format!(
                    "outcome unknown: {lost}. Read the data to see what happened before you try again."
                )))
            }
        }
    }
}
