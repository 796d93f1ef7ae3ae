//! One backend of a pool, which holds its slot from before it starts until it is gone.

mod connection;
pub(super) mod removal;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use adaptive_pg_wire::Route;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::db::pool::backend::connection::BackendConnection;
use crate::db::pool::backend::removal::remove;
use crate::db::pool::capacity::registry::{RegisteredPool, Slot};
use crate::db::pool::login::{ConnectError, Destination};

/// How long a single host is trusted to be still a primary, or still a standby, before it is asked again.
const ROLE_LIFETIME: Duration = Duration::from_secs(1);
/// How long `prefer-standby` makes do with a connection to a primary before it looks for a standby again.
const SECOND_CHOICE_LIFETIME: Duration = Duration::from_secs(5);

/// However this value is dropped, the backend is stopped, and only then is its slot free. Closing the
/// socket would not do: a `COMMIT` that waits for a synchronous standby never notices that.
pub(in crate::db) struct Backend(Option<Box<BackendConnection>>);

impl Backend {
    /// Logs in, giving each host `max_wait` before the next is tried. The caller bounds the total time.
    pub(in crate::db::pool) async fn start(
        pool: Arc<dyn RegisteredPool>,
        permit: OwnedSemaphorePermit,
        max_wait: Duration,
    ) -> Result<Self, ConnectError> {
        let started = Instant::now();
        let reachability = &pool.login().reachability;
        let note = |error: &ConnectError| {
            // A server that has no free connection is busy, and not down.
            if error.reached_limit().is_none() {
                reachability.note(Err(&error.to_string()));
            }
        };
        let connection =
            pool.login().connect(Destination::Search(max_wait)).await.inspect_err(note)?;
        let slot = Slot::new(pool.clone(), permit, connection.route());
        let opened = BackendConnection {
            connection,
            transaction: None,
            started,
            role_checked: started,
            slot,
        };
        let mut backend = Self(Some(Box::new(opened)));
        pool.login().probe(&mut backend.connection).await.inspect_err(note)?;
        reachability.note(Ok(()));
        Ok(backend)
    }

    /// Whether a backend that has waited can serve a call. With several hosts this costs a round
    /// trip, since a call can move to another host only before its statement is sent.
    pub(in crate::db::pool) async fn is_usable(&mut self) -> bool {
        let BackendConnection { connection, started, role_checked, slot, .. } = &mut **self;
        let connector = &slot.pool.login().connector;
        let is_due = connector.has_several_hosts()
            && connector.is_second_choice(connection)
            && started.elapsed() > SECOND_CHOICE_LIFETIME;
        if is_due || !connection.is_quiet() {
            return false;
        }
        if connector.has_several_hosts()
            || connector.has_target() && role_checked.elapsed() > ROLE_LIFETIME
        {
            *role_checked = Instant::now();
            return connection.still_fits().await;
        }
        true
    }

    /// Drops the backend, and waits until its process has exited.
    pub(in crate::db::pool) async fn close(mut self) {
        let _ = self.start_removal(None).await;
    }

    /// Drops an unused backend. On a `silent` server nothing could confirm its exit, and the call
    /// that moves to another host needs the slot, so there the socket is just closed.
    pub(in crate::db::pool) fn close_unless_on(mut self, silent: &Route) {
        if self.connection.route() == silent {
            drop(self.take());
        }
    }

    /// Drops a busy backend, and waits for the first attempts to stop it. Returns whether Postgres
    /// showed any sign of life.
    pub(in crate::db::pool) async fn abandon(mut self) -> bool {
        let (sender, answered) = oneshot::channel();
        self.start_removal(Some(sender));
        answered.await.unwrap_or(false)
    }

    /// The removal is a task of its own, so it goes on if the call that began it is cancelled.
    fn start_removal(&mut self, answered: Option<oneshot::Sender<bool>>) -> JoinHandle<()> {
        tokio::spawn(remove(self.take(), answered))
    }

    fn take(&mut self) -> Box<BackendConnection> {
        self.0.take().expect(HAS_CONNECTION)
    }
}

const HAS_CONNECTION: &str = "only a method that consumes the backend takes its connection";

impl Drop for Backend {
    fn drop(&mut self) {
        if self.0.is_some() && Handle::try_current().is_ok() {
            self.start_removal(None);
        }
    }
}

impl Deref for Backend {
    type Target = BackendConnection;

    fn deref(&self) -> &BackendConnection {
        self.0.as_ref().expect(HAS_CONNECTION)
    }
}

impl DerefMut for Backend {
    fn deref_mut(&mut self) -> &mut BackendConnection {
        self.0.as_mut().expect(HAS_CONNECTION)
    }
}
