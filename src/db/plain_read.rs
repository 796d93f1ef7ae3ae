//! The short path of `read_rows`: a read of a plain table, on a backend that keeps its statements.
//!
//! Other calls parse every statement anew and reset their session, since the functions of a policy, a view or an
//! index could leave something behind, or replace a named statement for the next caller. Reading a plain table runs
//! nobody's code, so neither is needed. The first read of a table on a backend proves that from the catalogs.
//!
//! Later reads learn from Postgres whether the proof still holds. Just before it, a *sentinel* is prepared: a
//! statement that names the table, and holds the constant `'now'`. After any change to the table, to an operator or
//! to the path, Postgres parses it again, and the constant becomes the start of the present transaction. The sentinel
//! then fails, and the read does not run.

use crate::base::error::Result;
use crate::db::deadline::GRACE;
use crate::db::fault::Fault;
use crate::db::pipeline::{queue_rollback_to_savepoint, send};
use crate::db::pool::Reuse;
use crate::db::report::{Report, Returned};
use crate::db::rows::budget::Cut;
use crate::db::rows::reader::Rows;
use crate::db::session::exchange::{Exchange, Overflow};
use crate::db::session::target::Target;
use crate::db::session::{binding, ending, notices, opening, reply};
use crate::db::sql::{Origin, Sql};

/// The proof has to see all that was committed before the sentinel was prepared.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY";
/// A read that meets a lock fails, and is left to the long path, which can tell who holds that lock.
const NO_WAITING: &str = "SET LOCAL lock_timeout = 1";

pub struct PlainRead<'r> {
    /// Locks the table, so that it stays as the sentinel has found it.
    pub lock: Sql,
    pub sentinel: Sql,
    /// Makes two queries that fail unless the table is as `statement` supposes, and unless it is plain. The second runs
    /// under a pinned path.
    pub proof: &'r (dyn Fn() -> [Sql; 2] + Sync),
    pub statement: &'r Sql,
    /// A word that stands for the state of the table which the proof is about.
    pub version: &'r str,
    /// It looks one row up by a unique key, so one plan serves for any value.
    pub is_lookup: bool,
    pub clip: Option<usize>,
}

/// Whether the call could take the short path for `statement`. A pooler gives each transaction another backend, and the
/// other cases need statements that this path does not send.
pub fn is_open_to(target: &Target, statement: &Sql) -> bool {
    let server = target.pool.login.server();
    !(server.is_pooler || server.has_login_trigger || target.has_context())
        && target.limits.cost.is_none()
        && !binding::needs_types(statement)
}

pub async fn run(target: Target<'_>, read: &PlainRead<'_>) -> Result<Returned> {
    let mut rows = Rows::new(target.limits.rows, target.limits.bytes);
    rows.clip = read.clip;
    let outcome = async {
        loop {
            let mut lease = opening::lease(target, Reuse::PlainReads).await?;
            lease.backend.connection.outbox().prepare_recurring();
            // A new backend has yet to show its time zone.
            let is_instant = read.is_lookup && !lease.is_fresh;
            let mut exchange =
                opening::open_as(target, lease, Origin::Generated, BEGIN, is_instant);
            match target.deadline.guard(GRACE, ask(&mut exchange, read, &mut rows)).await {
                Ok(report) if !exchange.is_running => {
                    exchange.lease.release();
                    return Ok(report);
                }
                Err(fault) if exchange.was_stale(&fault) && rows.count == 0 => {}
                outcome => {
                    exchange.outbox().close_prepared();
                    if outcome.is_ok() {
                        // Its rollback has been sent already.
                        exchange.queue_reset();
                        exchange.sync();
                    }
                    return ending::end(exchange, outcome).await;
                }
            }
        }
    };
    let report =
        outcome.await.map_err(|fault| target.explain(fault.of_statement(read.statement)))?;
    Ok(Returned { rows, report })
}

async fn ask(
    exchange: &mut Exchange<'_>,
    read: &PlainRead<'_>,
    rows: &mut Rows,
) -> Result<Report, Fault> {
    // A named statement keeps the types of its parameters, so each version of the table needs its own.
    let [sentinel, statement] = [&read.sentinel, read.statement]
        .map(|sql| sql.followed_by(&format!("/* {} */", read.version)));
    opening::check_identity(exchange).await?;
    exchange.connection().take_notices();
    send(exchange.outbox(), NO_WAITING);
    binding::send(exchange, &read.lock).await?;
    if exchange.outbox().is_prepared(sentinel.as_str()) {
        binding::send(exchange, &sentinel).await?;
    } else {
        exchange.outbox().prepare(sentinel.as_str())?;
        let [is_unchanged, is_plain] = (read.proof)();
        binding::send(exchange, &is_unchanged).await?;
        reply::queue_savepoint_with(exchange.outbox(), &reply::PINNED);
        binding::send(exchange, &is_plain).await?;
        queue_rollback_to_savepoint(exchange.outbox());
    }
    let values = binding::values(exchange, &statement).await?.values;
    let reply = reply::harmless_statement(exchange.outbox(), &statement, &values, read.is_lookup)?;
    send(exchange.outbox(), "ROLLBACK");
    exchange.sync();

    exchange.opened().await?;
    reply.read(exchange, rows, Overflow::Stop).await.map_err(|fault| fault.within(&statement))?;
    exchange.check_encoding(rows)?;
    // The statement's own `LIMIT` ends it right after the row that is too many.
    if !matches!(rows.cut, Some(Cut::Bytes { .. })) {
        exchange.catch_up().await?;
        exchange.is_running = false;
    }
    Ok(Report { notices: notices::take(exchange), ..Report::default() })
}
