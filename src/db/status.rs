//! What a call is doing, for its client and for the error of a call that has waited for a lock.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::pool::Pool;

#[derive(Default)]
pub struct Status {
    pub(super) activity: Mutex<Activity>,
    begun: Notify,
}

#[derive(Clone, Default)]
pub(super) struct Activity {
    /// What the call is doing, as a sentence without its full stop.
    pub doing: Option<String>,
    /// How many rows are done, and of how many.
    pub rows: Option<(u64, Option<u64>)>,
    pub is_queued: bool,
    pub backend: Option<Backend>,
}

/// Where the call's latest transaction runs.
#[derive(Clone)]
pub(super) struct Backend {
    pub pool: Arc<Pool>,
    pub pid: i32,
    /// As Postgres shows the setting.
    pub lock_timeout: String,
    /// The caller may not learn the name of just any table or application.
    pub is_narrowed: bool,
}

impl Status {
    /// Clears the status, which a dry run earlier in the same call may have set.
    pub fn begin(&self) {
        self.update(|it| *it = Activity::default());
        self.begun.notify_one();
    }

    /// Waits for [`Status::begin`].
    pub async fn has_begun(&self) {
        self.begun.notified().await;
    }

    pub fn doing(&self, what: impl Into<String>) {
        self.update(|it| it.doing = Some(what.into()));
    }

    pub fn rows(&self, done: u64, total: Option<u64>) {
        self.update(|it| it.rows = Some((done, total)));
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Activity)) {
        change(&mut self.activity.lock().unwrap());
    }
}
