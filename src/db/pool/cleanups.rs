//! The cleanups that go on in one database after their calls have been answered.

use std::sync::Arc;

use tokio::sync::{OwnedRwLockReadGuard, RwLock};

/// Each running cleanup holds the lock for reading.
#[derive(Clone, Default)]
pub(in crate::db) struct Cleanups(Arc<RwLock<()>>);

impl Cleanups {
    /// Lets a call answer before its cleanup is done, unless another call is waiting for such cleanups.
    pub fn begin(&self) -> Option<OwnedRwLockReadGuard<()>> {
        self.0.clone().try_read_owned().ok()
    }

    /// Waits for the cleanups under way, so that no later call meets their locks, on whichever login it
    /// runs.
    pub async fn done(&self) {
        drop(self.0.write().await);
    }
}
