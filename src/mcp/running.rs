//! The calls that are running, so that they can be cancelled and waited for.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::client::{Client, RequestKey};
use super::jsonrpc::Id;
use crate::base::cancel::Cancel;

/// Enough to cancel a statement and, failing that, to terminate its backend.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Running {
    /// The calls whose clients want an answer, by serial number, since a client may use an id twice.
    calls: Mutex<HashMap<u64, Entry>>,
    serial: AtomicU64,
    /// The parent of every call's token.
    interruption: CancellationToken,
    /// The tasks that have yet to answer. It is closed once the server is shutting down.
    tasks: TaskTracker,
}

struct Entry {
    key: Option<RequestKey>,
    /// Removing the entry cancels its call.
    cancel_on_drop: DropGuard,
}

/// A call that [`Running::begin`] has entered.
pub struct Begun {
    pub serial: u64,
    pub cancel: Cancel,
    pub task: TaskTrackerToken,
}

impl Running {
    /// Returns `None` once the server is shutting down.
    pub fn begin(&self, key: Option<RequestKey>) -> Option<Begun> {
        // The task counts before the check, so a call is either refused or waited for by `finish`.
        let task = self.task();
        if self.tasks.is_closed() {
            return None;
        }
        let token = self.interruption.child_token();
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        let entry = Entry { key, cancel_on_drop: token.clone().drop_guard() };
        self.calls.lock().unwrap().insert(serial, entry);
        Some(Begun { serial, cancel: Cancel::by(token), task })
    }

    /// Cancels the call if it still runs, and returns whether its client still wanted the answer.
    pub fn end(&self, serial: u64) -> bool {
        self.calls.lock().unwrap().remove(&serial).is_some()
    }

    /// Frees the call from its client, unless that has cancelled it. The token still fires when the server stops.
    pub fn detach(&self, serial: u64) -> Option<CancellationToken> {
        Some(self.calls.lock().unwrap().remove(&serial)?.cancel_on_drop.disarm())
    }

    /// Cancels the calls that `client` has sent under `id`. They send no answer.
    pub fn cancel(&self, client: &Client, id: &Id) {
        if let Some(key) = client.request_key(id) {
            self.calls.lock().unwrap().retain(|_, entry| entry.key.as_ref() != Some(&key));
        }
    }

    /// [`Running::finish`] waits until the token is dropped.
    pub fn task(&self) -> TaskTrackerToken {
        self.tasks.token()
    }

    /// Makes [`Running::begin`] refuse every call from now on.
    pub fn close(&self) {
        self.tasks.close();
    }

    pub fn is_closed(&self) -> bool {
        self.tasks.is_closed()
    }

    /// Cancels every call for good. Each still answers, so that its client learns what became of it.
    pub fn interrupt(&self) {
        self.interruption.cancel();
    }

    /// Waits for the calls to answer, and interrupts those that take too long.
    pub async fn finish(&self, grace: Duration) {
        self.close();
        if timeout(grace, self.tasks.wait()).await.is_err() {
            self.interrupt();
            let _ = timeout(TIME_TO_STOP, self.tasks.wait()).await;
        }
    }
}
