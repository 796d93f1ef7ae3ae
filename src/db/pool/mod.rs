//! The connections of one login: spares that no call has used, and reset ones that wait for reuse.

mod backend;
mod lease;
pub(super) mod login;
mod neighbours;
pub(super) mod probe;
mod removal;
pub(super) mod settings;
pub(super) mod stored;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use adaptive_pg_wire::Route;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use backend::Backend;
pub(in crate::db) use lease::Lease;
pub use neighbours::Neighbours;
use neighbours::Presence;
pub(in crate::db) use removal::MOMENT;

use crate::base::error::ToolError;
use crate::base::names::PrincipalId;
use crate::db::pool::login::Login;
use crate::db::rows::types::Types;
use crate::observe::{Event, emit};

const IDLE_LIFETIME: Duration = Duration::from_secs(60);
/// How long a backend that no call waits for gets to start, or an idle one to exit.
const PATIENCE: Duration = Duration::from_secs(5);
/// The longest that one host, kept link or spare may take while there is another to try.
const HURRY: Duration = Duration::from_secs(2);
/// Two let one backend start while the other serves.
const SPARES: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PoolSettings {
    pub max_connections: usize,
    pub reuse_connections: bool,
    /// How many of the connections one principal may hold.
    pub share: usize,
    /// Whether more calls can follow the first, for which spares are worth opening.
    pub keeps_spares: bool,
}

/// Whom a backend may serve after a call.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::db) enum Reuse {
    /// It ran only generated statements.
    Anyone,
    Caller(PrincipalId),
    Nobody,
}

pub struct Pool {
    pub login: Login,
    pub(in crate::db) types: Types,
    settings: PoolSettings,
    /// One per backend, from before it starts until it has exited.
    slots: Arc<Semaphore>,
    /// One per running call. Calls queue here in order, so those past it find a slot soon.
    turns: Arc<Semaphore>,
    /// The part of `turns` of each principal that has a call running or waiting.
    shares: Mutex<HashMap<PrincipalId, Weak<Semaphore>>>,
    waiting: Mutex<Waiting>,
    refilled: Notify,
    /// The one connection beyond `slots`, which only terminates a backend that ignores cancels.
    rescue: Arc<Semaphore>,
    neighbours: Arc<Neighbours>,
    presence: Mutex<Presence>,
}

struct Waiting {
    idle: Vec<(Backend, Reuse, Instant)>,
    /// Some may still be starting.
    spares: VecDeque<JoinHandle<Option<Backend>>>,
    last_call: Instant,
    /// Backends that started before this are not kept.
    renewed: Instant,
    closed: bool,
}

impl Pool {
    /// Opens nothing: the first connection is that of the first call.
    pub fn new(
        login: Login,
        mut settings: PoolSettings,
        neighbours: &Arc<Neighbours>,
    ) -> Arc<Self> {
        if let Some(limit) = login.config().connection_limit() {
            settings.max_connections = settings.max_connections.min(limit);
        }
        let permits = |count| Arc::new(Semaphore::new(count));
        let (most, now) = (settings.max_connections, Instant::now());
        let (idle, spares) = Default::default();
        let pool = Arc::new(Self {
            login,
            types: Types::default(),
            slots: permits(most),
            turns: permits(most),
            shares: Mutex::default(),
            waiting: Mutex::new(Waiting {
                idle,
                spares,
                last_call: now,
                renewed: now,
                closed: false,
            }),
            refilled: Notify::new(),
            rescue: permits(1),
            neighbours: neighbours.clone(),
            presence: Mutex::default(),
            settings,
        });
        neighbours.add(&pool);
        tokio::spawn(Self::reap(Arc::downgrade(&pool)));
        pool
    }

    /// Closes what waits, and keeps nothing from now on.
    pub fn close(&self) {
        self.waiting.lock().unwrap().closed = true;
        self.renew();
    }

    /// Waits until every backend of a closed pool is gone.
    pub async fn emptied(&self) {
        let _ = self.slots.acquire_many(self.settings.max_connections as u32).await;
    }

    /// Replaces every backend: the unused ones are closed now, and the others after their call.
    pub(in crate::db) fn renew(&self) {
        self.waiting.lock().unwrap().renewed = Instant::now();
        self.close_unused_since(Instant::now());
    }

    /// The other links to a server that went silent are dead too, and would each hold up a call.
    pub(in crate::db) fn went_silent(&self, route: &Route) {
        self.login.connector.went_silent(route);
        while let Some(backend) = self.take_idle(|_| true) {
            backend.close_unless_on(route);
        }
        for spare in self.waiting.lock().unwrap().spares.drain(..) {
            let route = route.clone();
            spare.abort();
            tokio::spawn(
                async move { spare.await.ok()?.map(|spare| spare.close_unless_on(&route)) },
            );
        }
    }

