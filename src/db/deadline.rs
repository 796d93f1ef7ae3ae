//! When a call has to stop: at its timeout, or when it is cancelled.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::fault::Fault;

/// How long past the timeout Postgres gets to report it, before we stop waiting.
pub const GRACE: Duration = Duration::from_millis(500);

/// Fires when its sender sends or is dropped.
#[derive(Clone)]
pub struct Cancel(Option<watch::Receiver<()>>);

impl Cancel {
    pub const NEVER: Self = Self(None);

    pub fn channel() -> (watch::Sender<()>, Self) {
        let (sender, receiver) = watch::channel(());
        (sender, Self(Some(receiver)))
    }

    pub async fn fired(&self) {
        match self.0.clone() {
            Some(mut receiver) => drop(receiver.changed().await),
            None => std::future::pending().await,
        }
    }

    fn has_fired(&self) -> bool {
        self.0.as_ref().is_some_and(|receiver| receiver.has_changed().unwrap_or(true))
    }
}

/// One timeout for a whole call, the wait for a connection included.
#[derive(Clone)]
pub struct Deadline {
    started: Instant,
    timeout: Duration,
    cancel: Cancel,
}

impl Deadline {
    pub fn start(timeout: Duration, cancel: Cancel) -> Self {
        Self { started: Instant::now(), timeout, cancel }
    }

    /// Runs `work` until the call is cancelled or `grace` past its timeout.
    pub(super) async fn guard<T>(
        &self,
        grace: Duration,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        tokio::select! {
            biased;
            () = self.cancel.fired() => Err(Fault::Cancelled),
            () = sleep_until(self.started + self.timeout + grace) => Err(Fault::TimedOut),
            result = work => result,
        }
    }

    pub(super) async fn cancelled_for(&self, time: Duration) {
        self.cancel.fired().await;
        sleep(time).await;
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        match (self.cancel.has_fired(), self.left().is_zero()) {
            (true, _) => Err(Fault::Cancelled),
            (_, true) => Err(Fault::TimedOut),
            _ => Ok(()),
        }
    }

    pub(super) fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.started.elapsed())
    }

    /// What is left, in milliseconds. Time spent counts in steps of 100 ms, so that a call that
    /// did not wait shows the configured value. Never 0, which would mean no timeout.
    pub(super) fn statement_timeout(&self) -> String {
        let spent = self.started.elapsed().as_millis() / 100 * 100;
        self.timeout.as_millis().saturating_sub(spent).max(1).to_string()
    }
}
