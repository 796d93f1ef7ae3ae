//! Makes attempts at a write until one is allowed or refused. An attempt is only ever repeated
//! after its rollback, so no statement takes effect twice.

use std::sync::LazyLock;

use adaptive_pg_wire::SqlState;

use super::attempt::{Allowed, Attempt, Outcome};
use super::capture::{SAMPLE_SEARCH, TRANSACTION_FACTS};
use super::counters::{BASELINE, COUNT};
use super::intent::{Options, Write};
use super::locator;
use super::own_xids::OWN_XIDS;
use super::progress::Progress;
use super::settled::Settled;
use super::{brake, sequences};
use crate::base::error::{Result, ToolError};
use crate::db::deadline::GRACE;
use crate::db::fault::{Fault, failed};
use crate::db::pool::WarmupQuery;
use crate::db::session::ending;
use crate::db::session::opening;
use crate::db::session::target::Target;
use crate::db::sql::Origin;

/// A new backend takes longer to plan these for the first time than a small write takes, since it has to
/// load what they use from the catalogs. So spares plan them ahead.
static WARMUP_QUERIES: LazyLock<[WarmupQuery; 3]> = LazyLock::new(|| {
    [
        WarmupQuery::Plan(sequences::SETTABLE, &[None]),
        WarmupQuery::Plan(BASELINE, &[Some("false"), Some("0")]),
        WarmupQuery::Plan(COUNT, &[]),
    ]
});
/// The same for a write whose rows are captured.
static WARMUP_QUERIES_WITH_CAPTURE: LazyLock<Vec<WarmupQuery>> = LazyLock::new(|| {
    let capture = [
        WarmupQuery::Plan(&locator::WRITTEN, &[Some("0")]),
        WarmupQuery::Plan(OWN_XIDS, &[]),
        WarmupQuery::Run(TRANSACTION_FACTS),
        WarmupQuery::Run(SAMPLE_SEARCH),
        WarmupQuery::Run(opening::IDENTITY),
    ];
    WARMUP_QUERIES.iter().copied().chain(capture).collect()
});

/// Each turn of the loop is one attempt, in a transaction of its own.
pub async fn run<'a>(target: Target<'a>, write: &Write, options: Options) -> Result<Settled<'a>> {
    let origin = Origin::of(&write.statements);
    if origin == Origin::Verbatim {
        let needed =
            if options.captures { &WARMUP_QUERIES_WITH_CAPTURE[..] } else { &WARMUP_QUERIES[..] };
        target.pool.recent_load.lock().unwrap().note_write(needed);
    }
    let mut attempt = Attempt { write, options: &options, extends: true, first_run_damage: None };
    let mut tries = 1..sequences::TRIES;
    loop {
        let mut progress = Progress::default();
        // Rows are counted after their table is locked. A stricter isolation would show them
        // as they were before that, and miss those that arrived while we waited.
        let begin = match attempt.first_run_damage.is_some() || options.reads_committed {
            true => "BEGIN ISOLATION LEVEL READ COMMITTED",
            false => "BEGIN",
        };
        let mut exchange = match opening::open(target, origin, begin).await {
            Ok(exchange) => exchange,
            Err(fault) => return Err(refusal(&target, write, fault, &progress).await),
        };
        match target.deadline.guard(GRACE, attempt.run(&mut exchange, &mut progress)).await {
            Ok(Outcome::Allowed(allowed)) => {
                let Allowed { effect, returned, scratch, changed, transaction } = *allowed;
                let (sequences, scratch) = (progress.sequences, options.owner.zip(Some(scratch)));
                return Ok(Settled {
                    exchange,
                    effect,
                    returned,
                    sequences,
                    changed,
                    transaction,
                    scratch,
                    watchdog: progress.watchdog,
                });
            }
            Ok(Outcome::Damages(damage)) => {
                if let Err(fault) = ending::end(exchange, Ok(())).await {
                    return Err(refusal(&target, write, fault, &progress).await);
                }
                progress.sequences.restore(&target).await;
                attempt.first_run_damage = Some(damage);
            }
            // The connection had died in the pool, so Postgres has seen nothing of the write.
            Err(fault) if exchange.was_stale(&fault) && fault.was_unread() => {}
            Err(fault) if progress.sequences.is_outdated && tries.next().is_some() => {
                ending::fail(exchange, fault).await;
            }
            Err(fault)
                if attempt.extends
                    && match origin {
                        Origin::Generated => brake::does_not_fit(&fault),
                        Origin::Verbatim => progress.has_unfit_clause,
                    } =>
            {
                ending::fail(exchange, fault).await;
                progress.sequences.restore(&target).await;
                attempt.extends = false;
            }
            Err(fault) => {
                let fault = ending::fail(exchange, fault).await;
                return Err(refusal(&target, write, fault, &progress).await);
            }
        }
    }
}

/// The error for a write that has been rolled back.
async fn refusal(
    target: &Target<'_>,
    write: &Write,
    fault: Fault,
    progress: &Progress,
) -> ToolError {
    let statements = &write.statements;
    let failed_sql = &statements[progress.statement.unwrap_or(0)];
    let fault = brake::explained(fault, failed_sql, target.limits.write_rows);
    let fault = fault.of_statement(&statements[0]);
    let mut error = match (fault, progress.statement) {
        // Here it is the login or a standby that is read-only, not a rule of ours.
        (Fault::Server(error), _) if error.code == SqlState::READ_ONLY_SQL_TRANSACTION => {
            failed(&error)
        }
        (fault, Some(index)) => target.explain(fault.within(&statements[index])),
        (fault, None) => target.explain(fault),
    };
    error.statement = progress.statement;
    if let (Some(index), 2..) = (progress.statement, statements.len()) {
        error.message = format!("statement {}: {}", index + 1, error.message);
    }
    match progress.sequences.restore(target).await {
        Some(doubt) => error.and(&doubt).unapplied(),
        None => error.unapplied(),
    }
}
