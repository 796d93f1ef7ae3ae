//! Writes: screen, run, settle, judge, and only then commit, in a round trip of its own.

mod attempt;
mod brake;
mod census;
mod counters;
mod effect;
mod losses;
mod scratch;
mod screen;
mod sequences;
mod settle;
mod structure;
mod verdict;

use std::time::Duration;

use adaptive_pg_wire::SqlState;
use tokio::time::sleep;

pub use effect::{Change, Destroyed, Effect, Replaced};
pub use scratch::ScratchOwner;

use self::attempt::{Allowed, Attempt, Outcome};
use self::scratch::Scratch;
use self::sequences::Sequences;
use crate::base::error::{Result, ToolError};
use crate::db::pipeline::{describe, send};
use crate::db::session::deadline::GRACE;
use crate::db::session::exchange::{Exchange, Overflow};
use crate::db::session::fault::{Fault, failed};
use crate::db::{Rows, Sql, Target};

/// The least that a `COMMIT` gets to answer, however little of the timeout is left.
const COMMIT_PATIENCE: Duration = Duration::from_secs(2);
/// What it gets once the call is cancelled. A server that is stopping still has to tell its caller.
const LAST_CHANCE: Duration = Duration::from_millis(1500);

/// What a write may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Rows,
    Structure,
    /// Rows, by a plain `INSERT`, `UPDATE` or `DELETE` that a table tool generated.
    Table {
        has_returning: bool,
    },
}

pub struct Write {
    pub statements: Vec<Sql>,
    pub intent: Intent,
    /// A query of our own that travels with the first statement. A row is a reason to refuse.
    pub objection: Option<Sql>,
}

/// How far an attempt has come. It outlasts an attempt that is cut short.
#[derive(Default)]
struct Progress {
    /// The index of the statement that an error would be about.
    statement: Option<usize>,
    sequences: Sequences,
}

/// A write whose every effect has happened, been counted and been allowed. Only this commits.
pub struct Settled<'a> {
    exchange: Exchange<'a>,
    pub effect: Effect,
    rows: Rows,
    sequences: Sequences,
    /// The tables that the write has made and filled, and whose they become by a commit.
    scratch: Option<(ScratchOwner, Vec<Scratch>)>,
}

impl<'a> Target<'a> {
    /// Runs a write, whose transaction is left open only if it may commit. `owner` is whose scratch
    /// tables it may drop.
    pub async fn write(&self, write: &Write, owner: Option<ScratchOwner>) -> Result<Settled<'a>> {
        let verbatim = write.statements.iter().any(Sql::is_verbatim);
        let mut attempt = Attempt { write, owner: owner.as_ref(), brakes: true, expected: None };
        let mut tries = 1..sequences::TRIES;
        loop {
            let mut progress = Progress::default();
            // Rows are counted after their table is locked. A stricter isolation would show them
            // as they were before that, and miss those that arrived while we waited.
            let begin = match attempt.expected {
                Some(_) => "BEGIN ISOLATION LEVEL READ COMMITTED",
                None => "BEGIN",
            };
            let mut exchange = match Exchange::open(*self, verbatim, begin).await {
                Ok(exchange) => exchange,
                Err(fault) => return Err(self.refusal(write, fault, &progress).await),
            };
            match self.deadline.guard(GRACE, attempt.run(&mut exchange, &mut progress)).await {
                Ok(Outcome::Allowed(allowed)) => {
                    let Allowed { effect, rows, scratch } = *allowed;
                    let (sequences, scratch) = (progress.sequences, owner.zip(Some(scratch)));
                    return Ok(Settled { exchange, effect, rows, sequences, scratch });
                }
                Ok(Outcome::Damages(damage)) => {
                    if let Err(fault) = exchange.end(Ok(())).await {
                        return Err(self.refusal(write, fault, &progress).await);
                    }
                    progress.sequences.restore(self).await;
                    attempt.expected = Some(damage);
                }
                Err(fault) if exchange.was_stale(&fault) && fault.was_unread() => {}
                Err(fault) if progress.sequences.is_outdated && tries.next().is_some() => {
                    exchange.fail(fault).await;
                }
                Err(fault) if !verbatim && attempt.brakes && brake::does_not_fit(&fault) => {
                    exchange.fail(fault).await;
                    attempt.brakes = false;
                }
                Err(fault) => {
                    let fault = exchange.fail(fault).await;
                    return Err(self.refusal(write, fault, &progress).await);
                }
            }
        }
    }

    /// The error for a write that has been rolled back.
    async fn refusal(&self, write: &Write, fault: Fault, progress: &Progress) -> ToolError {
        let statements = &write.statements;
        let fault = brake::explained(fault, self.limits.write_rows).of_statement(&statements[0]);
        let mut error = match (fault, progress.statement) {
            // Here it is the login or a standby that is read-only, not a rule of ours.
            (Fault::Server(error), _) if error.code == SqlState::READ_ONLY_SQL_TRANSACTION => {
                failed(&error)
            }
            (fault, Some(index)) => fault.within(&statements[index]).explain(self),
            (fault, None) => fault.explain(self),
        };
        if let (Some(index), 2..) = (progress.statement, statements.len()) {
            error.message = format!("statement {}: {}", index + 1, error.message);
        }
        match progress.sequences.restore(self).await {
            Some(doubt) => error.and(&doubt).unapplied(),
            None => error.unapplied(),
        }
    }
}

