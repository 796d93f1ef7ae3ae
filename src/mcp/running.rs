//! The calls that are running, so that they can be cancelled and waited for.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use super::client::{Client, RequestKey};
use super::jsonrpc::Id;
use crate::base::cancel::Cancel;

const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
/// Enough to cancel a statement and, failing that, to terminate its backend.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

/// What a client calls a call, and what cancels it.
type Handle = (Option<RequestKey>, watch::Sender<()>);

#[derive(Default)]
pub struct Running {
    /// By serial number, since a client may use an id twice. Removing an entry cancels its call.
    calls: Mutex<HashMap<u64, Handle>>,
    serial: AtomicU64,
    is_closed: AtomicBool,
    /// Each task that has yet to answer holds a receiver.
    tasks: watch::Sender<()>,
}

impl Running {
    /// Enters a call, with its [`Running::task`]. Returns `None` once the server is shutting down.
    pub fn begin(&self, key: Option<RequestKey>) -> Option<(u64, Cancel, watch::Receiver<()>)> {
        // Under the lock, a call is either refused or there for `finish` to wait for.
        let mut calls = self.calls.lock().unwrap();
        if self.is_closed.load(Ordering::Relaxed) {
            return None;
        }
        let (sender, cancel) = Cancel::channel();
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        calls.insert(serial, (key, sender));
        Some((serial, cancel, self.task()))
    }

    pub fn close(&self) {
        let _calls = self.calls.lock().unwrap();
        self.is_closed.store(true, Ordering::Relaxed);
    }

    /// Returns whether the client still wants the answer.
    pub fn end(&self, serial: u64) -> bool {
        self.calls.lock().unwrap().remove(&serial).is_some()
    }

    pub fn cancel(&self, client: &Client, id: &Id) {
        if let Some(key) = client.request_key(id) {
            self.calls.lock().unwrap().retain(|_, (known, _)| known.as_ref() != Some(&key));
        }
    }

    /// [`Running::finish`] waits until the result is dropped.
    pub fn task(&self) -> watch::Receiver<()> {
        self.tasks.subscribe()
    }

    /// Calls cancelled here still answer, so that their clients learn what became of them.
    pub fn interrupt(&self) {
        self.calls.lock().unwrap().values().for_each(|(_, sender)| sender.send_replace(()));
    }

    pub async fn finish(&self) {
        if timeout(TIME_TO_ANSWER, self.tasks.closed()).await.is_err() {
            self.interrupt();
            let _ = timeout(TIME_TO_STOP, self.tasks.closed()).await;
        }
    }
}
