//! How every exchange ends: with a reset session, a cancelled statement or a terminated backend.

use std::convert::Infallible;
use std::time::Duration;

use adaptive_pg_wire::{Canceller, Message};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::deadline::GRACE;
use super::exchange::{Exchange, Reset, not_utf8};
use super::fault::Fault;
use super::pipeline::{ask, send};

/// How long a statement that was cut at a cap gets to end by itself, which is cheaper than a cancel.
const MOMENT: Duration = Duration::from_millis(10);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const TERMINATE_TIMEOUT: Duration = Duration::from_millis(1500);

/// The start time is there because behind a pooler the pid may by now serve someone else.
const TERMINATE: &str = "SELECT 1 FROM (
      SELECT state, pg_catalog.pg_terminate_backend(pid, 1000) FROM pg_catalog.pg_stat_activity
      WHERE pid = $1 AND xact_start = $2
    ) ended WHERE state = 'active'";

impl Exchange<'_> {
    /// Rolls back whatever is open, stops whatever still runs, and gives up the backend.
    /// `outcome` comes back, unless the ending shows a better explanation.
    pub async fn end<T>(mut self, outcome: Result<T, Fault>) -> Result<T, Fault> {
        if self.reset == Reset::NotQueued {
            // An error among the statements queued so far must not skip the cleanup.
            self.sync();
            send(self.outbox(), "ROLLBACK");
            self.queue_reset();
            self.sync();
        }
        let patience = match outcome {
            Err(Fault::Broken(_) | Fault::Terminated(_)) => return outcome,
            Err(Fault::Cancelled | Fault::TimedOut) => MOMENT,
            _ if self.is_running => MOMENT,
            _ => self.target.deadline.left().min(4 * GRACE) + GRACE,
        };
        let drained = timeout(patience, self.drain()).await;
        // Postgres reports a changed setting after the rows.
        let left_utf8 = self.connection().left_utf8();
        let outcome = outcome.and_then(|value| if left_utf8 { Err(not_utf8()) } else { Ok(value) });
        match drained {
            Ok(Ok(())) if self.reset == Reset::Done && !left_utf8 => self.lease.release(),
            Ok(_) => {}
            Err(_) => {
                let pool = self.target.pool;
                let answered = Box::pin(self.abandon()).await;
                if !answered && matches!(outcome, Err(Fault::TimedOut)) {
                    // After a failover the others are dead too, and would each fail a call.
                    pool.close_unused();
                    return Err(Fault::Silent);
                }
            }
        }
        outcome
    }

    /// [`Exchange::end`], after a fault.
    pub async fn fail(self, fault: Fault) -> Fault {
        let Err(fault) = self.end::<Infallible>(Err(fault)).await;
        fault
    }

    /// Cancels the statement, and terminates the backend if that does not end it. The connection
    /// is not used again, since a late cancel could hit its next statement. Returns whether
    /// Postgres showed any sign of life.
    async fn abandon(mut self) -> bool {
        let (wanted, unwanted) = oneshot::channel();
        let cancels = tokio::spawn(keep_cancelling(self.connection().canceller(), unwanted));
        let drained = timeout(GRACE, self.drain()).await;
        drop(wanted);
        if let Ok(Ok(())) = drained {
            // The exit waits for the lease, and so for the last cancel.
            tokio::spawn(async move {
                let _ = timeout(GRACE, cancels).await;
                self.lease.retire();
            });
            return true;
        }
        timeout(TERMINATE_TIMEOUT, self.terminate()).await.unwrap_or(false)
    }

    /// Returns whether the statement was still running, as far as can be told.
    async fn terminate(&mut self) -> bool {
        let Some((pid, started)) = self.backend.take() else { return false };
        let route = self.connection().route().clone();
        let mut other = match self.target.pool.login.connect(Some(&route)).await {
            Ok(other) => other,
            Err(error) => return error.is_too_many_connections(),
        };
        // A role that the login starts in could neither see nor signal the login's backends.
        send(other.outbox(), "BEGIN");
        send(other.outbox(), "SET LOCAL ROLE NONE");
        ask(other.outbox(), TERMINATE, &[Some(&pid.to_string()), Some(&started)]);
        send(other.outbox(), "ROLLBACK");
        other.outbox().sync();
        let mut was_running = false;
        while let Ok(message) = other.message().await
            && message != Message::ReadyForQuery
        {
            was_running |= matches!(message, Message::DataRow { .. });
        }
        other.close().await;
        was_running
    }

    /// Like [`Exchange::catch_up`], past errors that no longer matter.
    async fn drain(&mut self) -> Result<(), Fault> {
        loop {
            match self.catch_up().await {
                Err(Fault::Server(_)) => {}
                result => return result,
            }
        }
    }
}

/// A cancel is lost if it arrives between two of the pipelined statements, so it repeats. One that
/// is under way runs to its end: PgBouncer 1.18 exits if the sender leaves before it.
async fn keep_cancelling(canceller: Canceller, mut unwanted: oneshot::Receiver<()>) {
    loop {
        let _ = timeout(CANCEL_TIMEOUT, canceller.cancel()).await;
        if timeout(GRACE / 4, &mut unwanted).await.is_ok() {
            break;
        }
    }
}
