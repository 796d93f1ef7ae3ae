//! Tells when a client has left its connection unused or an answer unread. The rules are the same
//! for both versions of HTTP.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// How long a client gets for each step: a TLS handshake, the headers of a request, its body, and
/// each piece of an answer.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// Lets the last bytes of a closing connection leave.
const LINGER: Duration = Duration::from_millis(500);

/// For each open request, since when its answer has waited for the client. `None` while the
/// client waits for us.
type Open = HashMap<u64, Option<Instant>>;

/// The requests of one connection.
#[derive(Default)]
pub struct Activity {
    open: watch::Sender<Open>,
    serial: AtomicU64,
}

impl Activity {
    pub fn begin(&self) -> OpenRequest {
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        let request = OpenRequest { open: self.open.clone(), serial };
        request.waits_for_client(false);
        request
    }

    /// Ends when the client has taken too long to bring a request, or to read on in any answer.
    pub async fn neglected(&self) {
        self.until(|open| match open.is_empty() {
            true => Some(Instant::now() + PATIENCE),
            false => open.values().flatten().min().map(|&since| since + PATIENCE),
        })
        .await
    }

    /// Ends when no request has been open for `time`.
    pub async fn idle_for(&self, time: Duration) {
        self.until(|open| open.is_empty().then(|| Instant::now() + time)).await
    }

    /// Ends at the next change, such as the start of a request.
    pub async fn stirred(&self) {
        let _ = self.open.subscribe().changed().await;
    }

    /// Ends when nothing is left but answers that the client does not read.
    pub async fn over(&self) {
        let latest = |end: Instant, &since: &Option<Instant>| Some(end.max(since? + PATIENCE));
        self.until(|open| open.values().try_fold(Instant::now() + LINGER, latest)).await
    }

    /// Waits for a deadline, which is worked out anew whenever the open requests change.
    async fn until(&self, deadline: impl Fn(&Open) -> Option<Instant>) {
        let mut open = self.open.subscribe();
        loop {
            let deadline = deadline(&open.borrow_and_update());
            match deadline {
                Some(at) if timeout_at(at, open.changed()).await.is_err() => return,
                Some(_) => {}
                None => drop(open.changed().await),
            }
        }
    }
}

/// Counts as open on its connection until it is dropped.
pub struct OpenRequest {
    open: watch::Sender<Open>,
    serial: u64,
}

impl OpenRequest {
    pub fn waits_for_client(&self, waits: bool) {
        let since = waits.then(Instant::now);
        self.open.send_if_modified(|open| open.insert(self.serial, since) != Some(since));
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.open.send_if_modified(|open| open.remove(&self.serial).is_some());
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    async fn ends(wait: impl Future<Output = ()>, within: Duration) -> bool {
        timeout(within, wait).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn an_unread_answer_ends_a_connection_but_not_its_other_requests() {
        let activity = Activity::default();
        let [running, answered] = [activity.begin(), activity.begin()];
        assert!(!ends(activity.neglected(), PATIENCE * 100).await, "calls may take long");
        for _ in 0..10 {
            answered.waits_for_client(true);
            assert!(!ends(activity.neglected(), PATIENCE * 3 / 4).await, "so may reading");
        }
        assert!(ends(activity.neglected(), PATIENCE / 2).await);
        assert!(!ends(activity.over(), PATIENCE * 100).await);
        drop(running);
        assert!(ends(activity.over(), LINGER * 2).await);
    }
}
