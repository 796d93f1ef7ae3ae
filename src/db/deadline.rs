//! When a call has to stop: at its timeout, or when it is cancelled.

use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::base::cancel::Cancel;
use crate::db::fault::Fault;

/// How long past the timeout Postgres gets to report it, before we stop waiting.
pub const GRACE: Duration = Duration::from_millis(500);

/// One timeout for a whole call, the wait for a connection included.
pub struct Deadline {
    /// The call's own timeout.
    own: Span,
    /// The timeout that applies: `own`, or a shorter one that is stored in Postgres.
    span: watch::Sender<Span>,
    /// For how long the call's locks have kept other sessions waiting, over all its attempts.
    blocking: Mutex<Duration>,
    cancel: Cancel,
}

#[derive(Clone, Copy)]
struct Span {
    started: Instant,
    timeout: Duration,
}

impl Span {
    fn end(self) -> Instant {
        self.started + self.timeout
    }
}

/// Shortening a copy leaves the original alone, since the copy may be for another database with another
/// timeout.
impl Clone for Deadline {
    fn clone(&self) -> Self {
        Self { own: self.own, ..Self::of(self.span(), self.cancel.clone()) }
    }
}

impl Deadline {
    pub fn start(timeout: Duration, cancel: Cancel) -> Self {
        Self::of(Span { started: Instant::now(), timeout }, cancel)
    }

    fn of(own: Span, cancel: Cancel) -> Self {
        Self { own, span: watch::Sender::new(own), blocking: Mutex::default(), cancel }
    }

    /// The deadline for one of a job's many statements. A timeout that is stored in Postgres applies to
    /// each anew, and the call's own to all together.
    pub fn for_next_statement(&self) -> Self {
        Self::of(self.own, self.cancel.clone())
    }

    /// Whom to ask, if the timeout that applies is stored in Postgres. Raising ours would not help then.
    pub(in crate::db) fn stored_timeout_advice(&self) -> Option<&'static str> {
        (self.span().end() < self.own.end()).then_some(
            "That timeout is the statement_timeout that Postgres has stored for the login's role or its database. \
             A DBA can raise it with ALTER ROLE … IN DATABASE … SET statement_timeout.",
        )
    }

    /// Counts time for which the call has kept another session waiting, and returns the total.
    pub(in crate::db) fn add_blocking(&self, time: Duration) -> Duration {
        let mut total = self.blocking.lock().unwrap();
        *total += time;
        *total
    }

    /// A deadline for the same call, with `timeout` counted from now.
    pub fn renewed(&self, timeout: Duration) -> Self {
        Self::start(timeout, self.cancel.clone())
    }

    /// The timeout that applies: ours, or a lower one that is stored in Postgres.
    pub fn timeout(&self) -> Duration {
        self.span().timeout
    }

    /// Ends the call at most `timeout` after `started`, which is when it got its backend. A DBA's
    /// timeout limits the work in Postgres, so the wait in our queue does not count against it.
    pub(in crate::db) fn shorten(&self, started: Instant, timeout: Duration) {
        let shorter = Span { started, timeout };
        if shorter.end() < self.span().end() {
            self.span.send_replace(shorter);
        }
    }

    fn span(&self) -> Span {
        *self.span.borrow()
    }

    /// Runs `work` until the call is cancelled or `grace` past its timeout.
    pub(in crate::db) async fn guard<T>(
        &self,
        grace: Duration,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        tokio::select! {
            biased;
            () = self.cancel.fired() => Err(Fault::Cancelled),
            () = self.passed_by(grace) => Err(Fault::TimedOut),
            result = work => result,
        }
    }

    /// The work that is guarded may itself learn of a shorter timeout, so this follows changes.
    async fn passed_by(&self, grace: Duration) {
        let mut span = self.span.subscribe();
        while timeout_at(self.span().end() + grace, span.changed()).await.is_ok() {}
    }

    pub(in crate::db) async fn cancelled_for(&self, time: Duration) {
        self.cancel.fired().await;
        sleep(time).await;
    }

    pub(in crate::db) fn check(&self) -> Result<(), Fault> {
        match (self.cancel.has_fired(), self.left().is_zero()) {
            (true, _) => Err(Fault::Cancelled),
            (_, true) => Err(Fault::TimedOut),
            _ => Ok(()),
        }
    }

    pub(in crate::db) fn left(&self) -> Duration {
        self.span().end().saturating_duration_since(Instant::now())
    }

    /// The time that is left, in milliseconds. Time spent counts in steps of 100 ms, so that a call that
    /// did not wait shows the configured value. Never 0, which would mean no timeout.
    pub(in crate::db) fn statement_timeout(&self) -> u64 {
        let Span { started, timeout } = self.span();
        let spent = started.elapsed().as_millis() / 100 * 100;
        timeout.as_millis().saturating_sub(spent).max(1) as u64
    }
}
