//! What comes before a caller's statement: a backend, a transaction and its settings.

use std::time::Duration;

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::{Values, ask, borrowed};
use crate::db::pool::login::caller_settings::CallerSettings;
use crate::db::pool::login::preamble::{
    OpeningReplies, ask_for_backend, queue_first_settings, queue_opening,
};
use crate::db::pool::login::stored_settings::Timeouts;
use crate::db::pool::{CallPermit, Lease, Reuse};
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, One, Reply};
use crate::db::session::target::Target;
use crate::db::sql::{Origin, Sql};
use crate::db::status::Backend;

pub(in crate::db) const IDENTITY: &str = "SELECT pg_catalog.concat(s.system_identifier, ':', d.oid)
    FROM pg_catalog.pg_control_system() s, pg_catalog.pg_database d
    WHERE d.datname OPERATOR(pg_catalog.=) pg_catalog.current_database()";

/// Waits for a backend, and queues `begin` and the opening. Nothing is sent yet.
pub async fn open<'a>(
    target: Target<'a>,
    origin: Origin,
    begin: &str,
) -> Result<Exchange<'a>, Fault> {
    let reuse = target.pool.reuse(origin, target.caller, target.job);
    Ok(open_on(target, lease(target, reuse).await?, origin, begin))
}

/// Waits for the call's turn, and then for a backend.
pub async fn lease(target: Target<'_>, reuse: Reuse) -> Result<Lease, Fault> {
    let Target { pool, caller, deadline, .. } = target;
    target.status.inspect(|status| status.update(|it| it.is_queued = true));
    let call_permit = deadline.guard(Duration::ZERO, async {
        pool.cleanups.done().await;
        Ok(CallPermit::wait(pool, caller).await)
    });
    let call_permit = call_permit.await.map_err(|fault| target.in_queue(fault))?;
    target.status.inspect(|status| status.update(|it| it.is_queued = false));
    target.connecting(call_permit.lease(reuse, deadline)).await
}

/// Queues `begin` and the opening on a backend that is in no transaction.
pub fn open_on<'a>(target: Target<'a>, lease: Lease, origin: Origin, begin: &str) -> Exchange<'a> {
    open_as(target, lease, origin, begin, false)
}

/// Like [`open_on`]. The backend of a statement that `is_instant` need not be found while it runs, so Postgres is not
/// asked for it, and answers in one piece.
pub fn open_as<'a>(
    target: Target<'a>,
    mut lease: Lease,
    origin: Origin,
    begin: &str,
    is_instant: bool,
) -> Exchange<'a> {
    let Target { pool, caller, deadline, .. } = target;
    // The server's own checks are no call, and a timeout meant for calls must not fail them.
    let stored = if caller.is_some() { pool.login.stored.recent() } else { Some(Timeouts::NONE) };
    if let Some(timeout) = stored.and_then(|stored| stored.statement) {
        deadline.shorten(lease.since, timeout);
    }
    let (outbox, timeout) = (lease.backend.connection.outbox(), deadline.statement_timeout());
    queue_opening(outbox, &pool.login, begin, timeout, stored, caller_settings(target, origin));
    let opening = match is_instant && stored.is_some() {
        true => OpeningReplies::default(),
        false => ask_for_backend(outbox, &pool.login, timeout, stored),
    };
    Exchange::new(target, lease, opening)
}

fn caller_settings(target: Target<'_>, origin: Origin) -> Option<CallerSettings<'_>> {
    let Target { caller, call_id, deadline, tenancy, .. } = target;
    Some(CallerSettings { caller: caller?, call_id, time_left: deadline.left(), tenancy, origin })
}

impl Exchange<'_> {
    /// Goes back to the role and the settings with which the call began. None of the caller's SQL may follow.
    pub fn queue_first_settings(&mut self) {
        let (target, timeout) = (self.target, self.target.deadline.statement_timeout());
        let settings = caller_settings(target, Origin::Generated);
        queue_first_settings(self.outbox(), &target.pool.login, timeout, settings);
    }

    /// Queues a statement right behind the opening, whose failure means that nothing after it has run.
    pub fn queue_guard(&mut self, sql: &Sql, values: &Values) {
        ask(self.outbox(), sql.as_str(), &borrowed(values));
        self.guard = Some(self.outbox().describes());
    }

    /// Reads the replies to the opening and to any guard, unless that is done.
    pub async fn opened(&mut self) -> Result<(), Fault> {
        self.read_opening().await?;
        let Some(position) = self.guard.take() else { return Ok(()) };
        match Reply::<One<(i32,)>>::at(position).read(self).await {
            Err(fault @ Fault::Server(_)) => {
                Err(self.target.explain(fault).with(|it| it.is_of_guard = true).into())
            }
            outcome => outcome.map(drop),
        }
    }

    /// The reply names the backend to terminate if need be.
    async fn read_opening(&mut self) -> Result<(), Fault> {
        let Some(position) = self.opening.backend.filter(|_| self.backend.is_none()) else {
            return Ok(());
        };
        let (pid, start, lock_timeout) = Reply::<One<_>>::at(position).read(self).await?;
        self.backend = Some((pid, start));
        self.lease.backend.transaction = self.backend.clone();
        let Target { pool, status, tables, .. } = self.target;
        // Only a new backend is sure to have the login's own zone, and none that a call has set.
        if self.lease.is_fresh {
            pool.login.note_time_zone(self.connection().time_zone());
        }
        if let Some(status) = status {
            let backend = Backend {
                pool: pool.clone(),
                pid,
                lock_timeout,
                is_narrowed: tables.is_some() || self.target.has_context(),
            };
            status.update(|it| it.backend = Some(backend));
        }
        if let Some(position) = self.opening.stored {
            // If the catalog has just been revoked, the probe of a new connection finds that out.
            let rows =
                Reply::<Vec<_>>::at(position).read(self).await.inspect_err(|_| pool.renew())?;
            let (timeouts, has_changed) = pool.login.stored.learn(rows);
            self.obey(timeouts);
            if has_changed {
                // `ALTER ROLE … SET` reaches only the sessions that start after it.
                pool.renew();
            }
        }
        Ok(())
    }

    /// Holds the call to a timeout that a DBA has stored in Postgres.
    fn obey(&self, stored: Timeouts) {
        if let Some(timeout) = stored.statement {
            self.target.deadline.shorten(self.lease.since, timeout);
        }
    }
}

/// Refuses another database than the call expects, at the cost of a round trip.
pub async fn check_identity(exchange: &mut Exchange<'_>) -> Result<(), Fault> {
    let Some(expected) = exchange.target.identity else { return Ok(()) };
    let identity = reply::row(exchange.outbox(), IDENTITY, &[]);
    exchange.sync();
    exchange.opened().await?;
    let (identity,): (String,) = identity.read(exchange).await?;
    if identity != expected {
        return Err(other_database().into());
    }
    Ok(())
}

pub fn other_database() -> ToolError {
    ToolError::refused(
        Refusal::OtherDatabase,
        "the object id is not that of this database, which may have been dropped and made again. \
         List the databases again.",
    )
}
