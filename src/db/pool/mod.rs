//! The connections of one login: spares that no call has used, and reset ones that wait for reuse.

mod lease;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use adaptive_pg_wire::Connection;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

pub(super) use lease::Lease;

use super::login::Login;
use super::types::Types;
use crate::config;

const IDLE_LIFETIME: Duration = Duration::from_secs(60);
/// How long a backend gets to warm up or to exit.
const PATIENCE: Duration = Duration::from_secs(5);
/// Two let one backend start while the other serves.
const SPARES: usize = 2;

pub struct PoolSettings {
    max_connections: usize,
    reuse_connections: bool,
    callers: usize,
    /// How many connections one caller may hold.
    share: usize,
    spares: usize,
}

impl PoolSettings {
    /// `is_shared`: several of the `callers` may call at once. `wants_spares`: free or reviewed
    /// SQL will run on this login.
    pub fn new(
        database: &config::Database,
        callers: usize,
        is_shared: bool,
        wants_spares: bool,
    ) -> Self {
        let config::Database { max_connections, reuse_connections, .. } = *database;
        // No caller gets the last connection, so none can starve the others.
        let share = (max_connections - usize::from(is_shared)).max(1);
        let spares = if wants_spares && !reuse_connections { SPARES } else { 0 };
        Self { max_connections, reuse_connections, callers, share, spares }
    }
}

/// Whom a backend may serve after a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    /// It ran only generated statements.
    Anyone,
    Caller(usize),
    Nobody,
}

pub struct Pool {
    pub login: Login,
    pub(super) types: Types,
    settings: PoolSettings,
    /// One per backend, from before it starts until it has exited.
    slots: Arc<Semaphore>,
    /// One per running call. Calls queue here in order, so those past it find a slot soon.
    turns: Arc<Semaphore>,
    /// Each caller's part of `turns`.
    shares: Vec<Arc<Semaphore>>,
    waiting: Mutex<Waiting>,
    refilled: Notify,
}

struct Waiting {
    idle: Vec<(Backend, Reuse, Instant)>,
    /// Some may still be starting.
    spares: VecDeque<JoinHandle<Option<Backend>>>,
    last_call: Instant,
    closed: bool,
}

pub(super) struct Backend {
    pub connection: Connection,
    slot: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(login: Login, settings: PoolSettings) -> Arc<Self> {
        let permits = |count| Arc::new(Semaphore::new(count));
        let most = settings.max_connections;
        let (idle, spares) = Default::default();
        let pool = Arc::new(Self {
            login,
            types: Types::default(),
            slots: permits(most),
            turns: permits(most),
            shares: (0..settings.callers).map(|_| permits(settings.share)).collect(),
            waiting: Mutex::new(Waiting { idle, spares, last_call: Instant::now(), closed: false }),
            refilled: Notify::new(),
            settings,
        });
        tokio::spawn(Self::reap(Arc::downgrade(&pool)));
        pool
    }

    /// Closes what waits, opens no more spares, and waits for the backends to exit.
    pub async fn close(&self) {
        self.waiting.lock().unwrap().closed = true;
        self.close_unused();
        let _ = self.slots.acquire_many(self.settings.max_connections as u32).await;
    }

    pub(super) fn close_unused(&self) {
        self.close_unused_since(Instant::now());
    }

    /// After DDL, which may have renamed one.
    pub fn forget_types(&self) {
        self.types.forget();
    }

    pub(super) fn reuse(&self, verbatim: bool, caller: Option<usize>) -> Reuse {
        match caller {
            _ if !verbatim => Reuse::Anyone,
            Some(caller) if self.settings.reuse_connections => Reuse::Caller(caller),
            _ => Reuse::Nobody,
        }
    }

    /// A backend that was open already, and whether it is fresh.
    async fn take_waiting(&self, reuse: Reuse) -> Option<(Backend, bool)> {
        loop {
            let (backend, is_fresh) = match self.take_idle(|kept_for| kept_for == reuse) {
                Some(backend) => (Some(backend), false),
                None => {
                    let spare = self.waiting.lock().unwrap().spares.pop_front()?;
                    (spare.await.ok().flatten(), true)
                }
            };
            if let Some(mut backend) = backend
                && backend.connection.is_quiet()
            {
                return Some((backend, is_fresh));
            }
        }
    }

    fn take_idle(&self, fits: impl Fn(Reuse) -> bool) -> Option<Backend> {
        let idle = &mut self.waiting.lock().unwrap().idle;
        let index = idle.iter().rposition(|&(_, reuse, _)| fits(reuse))?;
        Some(idle.remove(index).0)
    }

    /// A slot for a new backend, freed if need be by closing one that waits for someone else.
    async fn free_slot(&self) -> Option<OwnedSemaphorePermit> {
        match self.slots.clone().try_acquire_owned() {
            Ok(slot) => Some(slot),
            Err(_) => Some(self.take_idle(|_| true)?.close().await),
        }
    }

    /// Postgres's limit may be below ours, and taken by a backend that we keep or are closing.
    async fn make_room(&self) {
        match self.take_idle(|_| true) {
            Some(backend) => drop(backend.close().await),
            None => sleep(Duration::from_millis(50)).await,
        }
    }

    fn open_spares(self: &Arc<Self>) {
        let mut waiting = self.waiting.lock().unwrap();
        while !waiting.closed
            && waiting.spares.len() < self.settings.spares
            && let Ok(slot) = self.slots.clone().try_acquire_owned()
        {
            let pool = self.clone();
            waiting.spares.push_back(tokio::spawn(async move {
                let mut connection = pool.login.connect(None).await.ok()?;
                let warming = super::opening::warm(&mut connection, pool.login.server());
                timeout(PATIENCE, warming).await.ok()?.ok()?;
                Some(Backend { connection, slot })
            }));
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
        for (backend, ..) in waiting.idle.extract_if(.., |(.., since)| *since <= cutoff) {
            tokio::spawn(backend.close());
        }
        if waiting.last_call > cutoff {
            return waiting.idle.first().map_or(waiting.last_call, |&(.., since)| since);
        }
        for spare in waiting.spares.drain(..) {
            tokio::spawn(async { Some(spare.await.ok()??.close().await) });
        }
        Instant::now()
    }
}

impl Backend {
    /// Returns the slot once Postgres has freed its own.
    async fn close(self) -> OwnedSemaphorePermit {
        let _ = timeout(PATIENCE, self.connection.close()).await;
        self.slot
    }
}

async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("the pool never closes a semaphore")
}
