//! How a call waits its turn, gets a backend from the pool, and gives it back.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout};

use crate::base::error::{Result, ToolError};
use crate::base::names::PrincipalId;
use crate::db::deadline::Deadline;
use crate::db::pool::backend::Backend;
use crate::db::pool::capacity::idle_limit;
use crate::db::pool::capacity::registry::SharedLimit;
use crate::db::pool::connections::{Pool, Reuse, acquire};
use crate::db::pool::timeouts::TRY_NEXT_AFTER;

/// With a shorter wait, a healthy host on a busy machine would pass for a silent one.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);

/// A call's hold on a backend. Dropped without [`Lease::release`], the lease stops whatever the backend
/// still does and closes it, which covers errors and panics alike.
pub(in crate::db) struct Lease {
    pub backend: Backend,
    /// No call has used the backend.
    pub is_fresh: bool,
    /// The backend was open before the call, and so may have died unnoticed.
    pub was_waiting: bool,
    /// When the call got the backend.
    pub since: Instant,
    reuse: Reuse,
    call_permit: CallPermit,
}

/// Allows one call to hold a backend, within the limits of the pool and of the caller.
pub(in crate::db) struct CallPermit {
    pool: Arc<Pool>,
    _permits: (Option<OwnedSemaphorePermit>, OwnedSemaphorePermit),
}

impl CallPermit {
    pub async fn wait(pool: &Arc<Pool>, caller: Option<&PrincipalId>) -> Self {
        let share = match caller {
            Some(caller) => Some(acquire(&pool.share_of(&caller.without_context())).await),
            None => None,
        };
        let permits = (share, acquire(&pool.call_permits).await);
        Self { pool: pool.clone(), _permits: permits }
    }

    /// Takes a backend that waits, or else starts one. Where Postgres has no room for it, the call
    /// waits for our own connections.
    pub async fn lease(self, reuse: Reuse, deadline: &Deadline) -> Result<Lease> {
        let (pool, asked) = (&self.pool, Instant::now());
        if reuse.uses_backend_up() {
            pool.note_load(deadline.timeout());
        }
        // This is a quarter of the time left, so that a dead idle connection and then a silent host
        // still leave half for the statement.
        let max_wait = (deadline.left() / 4).clamp(SHORTEST_WAIT, TRY_NEXT_AFTER);
        let mut place = match pool.wait_queue() {
            Some(wait_queue) => Some(wait_queue.lock_owned().await),
            None => None,
        };
        let (backend, is_fresh, was_waiting) = loop {
            let refilled = pool.refilled.notified();
            if let Some((backend, is_fresh)) = pool.take_waiting(&reuse, max_wait).await {
                break (backend, is_fresh, true);
            }
            let permit = match pool.slots.clone().try_acquire_owned() {
                Ok(permit) => permit,
                Err(_) => {
                    // This wait is for the pool's own limit, which must not hold up other pools.
                    place = None;
                    // An idle backend that is kept for someone else gives up its slot.
                    drop(pool.take_idle(|_| true));
                    tokio::select! {
                        permit = acquire(&pool.slots) => permit,
                        () = refilled => continue,
                    }
                }
            };
            let (tried, started) = (Instant::now(), pool.start(permit, max_wait).await);
            let error = match started.ok_or_else(|| ToolError::internal("connecting panicked"))? {
                Ok(backend) => {
                    pool.has_logged_in();
                    break (backend, true, false);
                }
                Err(error) => error,
            };
            let Some(shared_limit) = SharedLimit::after(pool.clone(), &error) else {
                return Err(error.into());
            };
            let may_retry = async {
                if place.is_some() {
                    return shared_limit
                        .wait_for_room(|| pool.has_idle_for(&reuse), asked, tried)
                        .await;
                }
                place = Some(shared_limit.wait_queue.clone().lock_owned().await);
                true
            };
            if deadline.left().is_zero() || timeout(deadline.left(), may_retry).await != Ok(true) {
                return Err(error.into());
            }
        };
        let since = Instant::now();
        Ok(Lease { backend, is_fresh, was_waiting, since, reuse, call_permit: self })
    }
}

impl Lease {
    /// Gives up a backend that is still busy. Returns whether Postgres showed any sign of life.
    pub async fn abandon(self) -> bool {
        self.backend.abandon().await
    }

    /// Gives back a backend whose session has been reset.
    pub fn release(self) {
        let Self { mut backend, reuse, call_permit, .. } = self;
        backend.transaction = None;
        let pool = call_permit.pool.clone();
        let mut waiting = pool.waiting.lock().unwrap();
        waiting.last_call = Instant::now();
        let is_wanted = match reuse {
            Reuse::Job(number) => waiting.jobs.contains(&number),
            _ => reuse != Reuse::Nobody,
        };
        let is_reusable = is_wanted && !pool.login.server().has_login_trigger;
        if is_reusable && !waiting.closed && backend.started >= waiting.renewed {
            waiting.idle.push((backend, reuse, Instant::now()));
            drop(waiting);
            idle_limit::enforce(&*pool);
            return pool.refilled.notify_waiters();
        }
        drop(waiting);
        if reuse.uses_backend_up() {
            pool.replace(backend);
        }
    }
}
