//! The connections of one login: spares that no call has used, and reset ones that wait for reuse.

use std::collections::{HashMap, HashSet, VecDeque};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use adaptive_pg_wire::Route;
use tokio::runtime::Handle;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::base::error::ToolError;
use crate::base::names::PrincipalId;
use crate::db::pool::backend::Backend;
use crate::db::pool::capacity::idle_limit;
use crate::db::pool::capacity::registry::{
    Boxed, PoolRegistry, RegisteredPool, ServerUsage, SharedLimit, WaitQueue,
};
use crate::db::pool::cleanups::Cleanups;
use crate::db::pool::last_writes::LastWrites;
use crate::db::pool::login::{ConnectError, Login};
use crate::db::pool::row_security::RowSecurity;
use crate::db::pool::spares::recent_load::RecentLoad;
use crate::db::pool::spares::warm_up::{Forecast, warm};
use crate::db::pool::timeouts::{BACKGROUND_TIMEOUT, TRY_NEXT_AFTER};
use crate::db::rows::types::Types;
use crate::db::sql::Origin;
use crate::observe::{Event, emit};

const IDLE_LIFETIME: Duration = Duration::from_secs(60);
/// How long a used backend waits to be replaced, so that its exit and the next one's start do not
/// compete with the answer for the processors.
const REPLACEMENT_DELAY: Duration = Duration::from_millis(2);
/// Only a few [`Pool::visit`]s run at once. A visit that has no connection after this long lets the next
/// start, so that silent databases hold up no other. A visit with a connection gets three times as long.
const SLOW_VISIT: Duration = Duration::from_secs(1);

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
    /// The backend ran only generated statements.
    Anyone,
    /// The backend has read only plain tables since its last reset, and keeps its statements for more such reads.
    PlainReads,
    Caller(PrincipalId),
    /// The backend serves only further transactions of one call.
    Job(u64),
    /// The backend planned reviewed SQL for the start checks, and serves only more of those.
    Checks,
    Nobody,
}

impl Reuse {
    /// Whether the backend is closed after its call, so that the next call needs a new one.
    pub(super) fn uses_backend_up(&self) -> bool {
        matches!(self, Self::Nobody | Self::Job(_))
    }

    /// Whether work of this kind may run on an idle backend that is reserved for `kept_for`.
    fn may_take_backend(&self, kept_for: &Self) -> bool {
        kept_for == self
            || matches!((self, kept_for), (Self::Checks | Self::PlainReads, Self::Anyone))
    }
}

/// A call of many transactions. Its backend waits in the pool between them, and is closed when this value
/// is dropped.
pub struct Job {
    pool: Arc<Pool>,
    number: u64,
}

impl Job {
    pub fn new(pool: &Arc<Pool>) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        pool.waiting.lock().unwrap().jobs.insert(number);
        Self { pool: pool.clone(), number }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.pool.waiting.lock().unwrap().jobs.remove(&self.number);
        while let Some(backend) = self.pool.take_idle(|it| *it == Reuse::Job(self.number)) {
            self.pool.replace(backend);
        }
    }
}

pub struct Pool {
    pub login: Login,
    pub(in crate::db) types: Types,
    pub(in crate::db) row_security: Mutex<RowSecurity>,
    pub(in crate::db) last_writes: LastWrites,
    pub(in crate::db) recent_load: Mutex<RecentLoad>,
    settings: PoolSettings,
    /// One permit per backend, from before it starts until it has exited.
    pub(super) slots: Arc<Semaphore>,
    /// One permit per running call. Calls queue here in order, so a call that has a permit can find a slot
    /// soon.
    pub(super) call_permits: Arc<Semaphore>,
    /// One permit per write whose rows are captured. There are fewer than call permits, so that such writes
    /// cannot hold every connection while each waits for a second one.
    pub(in crate::db) capturing: Arc<Semaphore>,
    /// The one permit of a write that tries again because there was no second backend for its capture.
    pub(in crate::db) capturing_again: Arc<Semaphore>,
    /// The part of `call_permits` of each principal that has a call running or waiting.
    shares: Mutex<HashMap<PrincipalId, Weak<Semaphore>>>,
    pub(super) waiting: Mutex<Waiting>,
    pub(super) refilled: Notify,
    /// The one connection beyond `slots`, which only terminates a backend that ignores cancels.
    rescue: Arc<Semaphore>,
    pub(in crate::db) cleanups: Cleanups,
    registry: Arc<PoolRegistry>,
    usage: Mutex<ServerUsage>,
}

pub(super) struct Waiting {
    pub(super) idle: Vec<(Backend, Reuse, Instant)>,
    /// The backends that no call has used. Some may still be starting.
    pub(super) spares: VecDeque<JoinHandle<Option<Backend>>>,
    /// The numbers of the jobs that may need their backend again.
    pub(super) jobs: HashSet<u64>,
    pub(super) last_call: Instant,
    /// Backends that started before this time are not kept.
    pub(super) renewed: Instant,
    pub(super) closed: bool,
    /// See [`Pool::expect_call`].
    expects_call: bool,
}