impl Settled<'_> {
    /// Rolls back. Returns the rows that the write returned.
    pub async fn end(mut self) -> Rows {
        let target = self.exchange.target;
        let _ = self.exchange.end(Ok(())).await;
        let doubt = self.sequences.restore(&target).await;
        self.rows.remarks.extend(doubt.filter(|doubt| !self.effect.remarks.contains(doubt)));
        self.rows
    }

    pub async fn refuse(self, error: ToolError) -> ToolError {
        let doubts = self.end().await.remarks;
        doubts.iter().fold(error, |error, doubt| error.and(doubt)).unapplied()
    }

    /// Once `COMMIT` is sent, no cancel stops it and it is never sent again.
    pub async fn commit(mut self) -> Result<Rows> {
        let target = self.exchange.target;
        if let Err(fault) = target.deadline.check() {
            return Err(self.refuse(fault.explain(&target)).await);
        }
        let exchange = &mut self.exchange;
        // The statement may have set one for the session, which would cut the reset short.
        send(exchange.outbox(), "RESET statement_timeout");
        // From Postgres 16 on, this fails any write still left for the commit itself.
        send(exchange.outbox(), "SET TRANSACTION READ ONLY");
        describe(exchange.outbox(), "COMMIT", &[], 0).expect("COMMIT can be sent");
        exchange.sync();
        exchange.queue_reset();
        exchange.sync();
        let patience = (target.deadline.left() + GRACE).max(COMMIT_PATIENCE);
        let mut no_rows = Rows::new(0, 0);
        let reply = tokio::select! {
            reply = exchange.reply(&mut no_rows, Overflow::Drain) => reply,
            () = sleep(patience) => Err(Fault::Silent),
            () = target.deadline.cancelled_for(LAST_CHANCE) => Err(Fault::Cancelled),
        };
        match reply {
            Ok(Some(tag)) if tag == "COMMIT" => {
                let _ = self.exchange.end(Ok(())).await;
                if let Some((owner, made)) = self.scratch {
                    owner.remember(made);
                }
                Ok(self.rows)
            }
            Ok(_) => Err(self.refuse(ToolError::internal("COMMIT rolled back")).await),
            // Class 08 is how a pooler says that it lost the server.
            Err(Fault::Server(error)) if !error.code.is_connection_exception() => {
                Err(self.refuse(Fault::Server(error).explain(&target)).await)
            }
            Err(fault) => Err(ToolError::connection(format!(
                "outcome unknown: COMMIT got no answer ({}). Read the data to see what happened \
                 before you try again.",
                fault.explain(&target).message.trim_end_matches('.')
            ))),
        }
    }
}
