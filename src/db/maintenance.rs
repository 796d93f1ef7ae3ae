//! Runs commands that cannot be in a transaction, such as a concurrent index build. No rollback covers
//! them, so what a failed one leaves is looked up and dropped.

use std::time::Duration;

use adaptive_pg_wire::SqlState;
use tokio::time::{sleep, timeout};

use super::deadline::{Deadline, GRACE};
use super::fault::Fault;
use super::pipeline::{BEGIN_READ, send};
use super::read;
use super::rows::reader::Rows;
use super::session::exchange::{Exchange, Overflow};
use super::session::terms::Terms;
use super::session::{ending, notices, opening};
use super::sql::{Origin, Sql};
use crate::base::cancel::Cancel;
use crate::base::error::{Category, Result, ToolError};
use crate::base::refusal::Refusal;
use crate::base::task;
use crate::observe::{Event, emit};

/// A command that blocks others waits for its lock only so long, and then lets them through and tries
/// again, so many times.
const LOCK_WAIT: Duration = Duration::from_millis(500);
const TRIES: usize = 10;
const TIME_TO_LOOK: Duration = Duration::from_secs(5);
/// How long the answer waits for an index to go: after a cancel, and otherwise.
const TIME_TO_DROP: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

const TOO_LONG: &str = "the command passed job_timeout and was stopped. A concurrent one waits for every older \
    transaction to end, so look for a long one and call again after it. Otherwise the operator can raise job_timeout.";

/// After a lost connection the command goes on in Postgres, and could yet make its index.
const STOP: &str = "SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity
    WHERE pid = $1 AND state = 'active' AND starts_with($2, query)";

pub struct Maintenance {
    pub commands: Vec<Command>,
    /// A query for the quoted names of the indexes that the commands have left behind.
    pub leftovers: Option<(Sql, Left)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Left {
    ByFailure,
    /// Postgres attaches a partition's older index of the same kind, which leaves ours spare.
    AlsoBySuccess,
    /// Dropping them is all that the commands were meant to do.
    ByFailedDrop,
}

pub struct Command {
    pub sql: Sql,
    /// It takes a lock that holds up others, for a moment.
    pub blocks: bool,
}

pub async fn run(terms: Terms<'_>, maintenance: &Maintenance) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    for command in &maintenance.commands {
        terms.status.inspect(|status| status.doing(format!("Running {}", command.sql.as_str())));
        let mut pid = 0;
        match run_command(terms, command, &mut pid).await {
            Ok(said) => notices.extend(said),
            Err(fault) => {
                let error = match terms.explain(fault) {
                    error if error.refusal == Some(Refusal::Timeout) => {
                        error.with(|it| it.message = TOO_LONG.into())
                    }
                    error => error,
                };
                return clean_up(terms, maintenance, (pid, &command.sql), error)
                    .await
                    .map(|()| notices);
            }
        }
    }
    if let Some((leftovers, Left::AlsoBySuccess)) = &maintenance.leftovers {
        let own = Terms::own(terms.pool, terms.deadline);
        for (name,) in read::fetch::<(String,)>(own, leftovers.clone()).await? {
            let dropped = run_command(terms, &drop_command(&name), &mut 0).await;
            let fate = if dropped.is_ok() {
                "was dropped again"
            } else {
                "is spare: use drop_index on it"
            };
            notices.push(format!("The partition had such an index already, so {name} {fate}."));
        }
    }
    Ok(notices)
}

fn drop_command(name: &str) -> Command {
    let sql = Sql::by_postgres(format!("DROP INDEX CONCURRENTLY IF EXISTS {name}"), Vec::new());
    Command { sql, blocks: false }
}