impl Waiting {
    /// The index of each idle backend on `server` and the time of its last use, the oldest first. A job's
    /// backend only waits for the job's next transaction, and so is in use.
    fn idle_on(&self, server: &Route) -> impl Iterator<Item = (usize, Instant)> {
        self.idle.iter().enumerate().filter_map(|(index, (backend, reuse, since))| {
            let is_there = backend.connection.route().is_same_server(server);
            (is_there && !matches!(reuse, Reuse::Job(_))).then_some((index, *since))
        })
    }
}

impl Pool {
    /// Opens nothing: the first connection is that of the first call.
    pub fn new(
        login: Login,
        mut settings: PoolSettings,
        registry: &Arc<PoolRegistry>,
    ) -> Arc<Self> {
        if let Some(limit) = login.config().connection_limit() {
            settings.max_connections = settings.max_connections.min(limit);
        }
        let permits = |count| Arc::new(Semaphore::new(count));
        let (most, now) = (settings.max_connections, Instant::now());
        let (idle, spares) = Default::default();
        let pool = Arc::new(Self {
            cleanups: registry.cleanups_of(login.config().database()),
            login,
            types: Types::default(),
            row_security: Mutex::default(),
            last_writes: LastWrites::default(),
            recent_load: Mutex::default(),
            slots: permits(most),
            call_permits: permits(most),
            capturing: permits(settings.share.min(most).max(2) - 1),
            capturing_again: permits(1),
            shares: Mutex::default(),
            waiting: Mutex::new(Waiting {
                idle,
                spares,
                jobs: HashSet::new(),
                last_call: now,
                renewed: now,
                closed: false,
                expects_call: false,
            }),
            refilled: Notify::new(),
            rescue: permits(1),
            registry: registry.clone(),
            usage: Mutex::default(),
            settings,
        });
        registry.add(pool.clone());
        tokio::spawn(Self::reap(Arc::downgrade(&pool)));
        pool
    }

    /// Closes the idle backends and the spares, and keeps none from now on.
    pub fn close(&self) {
        self.waiting.lock().unwrap().closed = true;
        self.renew();
    }

