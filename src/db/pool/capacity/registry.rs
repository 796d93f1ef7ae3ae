//! How the pools of one process share a server that has fewer connections than they may open.
//!
//! When Postgres refuses a login with "too many clients", the pools whose connections count against
//! that limit form a [`SharedLimit`]. Their calls then join one queue, and the first call in it closes
//! an unused connection, or waits for one that is in use.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use adaptive_pg_wire::{Limit, Route};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use crate::db::pool::cleanups::Cleanups;
use crate::db::pool::login::{ConnectError, Login};

/// How long after a refusal the calls keep joining the queue, and no spares are opened.
const FULL_FOR: Duration = Duration::from_secs(10);
/// Logins that race can all be refused, and a refused one takes room until it has exited. So a
/// refusal is believed only after this long with no connection of ours.
const SETTLING: Duration = Duration::from_millis(250);
/// How often the first call in the queue looks at our own pools.
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// How often that call asks Postgres again in any case, since other programs leave too.
const RETRY_EVERY: Duration = Duration::from_millis(500);
const VISITS_AT_ONCE: usize = 8;
pub(in crate::db::pool) type Boxed<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A pool, as its own backends and the other pools see it. A pool owns its backends, and this is all
/// that they may ask of it in return.
pub(in crate::db::pool) trait RegisteredPool: Send + Sync {
    fn login(&self) -> &Login;
    fn registry(&self) -> &PoolRegistry;
    fn usage(&self) -> MutexGuard<'_, ServerUsage>;
    /// Closes one idle backend or spare, if there is any, and waits until it is gone.
    fn close_one(&self) -> Boxed<'_, bool>;
    /// Since when each of its idle backends and spares on `server` has been unused.
    fn idle_on(&self, server: &Route) -> Vec<Instant>;
    /// Starts to close the idle backend or spare on `server` that has been unused longest.
    fn close_longest_idle_on(&self, server: &Route);
    /// A permit to open a connection that terminates a backend: a free slot, or else the one
    /// beyond the limit.
    fn rescue_permit(&self) -> Boxed<'_, OwnedSemaphorePermit>;
}

/// All pools of the process.
pub struct PoolRegistry {
    pools: Mutex<Vec<Weak<dyn RegisteredPool>>>,
    pub(in crate::db::pool) visits: Semaphore,
    /// A pool holds this lock while it counts the idle connections of all pools, and acts on that count.
    pub(in crate::db::pool) counting_idle: Mutex<()>,
    cleanups: Mutex<HashMap<String, Cleanups>>,
}

impl Default for PoolRegistry {
    fn default() -> Self {
        let visits = Semaphore::new(VISITS_AT_ONCE);
        Self {
            pools: Mutex::default(),
            visits,
            counting_idle: Mutex::default(),
            cleanups: Mutex::default(),
        }
    }
}

impl PoolRegistry {
    /// The pending cleanups, which all pools of a database of this name share.
    pub(in crate::db::pool) fn cleanups_of(&self, database: &str) -> Cleanups {
        self.cleanups.lock().unwrap().entry(database.into()).or_default().clone()
    }

    pub(in crate::db::pool) fn all(&self) -> Vec<Arc<dyn RegisteredPool>> {
        self.pools.lock().unwrap().iter().filter_map(Weak::upgrade).collect()
    }

    pub(in crate::db::pool) fn add(&self, pool: Arc<dyn RegisteredPool>) {
        let mut pools = self.pools.lock().unwrap();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
    }
}

/// Whoever holds the lock is first in the queue. Tokio hands it on in order of arrival.
pub(in crate::db::pool) type WaitQueue = Arc<tokio::sync::Mutex<()>>;

/// A pool's connections, as far as the other pools need to know them.
#[derive(Default)]
pub(in crate::db::pool) struct ServerUsage {
    /// The server of each backend that is not yet gone.
    backends: Vec<Route>,
    last_exit: Option<(Route, Instant)>,
    /// The pool's queue, and the time of the last refusal.
    wait_queue: Option<(WaitQueue, Instant)>,
}