    /// After DDL, which may have renamed one.
    pub fn forget_types(&self) {
        self.types.forget();
    }

    pub(in crate::db) fn reuse(&self, verbatim: bool, caller: Option<&PrincipalId>) -> Reuse {
        match caller {
            _ if !verbatim => Reuse::Anyone,
            Some(caller) if self.settings.reuse_connections => Reuse::Caller(caller.clone()),
            _ => Reuse::Nobody,
        }
    }

    /// A backend that was open already, and whether it is fresh.
    async fn take_waiting(&self, reuse: &Reuse, patience: Duration) -> Option<(Backend, bool)> {
        loop {
            let (backend, is_fresh) = match self.take_idle(|kept_for| kept_for == reuse) {
                Some(backend) => (Some(backend), false),
                None => (ready(self.take_spare()?, patience).await, true),
            };
            let Some(mut backend) = backend else { continue };
            match timeout(patience, backend.is_usable()).await {
                Ok(true) => return Some((backend, is_fresh)),
                Ok(false) => {}
                Err(_) => {
                    let route = backend.connection.route().clone();
                    backend.close_unless_on(&route);
                    self.went_silent(&route);
                }
            }
        }
    }

    fn take_spare(&self) -> Option<JoinHandle<Option<Backend>>> {
        self.waiting.lock().unwrap().spares.pop_front()
    }

    fn take_idle(&self, fits: impl Fn(&Reuse) -> bool) -> Option<Backend> {
        let idle = &mut self.waiting.lock().unwrap().idle;
        let index = idle.iter().rposition(|(_, reuse, _)| fits(reuse))?;
        Some(idle.remove(index).0)
    }

    fn has_unused(&self) -> bool {
        let waiting = self.waiting.lock().unwrap();
        !waiting.idle.is_empty() || !waiting.spares.is_empty()
    }

    /// Closes one idle backend or spare, if there is any, and waits until it is gone.
    async fn close_one(&self) -> bool {
        let backend = match self.take_idle(|_| true) {
            Some(backend) => Some(backend),
            None => match self.take_spare() {
                Some(spare) => ready(spare, HURRY).await,
                None => return false,
            },
        };
        if let Some(backend) = backend {
            backend.close().await;
        }
        true
    }

    /// Spares would take the room that calls wait for, so a crowded server gets none.
    fn open_spares(self: &Arc<Self>) {
        let PoolSettings { keeps_spares, reuse_connections, .. } = self.settings;
        let is_wanted = keeps_spares && !reuse_connections && self.line().is_none();
        let wanted = if is_wanted { SPARES } else { 0 };
        let mut waiting = self.waiting.lock().unwrap();
        while !waiting.closed
            && waiting.spares.len() < wanted
            && let Ok(permit) = self.slots.clone().try_acquire_owned()
        {
            let pool = self.clone();
            let start = async move {
                let started = Backend::start(&pool, permit, HURRY).await;
                let mut backend = started
                    .map_err(|error| {
                        pool.note_refusal(&error);
                        emit(Event::SpareFailed(&ToolError::from(error).message));
                    })
                    .ok()?;
                crate::db::session::opening::warm(&mut backend.connection, &pool.login)
                    .await
                    .ok()?;
                Some(backend)
            };
            waiting.spares.push_back(tokio::spawn(async { timeout(PATIENCE, start).await.ok()? }));
        }
        self.refilled.notify_waiters();
    }

    async fn reap(pool: Weak<Self>) {
        let mut oldest = Instant::now();
        loop {
            sleep_until(oldest + IDLE_LIFETIME).await;
            let Some(pool) = pool.upgrade() else { return };
            oldest = pool.close_unused_since(Instant::now() - IDLE_LIFETIME);
        }
    }

    /// Returns the earliest last use among those that stay.
    fn close_unused_since(&self, cutoff: Instant) -> Instant {
        let mut waiting = self.waiting.lock().unwrap();
        waiting.idle.retain(|(.., since)| *since > cutoff);
        if waiting.last_call > cutoff {
            return waiting.idle.first().map_or(waiting.last_call, |&(.., since)| since);
        }
        // A spare that is still starting is closed when its task ends.
        waiting.spares.clear();
        Instant::now()
    }
}

/// Waits for a spare that may still be starting. One that stalls is given up.
async fn ready(mut spare: JoinHandle<Option<Backend>>, patience: Duration) -> Option<Backend> {
    timeout(patience, &mut spare).await.inspect_err(|_| spare.abort()).ok()?.ok()?
}

async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("the pool never closes a semaphore")
}
