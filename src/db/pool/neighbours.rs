//! How the pools of one process share a server that has fewer connections than they may open.
//!
//! When Postgres refuses a login for lack of room, the pools whose connections count against that
//! limit are a crowd. Their calls then form one line, and the first in it closes what is unused or
//! waits for what is in use.

use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use adaptive_pg_wire::{Limit, Route};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::{Pool, Reuse};
use crate::db::pool::login::ConnectError;

/// How long after a refusal the calls keep to the line, and no spares are opened.
const CROWDED_FOR: Duration = Duration::from_secs(10);
/// Logins that race can all be refused, and a refused one takes room until it has exited. So a
/// refusal is believed only after this long with no connection of ours.
const SETTLING: Duration = Duration::from_millis(250);
/// How often the first in line looks at our own pools.
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// How often it asks Postgres again in any case, since other programs leave too.
const RETRY_EVERY: Duration = Duration::from_millis(500);
const VISITS_AT_ONCE: usize = 8;
/// A visit that has no connection after this long lets the next one start, so that silent databases
/// hold up no other. One that has a connection gets three times as long.
const SLOW_VISIT: Duration = Duration::from_secs(1);

/// All pools of the process.
pub struct Neighbours {
    pools: Mutex<Vec<Weak<Pool>>>,
    visits: Semaphore,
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
type Line = Arc<tokio::sync::Mutex<()>>;

/// What its neighbours know of a pool.
#[derive(Default)]
pub(super) struct Presence {
    /// The server of each backend that is not yet gone.
    backends: Vec<Route>,
    last_exit: Option<(Route, Instant)>,
    /// Its line, and the time of the last refusal.
    line: Option<(Line, Instant)>,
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
    refused: Arc<Pool>,
    /// Those that have a connection on the server, or have just had one.
    pools: Vec<Arc<Pool>>,
    server: Route,
    pub line: Line,
}

impl Pool {
    /// Runs `work`, which uses `pools` but is no sign that calls will follow, such as the start
    /// checks. Only a few visits run at once, and a pool that held nothing is left empty again.
    pub async fn visit<T>(pools: &[Arc<Self>], work: impl Future<Output = T>) -> T {
        let Some(first) = pools.first() else { return work.await };
        let permit = first.neighbours.visits.acquire().await;
        let mut visit = pin!(async {
            let empty = Vec::from_iter(pools.iter().filter(|pool| !pool.has_unused()));
            let outcome = work.await;
            for pool in empty {
                while let Some(backend) = pool.take_idle(|_| true) {
                    backend.close().await;
                }
            }
            outcome
        });
        for _ in 0..3 {
            if let Ok(outcome) = timeout(SLOW_VISIT, &mut visit).await {
                return outcome;
            }
            if pools.iter().all(|pool| pool.presence.lock().unwrap().backends.is_empty()) {
                break;
            }
        }
        drop(permit);
        visit.await
    }

    /// The line that its calls have to join, while its server is crowded.
    pub(super) fn line(&self) -> Option<Line> {
        let presence = self.presence.lock().unwrap();
        let (line, since) = presence.line.as_ref()?;
        (since.elapsed() < CROWDED_FOR).then(|| line.clone())
    }

    /// If `error` is for lack of room, puts the pools that share the limit into one line.
    pub(super) fn note_refusal(self: &Arc<Self>, error: &ConnectError) -> Option<Crowd> {
        let (server, limit) = error.reached_limit()?;
        let shares_limit = |other: &Arc<Self>| {
            let (ours, theirs) = (self.login.config(), other.login.config());
            let has_backend = other.is_on(server) || other.has_left(server, SETTLING);
            has_backend
                && match limit {
                    Limit::Role => ours.user() == theirs.user(),
                    Limit::Database => ours.database() == theirs.database(),
                    Limit::Server => true,
                }
        };
        // The lock is held to the end, so that refusals at the same moment agree on one line.
        let all = self.neighbours.pools.lock().unwrap();
        let pools = Vec::from_iter(all.iter().filter_map(Weak::upgrade).filter(shares_limit));
        let line = pools.iter().chain([self]).find_map(|pool| pool.line()).unwrap_or_default();
        for pool in pools.iter().chain([self]) {
            pool.presence.lock().unwrap().line = Some((line.clone(), Instant::now()));
        }
        Some(Crowd { refused: self.clone(), pools, server: server.clone(), line })
    }

    fn is_on(&self, server: &Route) -> bool {
        self.presence.lock().unwrap().backends.iter().any(|route| route.is_same_server(server))
    }

    fn has_left(&self, server: &Route, within: Duration) -> bool {
        let exit = &self.presence.lock().unwrap().last_exit;
        exit.as_ref()
            .is_some_and(|(route, at)| route.is_same_server(server) && at.elapsed() <= within)
    }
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