impl ServerUsage {
    pub fn is_empty(&self) -> bool {
        self.backends.is_empty()
    }

    /// The queue that the pool's calls have to join, while its server is full.
    pub fn wait_queue(&self) -> Option<WaitQueue> {
        let (wait_queue, since) = self.wait_queue.as_ref()?;
        (since.elapsed() < FULL_FOR).then(|| wait_queue.clone())
    }

    /// Whether the pool has a connection on `server`, or has just had one.
    fn takes_room_on(&self, server: &Route) -> bool {
        self.backends.iter().any(|route| route.is_same_server(server))
            || self.has_left(server, SETTLING)
    }

    fn has_left(&self, server: &Route, within: Duration) -> bool {
        let exit = self.last_exit.as_ref();
        exit.is_some_and(|(route, at)| route.is_same_server(server) && at.elapsed() <= within)
    }
}

/// A backend's part of `max_connections`, and its entry in the pool's [`ServerUsage`].
pub(in crate::db::pool) struct Slot {
    pub pool: Arc<dyn RegisteredPool>,
    route: Route,
    _permit: OwnedSemaphorePermit,
}

impl Slot {
    pub fn new(pool: Arc<dyn RegisteredPool>, permit: OwnedSemaphorePermit, route: &Route) -> Self {
        pool.usage().backends.push(route.clone());
        Self { pool, route: route.clone(), _permit: permit }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut usage = self.pool.usage();
        if let Some(index) = usage.backends.iter().position(|route| *route == self.route) {
            usage.last_exit = Some((usage.backends.swap_remove(index), Instant::now()));
        }
    }
}

/// The pools that share a limit which Postgres has reached.
pub(in crate::db::pool) struct SharedLimit {
    /// The pools that have a connection on the server, or have just had one.
    pools: Vec<Arc<dyn RegisteredPool>>,
    server: Route,
    pub wait_queue: WaitQueue,
}

impl SharedLimit {
    /// If Postgres has `refused` a pool for lack of room, puts the pools that share the limit into
    /// one queue.
    pub fn after(refused: Arc<dyn RegisteredPool>, error: &ConnectError) -> Option<Self> {
        let (server, limit) = error.reached_limit()?;
        let shares_limit = |other: &Arc<dyn RegisteredPool>| {
            let (ours, theirs) = (refused.login().config(), other.login().config());
            other.usage().takes_room_on(server)
                && match limit {
                    Limit::Role => ours.user() == theirs.user(),
                    Limit::Database => ours.database() == theirs.database(),
                    Limit::Server => true,
                }
        };
        // The lock is held to the end, so that refusals at the same moment agree on one queue.
        let all = refused.registry().pools.lock().unwrap();
        let pools = Vec::from_iter(all.iter().filter_map(Weak::upgrade).filter(shares_limit));
        let members = || pools.iter().chain([&refused]);
        let wait_queue = members().find_map(|pool| pool.usage().wait_queue()).unwrap_or_default();
        for pool in members() {
            pool.usage().wait_queue = Some((wait_queue.clone(), Instant::now()));
        }
        Some(Self { pools, server: server.clone(), wait_queue })
    }

    /// Waits until another attempt is worth making, for a call that has wanted a backend since
    /// `asked` and was refused at `tried`. Returns false if no connection of ours is in the way.
    pub async fn wait_for_room(
        &self,
        can_reuse: impl Fn() -> bool,
        asked: Instant,
        tried: Instant,
    ) -> bool {
        if self.pools.is_empty() {
            let is_early = asked.elapsed() < SETTLING;
            if is_early {
                sleep(SETTLING / 5).await;
            }
            return is_early;
        }
        let one_has_left =
            || self.pools.iter().any(|pool| pool.usage().has_left(&self.server, tried.elapsed()));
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
