//! How the pools of one process share a server that has fewer connections than they may open.
//!
//! When Postgres refuses a login for lack of room, the pools whose connections count against that
//! limit are a crowd. Their calls then form one line, and the first in it closes what is unused or
//! waits for what is in use.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use adaptive_pg_wire::Route;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use super::connections::{Pool, Reuse};

/// Logins that race can all be refused, and a refused one takes room until it has exited. So a
/// refusal is believed only after this long with no connection of ours.
pub(super) const SETTLING: Duration = Duration::from_millis(250);
/// How often the first in line looks at our own pools.
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// How often it asks Postgres again in any case, since other programs leave too.
const RETRY_EVERY: Duration = Duration::from_millis(500);
const VISITS_AT_ONCE: usize = 8;
/// All pools of the process.
pub struct Neighbours {
    pub(super) pools: Mutex<Vec<Weak<Pool>>>,
    pub(super) visits: Semaphore,
}

impl Default for Neighbours {
    fn default() -> Self {
        Self { pools: Mutex::default(), visits: Semaphore::new(VISITS_AT_ONCE) }
    }
}

impl Neighbours {
    pub(super) fn add(&self, pool: &Arc<Pool>) {
        let mut pools = self.pools.lock().unwrap();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(pool));
    }
}

/// Whoever holds the lock is first in line. Tokio hands it on in order of arrival.
pub(super) type Line = Arc<tokio::sync::Mutex<()>>;

/// What its neighbours know of a pool.
#[derive(Default)]
pub(super) struct Presence {
    /// The server of each backend that is not yet gone.
    pub(super) backends: Vec<Route>,
    pub(super) last_exit: Option<(Route, Instant)>,
    /// Its line, and the time of the last refusal.
    pub(super) line: Option<(Line, Instant)>,
}

/// A backend's part of `max_connections`, and its entry in the pool's [`Presence`].
pub(super) struct Slot {
    pub pool: Arc<Pool>,
    route: Route,
    _permit: OwnedSemaphorePermit,
}

impl Slot {
    pub fn new(pool: &Arc<Pool>, permit: OwnedSemaphorePermit, route: &Route) -> Self {
        pool.presence.lock().unwrap().backends.push(route.clone());
        Self { pool: pool.clone(), route: route.clone(), _permit: permit }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut presence = self.pool.presence.lock().unwrap();
        if let Some(index) = presence.backends.iter().position(|route| *route == self.route) {
            presence.last_exit = Some((presence.backends.swap_remove(index), Instant::now()));
        }
    }
}

/// The pools that share a limit which Postgres has reached.
pub(super) struct Crowd {
    pub(super) refused: Arc<Pool>,
    /// Those that have a connection on the server, or have just had one.
    pub(super) pools: Vec<Arc<Pool>>,
    pub(super) server: Route,
    pub line: Line,
}

impl Crowd {
    /// Waits until another attempt is worth making, for a call that has wanted a backend since
    /// `asked` and was refused at `tried`. Returns false if no connection of ours is in the way.
    pub async fn wait_for_room(&self, reuse: &Reuse, asked: Instant, tried: Instant) -> bool {
        if self.pools.is_empty() {
            let is_early = asked.elapsed() < SETTLING;
            if is_early {
                sleep(SETTLING / 5).await;
            }
            return is_early;
        }
        let can_reuse = || {
            let waiting = self.refused.waiting.lock().unwrap();
            waiting.idle.iter().any(|(_, kept_for, _)| kept_for == reuse)
        };
        let one_has_left =
            || self.pools.iter().any(|pool| pool.has_left(&self.server, tried.elapsed()));
        while !(can_reuse() || one_has_left() || self.close_one().await)
            && tried.elapsed() < RETRY_EVERY
        {
            sleep(LOOK_EVERY).await;
        }
        true
    }

    /// Closes one unused backend, if there is any, and waits until it is gone.
    pub async fn close_one(&self) -> bool {
        for pool in &self.pools {
            if pool.close_one().await {
                return true;
            }
        }
        false
    }
}