    pub fn is_closed(&self) -> bool {
        self.waiting.lock().unwrap().closed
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

    /// The other connections to a server that went silent are dead too, and would each hold up a call.
    pub(in crate::db) fn went_silent(&self, route: &Route) {
        self.login.connector.went_silent(route);
        self.login.reachability.note(Err("it has gone silent"));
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

    /// How many connections serve a call, how many are open, and how many there may be.
    pub fn connections(&self) -> [usize; 3] {
        let most = self.settings.max_connections;
        [most - self.call_permits.available_permits(), most - self.slots.available_permits(), most]
    }

    /// Whether one caller may hold two connections at once.
    pub(in crate::db) fn has_room_for_two(&self) -> bool {
        self.settings.share.min(self.settings.max_connections) > 1
            && !self.login.server().is_limited_to_one
    }

    /// Forgets the names of types, since DDL such as `ALTER TYPE … RENAME` may have changed them.
    pub fn forget_types(&self) {
        self.types.forget();
    }

    pub(in crate::db) fn reuse(
        &self,
        origin: Origin,
        caller: Option<&PrincipalId>,
        job: Option<&Job>,
    ) -> Reuse {
        match caller {
            None if origin == Origin::Verbatim || self.keeps_for_checks() => Reuse::Checks,
            _ if origin == Origin::Generated => Reuse::Anyone,
            Some(caller) if self.settings.reuse_connections => Reuse::Caller(caller.clone()),
            _ => job.map_or(Reuse::Nobody, |job| Reuse::Job(job.number)),
        }
    }

    fn keeps_for_checks(&self) -> bool {
        self.waiting.lock().unwrap().idle.iter().any(|(_, kept_for, _)| *kept_for == Reuse::Checks)
    }

    /// Notes that a call is about to use up a backend.
    pub(super) fn note_load(&self, timeout: Duration) {
        let at_once = self.settings.max_connections - self.call_permits.available_permits();
        self.recent_load.lock().unwrap().note_call(at_once, timeout);
    }

    fn forecast(&self) -> Forecast {
        let row_security_query = self.row_security.lock().unwrap().query();
        let recent_load = self.recent_load.lock().unwrap();
        Forecast {
            timeout_ms: recent_load.timeout_ms,
            tables: recent_load.tables.clone(),
            warmup_queries: recent_load.warmup_queries(),
            row_security_query,
        }
    }

    /// A backend that was open already, and whether it is fresh.
    pub(super) async fn take_waiting(
        &self,
        reuse: &Reuse,
        max_wait: Duration,
    ) -> Option<(Backend, bool)> {
        loop {
            let own = self.take_idle(|kept_for| kept_for == reuse);
            let (backend, is_fresh) =
                match own.or_else(|| self.take_idle(|kept_for| reuse.may_take_backend(kept_for))) {
                    Some(backend) => (Some(backend), false),
                    None => (ready(self.take_spare()?, max_wait).await, true),
                };
            let Some(mut backend) = backend else { continue };
            match timeout(max_wait, backend.is_usable()).await {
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

    pub(super) fn take_idle(&self, fits: impl Fn(&Reuse) -> bool) -> Option<Backend> {
        let idle = &mut self.waiting.lock().unwrap().idle;
        let index = idle.iter().rposition(|(_, reuse, _)| fits(reuse))?;
        Some(idle.remove(index).0)
    }

    fn has_unused(&self) -> bool {
        let waiting = self.waiting.lock().unwrap();
        !waiting.idle.is_empty() || !waiting.spares.is_empty()
    }

    /// Closes a backend that a call has used up. Spares follow demand, and only this shows a need for more.
    pub(super) fn replace(self: &Arc<Self>, backend: Backend) {
        let Ok(runtime) = Handle::try_current() else { return };
        let has_spare =
            self.waiting.lock().unwrap().spares.front().is_some_and(JoinHandle::is_finished);
        let pool = self.clone();
        runtime.spawn(async move {
            if has_spare {
                sleep(REPLACEMENT_DELAY).await;
            }
            pool.open_spares();
            backend.close().await;
            pool.open_spares();
        });
    }

    /// Says that a call which needs a new backend waits for the start checks. Once those have logged in, its backend starts beside them.
    pub fn expect_call(&self) {
        self.waiting.lock().unwrap().expects_call = true;
    }

    /// A pooler's backend starts only when it is used.
    pub(super) fn has_logged_in(self: &Arc<Self>) {
        let is_expected = std::mem::take(&mut self.waiting.lock().unwrap().expects_call);
        if is_expected && self.has_room_for_two() && !self.login.server().is_pooler {
            self.start_spares(1, 1);
        }
    }

    /// Spares would take the room that calls wait for, so a full server gets none.
    fn open_spares(self: &Arc<Self>) {
        let PoolSettings { keeps_spares, reuse_connections, .. } = self.settings;
        let is_wanted = keeps_spares && !reuse_connections && !self.is_server_full();
        let wanted = if is_wanted { self.recent_load.lock().unwrap().spares() } else { 0 };
        let missing = wanted.saturating_sub(self.waiting.lock().unwrap().spares.len());
        // Making room for a spare that has no slot would close another pool's connection in vain.
        let missing = missing.min(self.slots.available_permits());
        idle_limit::make_room(&**self, missing, |room| self.start_spares(wanted, room));
    }

    /// Starts at most `room` spares, until there are `wanted`.
    fn start_spares(self: &Arc<Self>, wanted: usize, room: usize) {
        let mut waiting = self.waiting.lock().unwrap();
        let wanted = wanted.min(waiting.spares.len() + room);
        while !waiting.closed
            && waiting.spares.len() < wanted
            && let Ok(permit) = self.slots.clone().try_acquire_owned()
        {
            let pool = self.clone();
            let start = async move {
                let started = Backend::start(pool.clone(), permit, TRY_NEXT_AFTER).await;
                let mut backend = started
                    .map_err(|error| {
                        SharedLimit::after(pool.clone(), &error);
                        emit(Event::SpareFailed(&ToolError::from(error).message));
                    })
                    .ok()?;
                let is_idle =
                    pool.call_permits.available_permits() == pool.settings.max_connections;
                let forecast = is_idle.then(|| pool.forecast());
                warm(&mut backend.connection, &pool.login, forecast).await.ok()?.then_some(backend)
            };
            waiting
                .spares
                .push_back(tokio::spawn(async { timeout(BACKGROUND_TIMEOUT, start).await.ok()? }));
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

    /// A share lives as long as a call holds or awaits it, so past principals take no memory.
    pub(super) fn share_of(&self, caller: &PrincipalId) -> Arc<Semaphore> {
        let mut shares = self.shares.lock().unwrap();
        shares.get(caller).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(self.settings.share));
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(caller.clone(), Arc::downgrade(&share));
            share
        })
    }

    /// Starts a backend for a call. If the call gives up, the start goes on for a while and leaves a spare.
    /// Otherwise a database that takes longer to log in to than a call has could never be used.
    pub(super) async fn start(
        self: &Arc<Self>,
        permit: OwnedSemaphorePermit,
        max_wait: Duration,
    ) -> Option<Result<Backend, ConnectError>> {
        let (pool, (mut sender, receiver)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let mut start = Box::pin(Backend::start(pool.clone(), permit, max_wait));
            tokio::select! {
                started = &mut start => return drop(sender.send(started)),
                () = sender.closed() => {}
            }
            if let Ok(Ok(backend)) = timeout(BACKGROUND_TIMEOUT, start).await {
                let mut waiting = pool.waiting.lock().unwrap();
                if !waiting.closed {
                    waiting.last_call = Instant::now();
                    waiting.spares.push_back(tokio::spawn(async { Some(backend) }));
                    pool.refilled.notify_waiters();
                }
                drop(waiting);
                idle_limit::enforce(&*pool);
            }
        });
        receiver.await.ok()
    }

    /// Runs `work`, which uses `pools` but is no sign that calls will follow, such as the start
    /// checks. Only a few visits run at once, and a pool that held nothing is left empty again.
    pub async fn visit<T>(pools: &[Arc<Self>], work: impl Future<Output = T>) -> T {
        let Some(first) = pools.first() else { return work.await };
        let permit = first.registry.visits.acquire().await;
        let mut visit = pin!(async {
            let were_empty = Vec::from_iter(pools.iter().map(|pool| !pool.has_unused()));
            let outcome = work.await;
            for (pool, was_empty) in pools.iter().zip(were_empty) {
                while let Some(backend) = pool.take_idle(|it| was_empty || *it == Reuse::Checks) {
                    backend.close().await;
                }
            }
            outcome
        });
        for _ in 0..3 {
            if let Ok(outcome) = timeout(SLOW_VISIT, &mut visit).await {
                return outcome;
            }
            if pools.iter().all(|pool| pool.usage().is_empty()) {
                break;
            }
        }
        drop(permit);
        visit.await
    }

    /// The queue that the pool's calls have to join while its server is full.
    pub(super) fn wait_queue(&self) -> Option<WaitQueue> {
        self.usage().wait_queue()
    }

    /// Whether Postgres has lately refused a connection for lack of room.
    pub(in crate::db) fn is_server_full(&self) -> bool {
        self.wait_queue().is_some()
    }

    /// A spare may still be starting, so it counts for the server that the login has reached last.
    fn opens_spares_on(&self, server: &Route) -> bool {
        self.login.last_server().is_some_and(|(route, _)| route.is_same_server(server))
    }

    pub(super) fn has_idle_for(&self, reuse: &Reuse) -> bool {
        self.waiting
            .lock()
            .unwrap()
            .idle
            .iter()
            .any(|(_, kept_for, _)| reuse.may_take_backend(kept_for))
    }
}

impl RegisteredPool for Pool {
    fn login(&self) -> &Login {
        &self.login
    }

    fn registry(&self) -> &PoolRegistry {
        &self.registry
    }

    fn usage(&self) -> MutexGuard<'_, ServerUsage> {
        self.usage.lock().unwrap()
    }

    fn close_one(&self) -> Boxed<'_, bool> {
        Box::pin(async {
            let backend = match self.take_idle(|_| true) {
                Some(backend) => Some(backend),
                None => match self.take_spare() {
                    Some(spare) => ready(spare, TRY_NEXT_AFTER).await,
                    None => return false,
                },
            };
            if let Some(backend) = backend {
                backend.close().await;
            }
            true
        })
    }

    fn idle_on(&self, server: &Route) -> Vec<Instant> {
        let has_spares_there = self.opens_spares_on(server);
        let waiting = self.waiting.lock().unwrap();
        let spares = waiting.spares.iter().filter(|_| has_spares_there).map(|_| waiting.last_call);
        waiting.idle_on(server).map(|(_, since)| since).chain(spares).collect()
    }

    fn close_longest_idle_on(&self, server: &Route) {
        let has_spares_there = self.opens_spares_on(server);
        let mut waiting = self.waiting.lock().unwrap();
        // No idle backend was released after the last call, which is what a spare's age counts from.
        let oldest = waiting.idle_on(server).next();
        match oldest {
            Some((index, _)) => drop(waiting.idle.remove(index)),
            None if has_spares_there => drop(waiting.spares.pop_back()),
            None => {}
        }
    }

    fn rescue_permit(&self) -> Boxed<'_, OwnedSemaphorePermit> {
        Box::pin(async {
            match self.slots.clone().try_acquire_owned() {
                Ok(permit) => permit,
                Err(_) => acquire(&self.rescue).await,
            }
        })
    }
}

/// Waits for a spare that may still be starting. A spare that stalls is given up.
async fn ready(mut spare: JoinHandle<Option<Backend>>, max_wait: Duration) -> Option<Backend> {
    timeout(max_wait, &mut spare).await.inspect_err(|_| spare.abort()).ok()?.ok()?
}

pub(super) async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("the pool never closes a semaphore")
}
