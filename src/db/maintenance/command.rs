//! Sends one command of `maintain`, on a backend of its own.

use std::time::Duration;

use adaptive_pg_wire::SqlState;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::base::cancel::Cancel;
use crate::base::error::{Category, Result, ToolError};
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::db::deadline::{Deadline, GRACE};
use crate::db::fault::Fault;
use crate::db::pipeline::{BEGIN_READ, send};
use crate::db::read;
use crate::db::rows::reader::Rows;
use crate::db::session::exchange::{Exchange, Overflow};
use crate::db::session::reply::{self, Reply};
use crate::db::session::target::Target;
use crate::db::session::{ending, notices, opening};
use crate::db::sql::{Origin, Param, Sql};

/// A command that blocks others waits only this long for its lock. It then lets the sessions behind it
/// through, and tries again a limited number of times.
const LOCK_WAIT: Duration = Duration::from_millis(500);
const TRIES: usize = 10;
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// After a lost connection the command goes on in Postgres, and could yet make its index. A role that
/// the login starts in could neither see nor signal that backend, so the subquery, which runs first, leaves it.
const STOP: &str = "SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity
    WHERE pid = $1 AND state = 'active' AND starts_with($2, query)
      AND (SELECT set_config('role', 'none', true)) IS NOT NULL";

/// The invalid indexes below the partitioned index `$1`.
const INVALID_PARTS: &str = "SELECT relid::text FROM pg_partition_tree($1::regclass)
    JOIN pg_index ON indexrelid = relid WHERE level > 0 AND NOT indisvalid ORDER BY level DESC LIMIT 1";

/// The commands that have run, and the notices about them from Postgres or from this server.
pub struct Maintained {
    pub commands: Vec<Sql>,
    pub notices: Vec<String>,
}

pub struct Command {
    sql: Sql,
    /// Whether the command briefly takes a lock that holds up other sessions.
    blocks: bool,
    /// The quoted name of the partitioned index that the command makes, which has to be valid to be
    /// committed.
    partitioned_index: Option<String>,
}

impl Command {
    pub fn new(sql: Sql) -> Self {
        Self { sql, blocks: false, partitioned_index: None }
    }

    pub fn blocking(sql: Sql) -> Self {
        Self { blocks: true, ..Self::new(sql) }
    }

    pub fn making_partitioned_index(sql: Sql, quoted_name: String) -> Self {
        Self { partitioned_index: Some(quoted_name), ..Self::blocking(sql) }
    }

    /// Returns Postgres's notices. After an error the command no longer runs.
    pub async fn run(&self, target: Target<'_>) -> Result<Vec<String>> {
        target.status.inspect(|status| status.doing(format!("Running {}", self.sql.as_str())));
        let mut tries = 1..TRIES;
        loop {
            let (deadline, mut pid) = (target.deadline.for_next_statement(), 0);
            let target = Target { deadline: &deadline, ..target };
            let error = match self.try_once(target, &mut pid).await {
                Ok(notices) => return Ok(notices),
                Err(fault) => explain(target, fault),
            };
            if self.blocks
                && error.sqlstate == SqlState::LOCK_NOT_AVAILABLE
                && tries.next().is_some()
            {
                sleep(LOCK_WAIT).await;
                continue;
            }
            if error.category != Category::QueryFailed {
                let stop =
                    Sql::with(STOP, [Param::Text(pid.to_string()), self.sql.as_str().into()]);
                let _ = fetch_with_retry::<(bool,)>(target, &stop).await;
            }
            return Err(error);
        }
    }

    async fn try_once(&self, target: Target<'_>, pid: &mut i32) -> Result<Vec<String>, Fault> {
        loop {
            let mut exchange = opening::open(target, Origin::Verbatim, BEGIN_READ).await?;
            let outcome = target.deadline.guard(GRACE, self.send(&mut exchange)).await;
            if outcome.as_ref().is_err_and(|fault| exchange.was_stale(fault)) {
                continue;
            }
            *pid = exchange.pid();
            return ending::end(exchange, outcome).await;
        }
    }

