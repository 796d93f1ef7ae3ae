//! How a call waits its turn, gets a backend from the pool, and gives it back.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::{Backend, Pool, Reuse, acquire};
use crate::error::Result;

/// One backend's exit and the next one's start would take the processors from the answer.
const ANSWER_FIRST: Duration = Duration::from_millis(2);

/// A call's hold on a backend. Dropped without [`Lease::release`], it closes the connection,
/// which covers errors and panics alike.
pub(in crate::db) struct Lease {
    pub backend: Backend,
    /// No call has used the backend.
    pub is_fresh: bool,
    /// It was open before the call, and so may have died unnoticed.
    pub was_waiting: bool,
    reuse: Reuse,
    turn: Turn,
}

/// A call's turn to have a backend.
pub(in crate::db) struct Turn {
    pool: Arc<Pool>,
    _permits: (Option<OwnedSemaphorePermit>, OwnedSemaphorePermit),
}

impl Pool {
    pub(in crate::db) async fn wait_turn(self: &Arc<Self>, caller: Option<usize>) -> Turn {
        let share = match caller {
            Some(caller) => Some(acquire(&self.shares[caller]).await),
            None => None,
        };
        Turn { pool: self.clone(), _permits: (share, acquire(&self.turns).await) }
    }
}

impl Turn {
    pub async fn lease(self, reuse: Reuse) -> Result<Lease> {
        let (pool, mut retries) = (&self.pool, 0..5);
        let (backend, is_fresh, was_waiting) = loop {
            let refilled = pool.refilled.notified();
            if let Some((backend, is_fresh)) = pool.take_waiting(reuse).await {
                break (backend, is_fresh, true);
            }
            let slot = match pool.free_slot().await {
                Some(slot) => slot,
                None => tokio::select! {
                    slot = acquire(&pool.slots) => slot,
                    () = refilled => continue,
                },
            };
            match Box::pin(pool.login.connect(None)).await {
                Err(error) if error.is_too_many_connections() && retries.next().is_some() => {
                    drop(slot);
                    pool.make_room().await;
                }
                connection => break (Backend { connection: connection?, slot }, true, false),
            }
        };
        Ok(Lease { backend, is_fresh, was_waiting, reuse, turn: self })
    }
}

impl Lease {
    /// Gives back an idle backend that must not be used again.
    pub fn retire(self) {
        Self { reuse: Reuse::Nobody, ..self }.release();
    }

    /// Gives back a backend whose session has been reset.
    pub fn release(self) {
        let Self { backend, reuse, turn, .. } = self;
        let pool = turn.pool.clone();
        let mut waiting = pool.waiting.lock().unwrap();
        waiting.last_call = Instant::now();
        if reuse != Reuse::Nobody && !waiting.closed && !pool.login.server().has_login_trigger {
            waiting.idle.push((backend, reuse, Instant::now()));
            drop(waiting);
            return pool.open_spares();
        }
        let is_burst = !waiting.spares.front().is_some_and(JoinHandle::is_finished);
        drop(waiting);
        tokio::spawn(async move {
            if !is_burst {
                sleep(ANSWER_FIRST).await;
            }
            pool.open_spares();
            drop(backend.close().await);
            pool.open_spares();
        });
    }
}
