//! How a call waits its turn, gets a backend from the pool, and gives it back.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::backend::Backend;
use super::connections::{Pool, Reuse, acquire};
use super::idle_limit;
use super::neighbours::Crowd;
use super::patience::TRY_NEXT_AFTER;
use crate::base::error::{Result, ToolError};
use crate::base::names::PrincipalId;
use crate::db::deadline::Deadline;

/// Below this, a healthy host on a busy machine would pass for a silent one.
const LEAST_PATIENCE: Duration = Duration::from_millis(250);
/// How long a used backend waits to be replaced, so that its exit and the next one's start do not
/// compete with the answer for the processors.
const ANSWER_FIRST: Duration = Duration::from_millis(2);

/// A call's hold on a backend. Dropped without [`Lease::release`], it stops whatever the
/// backend still does and closes it, which covers errors and panics alike.
pub(in crate::db) struct Lease {
    pub backend: Backend,
    /// No call has used the backend.
    pub is_fresh: bool,
    /// It was open before the call, and so may have died unnoticed.
    pub was_waiting: bool,
    /// When the call got it.
    pub since: Instant,
    reuse: Reuse,
    turn: Turn,
}

/// A call's turn to have a backend.
pub(in crate::db) struct Turn {
    pool: Arc<Pool>,
    _permits: (Option<OwnedSemaphorePermit>, OwnedSemaphorePermit),
}

impl Turn {
    pub async fn wait(pool: &Arc<Pool>, caller: Option<&PrincipalId>) -> Self {
        let share = match caller {
            Some(caller) => Some(acquire(&pool.share_of(&caller.without_context())).await),
            None => None,
        };
        let permits = (share, acquire(&pool.turns).await);
        Self { pool: pool.clone(), _permits: permits }
    }

    /// Takes a backend that waits, or else starts one. Where Postgres has no room for it, the call
    /// waits for our own connections.
    pub async fn lease(self, reuse: Reuse, deadline: &Deadline) -> Result<Lease> {
        let (pool, asked) = (&self.pool, Instant::now());
        if reuse == Reuse::Nobody {
            pool.note_demand(deadline.timeout());
        }
        // This is a quarter of the time left, so that a dead idle connection and then a silent host
        // still leave half for the statement.
        let patience = (deadline.left() / 4).clamp(LEAST_PATIENCE, TRY_NEXT_AFTER);
        let mut place = match pool.line() {
            Some(line) => Some(line.lock_owned().await),
            None => None,
        };
        let (backend, is_fresh, was_waiting) = loop {
            let refilled = pool.refilled.notified();
            if let Some((backend, is_fresh)) = pool.take_waiting(&reuse, patience).await {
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
            let (tried, started) = (Instant::now(), pool.start(permit, patience).await);
            let error = match started.ok_or_else(|| ToolError::internal("connecting panicked"))? {
                Ok(backend) => break (backend, true, false),
                Err(error) => error,
            };
            let Some(crowd) = Crowd::after(pool.clone(), &error) else { return Err(error.into()) };
            let may_retry = async {
                if place.is_some() {
                    return crowd.wait_for_room(|| pool.has_idle_for(&reuse), asked, tried).await;
                }
                place = Some(crowd.line.clone().lock_owned().await);
                true
            };
            if deadline.left().is_zero() || timeout(deadline.left(), may_retry).await != Ok(true) {
                return Err(error.into());
            }
        };
        let since = Instant::now();
        Ok(Lease { backend, is_fresh, was_waiting, since, reuse, turn: self })
    }
}

impl Lease {
    /// Gives up a backend that is still busy. Returns whether Postgres showed any sign of life.
    pub async fn abandon(self) -> bool {
        self.backend.abandon().await
    }

    /// Gives back a backend whose session has been reset.
    pub fn release(self) {
        let Self { mut backend, reuse, turn, .. } = self;
        backend.transaction = None;
        let pool = turn.pool.clone();
        let mut waiting = pool.waiting.lock().unwrap();
        waiting.last_call = Instant::now();
        let is_reusable = reuse != Reuse::Nobody && !pool.login.server().has_login_trigger;
        if is_reusable && !waiting.closed && backend.started >= waiting.renewed {
            waiting.idle.push((backend, reuse, Instant::now()));
            drop(waiting);
            idle_limit::enforce(&*pool);
            return pool.refilled.notify_waiters();
        }
        // Spares follow demand: only a caller that has used up a backend shows a need for more.
        if reuse != Reuse::Nobody {
            return;
        }
        let is_burst = !waiting.spares.front().is_some_and(JoinHandle::is_finished);
        drop(waiting);
        tokio::spawn(async move {
            if !is_burst {
                sleep(ANSWER_FIRST).await;
            }
            pool.open_spares();
            backend.close().await;
            pool.open_spares();
        });
    }
}