async fn run_command(
    terms: Terms<'_>,
    command: &Command,
    pid: &mut i32,
) -> Result<Vec<String>, Fault> {
    let mut tries = 1..TRIES;
    loop {
        let mut exchange = opening::open(terms, Origin::Verbatim, BEGIN_READ).await?;
        let outcome = terms.deadline.guard(GRACE, send_command(&mut exchange, command)).await;
        if outcome.as_ref().is_err_and(|fault| exchange.was_stale(fault) && fault.was_unread()) {
            continue;
        }
        *pid = exchange.pid();
        match ending::end(exchange, outcome).await {
            Err(Fault::Server(error))
                if command.blocks
                    && error.code == SqlState::LOCK_NOT_AVAILABLE
                    && tries.next().is_some() =>
            {
                sleep(LOCK_WAIT).await;
            }
            outcome => return outcome,
        }
    }
}

/// The settings, the command and the reset leave together, so that a pooler keeps them on one backend.
async fn send_command(
    exchange: &mut Exchange<'_>,
    command: &Command,
) -> Result<Vec<String>, Fault> {
    opening::check_identity(exchange).await?;
    let Terms { deadline, limits, .. } = exchange.terms;
    send(exchange.outbox(), "ROLLBACK");
    send(exchange.outbox(), &format!("SET statement_timeout = {}", deadline.statement_timeout()));
    if command.blocks {
        send(
            exchange.outbox(),
            &format!("SET lock_timeout = {}", LOCK_WAIT.min(limits.blocking).as_millis()),
        );
    }
    exchange.sync();
    exchange.queue(&command.sql, &Vec::new(), 0)?;
    exchange.sync();
    exchange.queue_reset();
    exchange.sync();
    exchange.opened().await?;
    exchange.connection().take_notices();
    exchange.reply(&mut Rows::new(0, 0), Overflow::Drain).await?;
    Ok(notices::take(exchange))
}

/// Adds to the `error` of the `failed` command what has become of its indexes.
async fn clean_up(
    terms: Terms<'_>,
    maintenance: &Maintenance,
    failed: (i32, &Sql),
    error: ToolError,
) -> Result<()> {
    let Some((leftovers, left)) = &maintenance.leftovers else { return Err(error) };
    let has_been_cancelled = matches!(terms.deadline.check(), Err(Fault::Cancelled));
    let deadline = Deadline::start(TIME_TO_LOOK, Cancel::NEVER);
    let own = Terms::own(terms.pool, &deadline);
    if error.category != Category::QueryFailed {
        let stop =
            Sql::with(STOP, [failed.0.to_string().as_str().into(), failed.1.as_str().into()]);
        let _ = read::fetch::<(bool,)>(own, stop).await;
    }
    let Ok(names) = read::fetch::<(String,)>(own, leftovers.clone()).await else {
        return Err(error.and(
            "An invalid index may be left, since the server could not look. health lists those.",
        ));
    };
    let names = Vec::from_iter(names.into_iter().map(|(name,)| name));
    if names.is_empty() {
        return Err(error.and("No invalid index is left."));
    }
    // Dropping waits for older transactions, as the build may have. So it goes on after the answer.
    let (pool, limits, caller, listed) =
        (terms.pool.clone(), terms.limits, terms.caller.cloned(), names.join(", "));
    let dropping = task::spawn(async move {
        let deadline =
            Deadline::start(limits.job_timeout.max(Duration::from_secs(600)), Cancel::NEVER);
        let mut kept = Vec::new();
        for name in names {
            let (deadline, command) = (deadline.clone(), drop_command(&name));
            let terms = Terms { caller: caller.as_ref(), ..Terms::own(&pool, &deadline) };
            if run_command(terms, &command, &mut 0).await.is_err() {
                emit(Event::IndexLeft(&name));
                kept.push(name);
            }
        }
        kept
    });
    Err(match timeout(TIME_TO_DROP[usize::from(!has_been_cancelled)], dropping).await {
        Ok(Ok(kept)) if kept.is_empty() && *left == Left::ByFailedDrop => return Ok(()),
        Ok(Ok(kept)) if kept.is_empty() => error.and("What it had built is removed, so no invalid index is left."),
        Ok(Ok(kept)) => error.and(&format!("These indexes could not be removed: {}. Use drop_index on them.", kept.join(", "))),
        _ => error.and(&format!(
            "These indexes are still there: {listed}. The server drops them once older transactions have ended. \
             If it stops before that, use drop_index on them."
        )),
    })
}