    /// The command waits for its backend's pid, since after a lost connection nothing else could stop it. Then the
    /// settings, the command and the reset leave together, so that a pooler keeps them on one backend.
    async fn send(&self, exchange: &mut Exchange<'_>) -> Result<Vec<String>, Fault> {
        opening::check_identity(exchange).await?;
        exchange.sync();
        exchange.opened().await?;
        let Target { deadline, limits, .. } = exchange.target;
        send(exchange.outbox(), "ROLLBACK");
        send(
            exchange.outbox(),
            &format!("SET statement_timeout = {}", deadline.statement_timeout()),
        );
        if self.blocks {
            let wait = LOCK_WAIT.min(limits.blocking).as_millis();
            send(exchange.outbox(), &format!("SET lock_timeout = {wait}"));
        }
        exchange.sync();
        if self.partitioned_index.is_some() {
            send(exchange.outbox(), "BEGIN");
        }
        let command = reply::statement(exchange.outbox(), &self.sql, &Vec::new(), 0)?;
        let invalid_parts = match &self.partitioned_index {
            Some(index) => {
                Some(reply::pinned_rows(exchange.outbox(), INVALID_PARTS, &[Some(index)]))
            }
            None => {
                exchange.sync();
                exchange.queue_reset();
                None
            }
        };
        exchange.sync();
        exchange.connection().take_notices();
        command.read(exchange, &mut Rows::new(0, 0), Overflow::Drain).await?;
        if let Some(invalid_parts) = invalid_parts {
            commit_if_valid(exchange, invalid_parts).await?;
        }
        Ok(notices::take(exchange))
    }
}

/// Postgres attaches a partition's older index of the same kind even if that is invalid. The whole
/// index is then invalid too, and a unique one lets duplicates in.
async fn commit_if_valid(
    exchange: &mut Exchange<'_>,
    invalid_parts: Reply<Vec<(String,)>>,
) -> Result<(), Fault> {
    if let Some((invalid,)) = invalid_parts.read(exchange).await?.pop() {
        return Err(Fault::refused(
            Refusal::InvalidIndex,
            format!(
                "a partition has the invalid index {invalid} of the same kind, which would make the new index \
                 invalid too. Use drop_index on it, and then call again."
            ),
        ));
    }
    send(exchange.outbox(), "COMMIT");
    exchange.sync();
    exchange.queue_reset();
    exchange.sync();
    exchange.catch_up().await
}

fn explain(target: Target<'_>, fault: Fault) -> ToolError {
    let error = target.explain(fault);
    if error.refusal != Some(Refusal::Timeout) {
        return error;
    }
    let limit = target.deadline.stored_timeout_advice();
    let message = format!(
        "the command passed its timeout of {:?} and was stopped. A concurrent one waits for other builds and for \
         every older transaction to end, so look for a long one and call again after it. {}",
        target.deadline.timeout(),
        limit.unwrap_or("Otherwise the operator can raise job_timeout.")
    );
    error.with(|it| it.message = message)
}

pub async fn other_builds(target: Target<'_>, table: u32) -> Result<Vec<(i32,)>> {
    let question = Sql::with(include_str!("other_builds.sql"), [Param::Text(table.to_string())]);
    fetch_with_retry(target, &question).await
}

/// Runs a query of our own, also after the call's timeout or cancel. Whatever has cut the command's
/// connection may cut the next one too, so the query gets a second try.
pub async fn fetch_with_retry<T: DeserializeOwned>(
    target: Target<'_>,
    query: &Sql,
) -> Result<Vec<T>> {
    let deadline = Deadline::start(QUERY_TIMEOUT, Cancel::NEVER);
    let own = Target::own(target.pool, Limits::LEAST, &deadline);
    match read::fetch(own, query.clone()).await {
        Err(error) if error.category == Category::ConnectionFailed => sleep(LOOK_EVERY).await,
        outcome => return outcome,
    }
    read::fetch(own, query.clone()).await
}

/// A command that queues for the table's lock holds a snapshot, for which a concurrent build on that
/// table waits in turn. Postgres would end that deadlock by failing one of them, perhaps a deploy's. So
/// the command waits outside any transaction. Where the login may not read the locks, it just queues.
pub async fn wait_for_other_builds(target: Target<'_>, table: u32) -> Result<()> {
    let deadline = target.deadline.for_next_statement();
    while let Some((pid,)) = other_builds(target, table).await.unwrap_or_default().pop() {
        target.status.inspect(|status| {
            status.doing(format!("Waiting for the index build of the session with pid {pid}"))
        });
        let pause = async {
            sleep(LOOK_EVERY).await;
            Ok(())
        };
        let paused = deadline.guard(Duration::ZERO, pause).await;
        paused.map_err(|fault| explain(Target { deadline: &deadline, ..target }, fault))?;
    }
    Ok(())
}
