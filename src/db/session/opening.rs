//! What comes before a caller's statement: a backend, a transaction and its settings.

use std::time::Duration;

use adaptive_pg_wire::{self as wire, Connection, Outbox};

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::db::Target;
use crate::db::pipeline::{PIN_PATH, ask, queue_reset, send};
use crate::db::pool::login::Login;
use crate::db::pool::stored::Timeouts;
use crate::db::session::deadline::GRACE;
use crate::db::session::exchange::Exchange;
use crate::db::session::fault::Fault;

/// Local, since poolers refuse them at startup. `DateStyle = ISO` changes only the output, and
/// `TimeZone` is left alone.
const SETTINGS: [&str; 2] = ["SET LOCAL DateStyle = ISO", "SET LOCAL extra_float_digits = 3"];
/// A busy backend does not otherwise notice that we have gone.
const CHECK_CONNECTION: &str = "SET LOCAL client_connection_check_interval = 250";

/// As a query it also takes the snapshot, after which the transaction can no longer be made
/// `READ WRITE`.
const BACKEND: &str = "SELECT pg_catalog.pg_backend_pid(), pg_catalog.now()";

/// Makes `PREPARE TRANSACTION` fail, which would leave a transaction that outlives the connection.
pub(in crate::db) const READ_GUARD: &str = "DECLARE apm_guard CURSOR WITH HOLD FOR SELECT";

pub(in crate::db) const IDENTITY: &str = "SELECT pg_catalog.concat(s.system_identifier, ':', d.oid)
    FROM pg_catalog.pg_control_system() s, pg_catalog.pg_database d
    WHERE d.datname OPERATOR(pg_catalog.=) pg_catalog.current_database()";

impl Target<'_> {
    /// Runs `work`, which mostly waits to connect, within the call's timeout.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.connecting(work).await.map_err(|fault| fault.explain(self))
    }

    /// Runs `work`, which computes and yields, until the call is cancelled or its timeout passes.
    pub async fn computing<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let outcome = self.deadline.guard(Duration::ZERO, async { Ok(work.await) }).await;
        outcome.map_err(|fault| fault.explain(self))
    }

    async fn connecting<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T, Fault> {
        let outcome = self.deadline.guard(GRACE, async { Ok(work.await?) }).await;
        outcome.map_err(|fault| match fault {
            Fault::TimedOut => ToolError::connection(self.late("cannot connect")).into(),
            fault => fault,
        })
    }

    fn late(&self, what: &str) -> String {
        format!("{what} within the timeout of {:?}.", self.deadline.timeout())
    }
}

impl<'a> Exchange<'a> {
    /// Waits for a backend, and queues `begin` and the opening. Nothing is sent yet.
    pub async fn open(target: Target<'a>, verbatim: bool, begin: &str) -> Result<Self, Fault> {
        let Target { pool, caller, deadline, .. } = target;
        let turn = deadline.guard(Duration::ZERO, async { Ok(pool.wait_turn(caller).await) });
        let turn = turn.await.map_err(|fault| match fault {
            Fault::TimedOut => Fault::refused(
                Refusal::NoFreeConnection,
                target.late("none of max_connections became free"),
            ),
            fault => fault,
        })?;
        let lease = turn.lease(pool.reuse(verbatim, caller), deadline);
        let mut exchange = Self::new(target, target.connecting(lease).await?);
        // The server's own checks are no call, and a timeout meant for calls must not fail them.
        let stored =
            if caller.is_some() { pool.login.stored.recent() } else { Some(Timeouts::NONE) };
        exchange.obey(stored.unwrap_or(Timeouts::NONE));
        exchange.lease.reads_stored = stored.is_none();
        queue_opening(exchange.outbox(), &pool.login, begin, &deadline.statement_timeout(), stored);
        Ok(exchange)
    }

