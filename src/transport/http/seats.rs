//! How many clients may be connected at once. A socket is a file descriptor, and if clients took
//! them all, the calls that they sent could open neither a database connection nor the audit log.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::call::audit;
use crate::observe::{Event, emit};
use crate::server::Server;

/// A connection has buffers of its own, so their number is bounded where descriptors are plenty too.
const MAX_SEATS: usize = 2048;
/// The standard streams, the runtime's own, the listener, certificates and name lookups.
const OTHER_FILES: usize = 32;
/// A backend's socket, and one beside it to cancel its statement.
const FILES_PER_BACKEND: usize = 2;

pub type Seat = OwnedSemaphorePermit;

pub struct Seats {
    free: Arc<Semaphore>,
    /// Whether a client is waiting for one.
    are_wanted: watch::Sender<bool>,
}

impl Seats {
    /// As many as the limit on descriptors leaves once the server has all that it may need.
    pub fn beside(server: &Server) -> Self {
        let snapshot = server.snapshot();
        let settings = snapshot.databases.iter().map(|database| &database.settings);
        let backends: usize = settings.map(|it| it.max_connections * it.logins.len()).sum();
        let reserved = OTHER_FILES + audit::MAX_WRITERS + FILES_PER_BACKEND * backends;
        let limit = descriptor_limit(reserved + MAX_SEATS);
        // Pools are seldom all full at once, so a limit that is too low still serves some clients.
        let (left, fewest) = (limit.saturating_sub(reserved), limit.div_ceil(8).min(64));
        if left < fewest {
            emit(Event::FewFiles { limit: limit as u64, backends, reserved });
        }
        Self::new(left.clamp(fewest, MAX_SEATS))
    }

    pub fn new(count: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), are_wanted: watch::Sender::new(false) }
    }

    pub fn are_taken(&self) -> bool {
        self.free.available_permits() == 0
    }

    /// Waits for a seat. Only the loop that accepts connections calls this.
    pub async fn take(&self) -> Seat {
        if let Ok(seat) = self.free.clone().try_acquire_owned() {
            return seat;
        }
        self.are_wanted.send_replace(true);
        let seat = self.free.clone().acquire_owned().await.expect("it is never closed");
        self.are_wanted.send_replace(false);
        seat
    }

    pub fn are_wanted(&self) -> bool {
        *self.are_wanted.borrow()
    }

    /// Ends when a client is waiting for a seat.
    pub async fn wanted(&self) {
        let _ = self.are_wanted.subscribe().wait_for(|are_wanted| *are_wanted).await;
    }
}

/// Raises the soft limit to `needed`, as far as the hard limit allows, and returns it.
#[cfg(unix)]
fn descriptor_limit(needed: usize) -> usize {
    let soft_limit = |_| rlimit::Resource::NOFILE.get_soft();
    let limit = rlimit::increase_nofile_limit(needed as u64).or_else(soft_limit);
    limit.map_or(needed, |limit| limit.min(needed as u64) as usize)
}

/// Windows has no such limit on sockets.
#[cfg(not(unix))]
fn descriptor_limit(needed: usize) -> usize {
    needed
}
