//! How every exchange ends: with a reset session, a cancelled statement or a terminated backend.

use std::convert::Infallible;

use tokio::time::timeout;

use crate::db::pipeline::send;
use crate::db::pool::MOMENT;
use crate::db::session::deadline::GRACE;
use crate::db::session::exchange::{Exchange, Reset, not_utf8};
use crate::db::session::fault::Fault;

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
                let (pool, route) = (self.target.pool, self.connection().route().clone());
                let answered = self.lease.abandon().await;
                if !answered && matches!(outcome, Err(Fault::TimedOut)) {
                    pool.went_silent(&route);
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