    /// Reads the opening's reply, unless that is done. It tells whom to terminate if need be.
    pub async fn opened(&mut self) -> Result<(), Fault> {
        if self.backend.is_some() {
            return Ok(());
        }
        self.backend = Some(self.record().await?);
        self.lease.backend.transaction = self.backend.clone();
        if self.lease.reads_stored {
            let pool = self.target.pool;
            // If the catalog has just been revoked, the probe of a new connection finds that out.
            let rows = self.records().await.inspect_err(|_| pool.renew())?;
            let (timeouts, has_changed) = pool.login.stored.learn(rows);
            self.obey(timeouts);
            if has_changed {
                // `ALTER ROLE … SET` reaches only the sessions that start after it.
                pool.renew();
            }
        }
        Ok(())
    }

    fn obey(&self, stored: Timeouts) {
        if let Some(timeout) = stored.statement {
            self.target.deadline.shorten(self.lease.since, timeout);
        }
    }

    /// Whether `fault` shows only that the connection had died while it waited in the pool.
    pub fn was_stale(&self, fault: &Fault) -> bool {
        self.lease.was_waiting
            && self.backend.is_none()
            && matches!(fault, Fault::Broken(_) | Fault::Terminated(_))
    }

    /// Refuses another database than the call expects, at the cost of a round trip.
    pub async fn check_identity(&mut self) -> Result<(), Fault> {
        let Some(expected) = self.target.identity else { return Ok(()) };
        ask(self.outbox(), IDENTITY, &[]);
        self.sync();
        self.opened().await?;
        let (identity,): (String,) = self.record().await?;
        if identity != expected {
            return Err(other_database().into());
        }
        Ok(())
    }
}

pub fn other_database() -> ToolError {
    ToolError::refused(
        Refusal::OtherDatabase,
        "the object id is not that of this database, which may have been dropped and made again. \
         List the databases again.",
    )
}

/// A new backend first has to fill its catalog caches, so a spare does that before its call.
pub(in crate::db) async fn warm(
    connection: &mut Connection,
    login: &Login,
) -> Result<(), wire::Error> {
    let (outbox, server) = (connection.outbox(), login.server());
    // A deferrable one would wait for other sessions' writes.
    queue_opening(outbox, login, "BEGIN READ ONLY, NOT DEFERRABLE", "5000", Some(Timeouts::NONE));
    send(outbox, READ_GUARD);
    send(outbox, PIN_PATH);
    WARM_UP.iter().for_each(|sql| ask(outbox, sql, &[]));
    outbox.sync();
    send(outbox, "ROLLBACK");
    // Only a pooler's backend has a past, and a reset would undo what a login trigger has set.
    if server.is_pooler {
        queue_reset(outbox, server);
    }
    outbox.sync();
    connection.drain().await
}

/// Uses what most queries do: a scan with and without an index, statistics, a sort, and the
/// comparison and printing of the common types. It reads only what every login may.
const WARM_UP: [&str; 2] = [
    "SELECT attnum::int4, attnum::int8, attnum::numeric, attname::text, attname::varchar,
      attnotnull, now(), now()::timestamp, now()::date
    FROM pg_catalog.pg_attribute WHERE attrelid = 1259 AND attnum = 1",
    "SELECT * FROM (SELECT oid::int4 a, oid::int8 b, amname::text c FROM pg_catalog.pg_am) t
    WHERE a = 403 AND b = 403 AND a <= 403 AND b > 0 AND c = 'btree' ORDER BY a LIMIT 1",
];

/// `timeout` is ours, in milliseconds. Without `stored`, Postgres is asked for its timeouts.
fn queue_opening(
    outbox: &mut Outbox,
    login: &Login,
    begin: &str,
    timeout: &str,
    stored: Option<Timeouts>,
) {
    let server = login.server();
    send(outbox, begin);
    if let Some(stored) = stored {
        stored.queue_lower(outbox, timeout);
    }
    login.session.queue(outbox, server);
    let watch = server.checks_connection.then_some(CHECK_CONNECTION);
    SETTINGS.into_iter().chain(watch).for_each(|setting| send(outbox, setting));
    ask(outbox, BACKEND, &[]);
    if stored.is_none() {
        Timeouts::queue_reading(outbox, timeout, server.shows_stored_settings);
    }
    // Replies wait for a Sync, so the pid would not arrive while the statement hangs.
    outbox.flush();
}
