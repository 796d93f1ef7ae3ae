//! Makes attempts at a write until one is allowed or refused. An attempt is only ever repeated
//! after its rollback, so no statement takes effect twice.

use std::sync::LazyLock;

use adaptive_pg_wire::SqlState;

use super::attempt::{Allowed, Attempt, AttemptOutcome};
use super::attempt_state::AttemptState;
use super::commit::Settled;
use super::intent::{Options, Write};
use crate::base::error::{Result, ToolError};
use crate::db::capture::SAMPLE_SEARCH;
use crate::db::capture::facts::{Facts, WRITER_STATE};
use crate::db::capture::locator;
use crate::db::deadline::GRACE;
use crate::db::definitions::reading;
use crate::db::fault::{Fault, failed};
use crate::db::own_xids::OWN_XIDS;
use crate::db::pool::WarmupQuery;
use crate::db::session::ending;
use crate::db::session::opening;
use crate::db::session::target::Target;
use crate::db::sql::Origin;
use crate::db::write::guard::brake;
use crate::db::write::guard::counters::{BASELINE, COUNT};
use crate::db::write::guard::sequences;

/// A new backend takes longer to plan these queries for the first time than a small write takes, since it
/// has to load what they use from the catalogs. So spares plan them ahead.
static WARMUP_QUERIES: LazyLock<[WarmupQuery; 3]> = LazyLock::new(|| {
    [
        WarmupQuery::Plan(sequences::SETTABLE, &[None]),
        WarmupQuery::Plan(&BASELINE, &[Some("false"), Some("0")]),
        WarmupQuery::Plan(&COUNT, &[]),
    ]
});
/// The warm-up queries for a write whose rows are captured.
static WARMUP_QUERIES_WITH_CAPTURE: LazyLock<Vec<WarmupQuery>> = LazyLock::new(|| {
    let capture = [
        WarmupQuery::Plan(&locator::WRITTEN, &[Some("0")]),
        WarmupQuery::Plan(OWN_XIDS, &[]),
        WarmupQuery::Run(WRITER_STATE),
        WarmupQuery::Run(SAMPLE_SEARCH),
        WarmupQuery::Run(opening::IDENTITY),
    ];
    WARMUP_QUERIES.iter().copied().chain(capture).collect()
});

/// The same for a change of structure.
static WARMUP_QUERIES_FOR_STRUCTURE: LazyLock<Vec<WarmupQuery>> = LazyLock::new(|| {
    let definitions = [
        WarmupQuery::Plan(
            &reading::OBJECTS,
            &[Some("{}"), Some("{}"), Some("{a}"), Some("{a}"), Some("true")],
        ),
        WarmupQuery::Plan(&reading::TOUCHED, &[Some("true"), Some("{}")]),
    ];
    WARMUP_QUERIES_WITH_CAPTURE.iter().copied().chain(definitions).collect()
});

/// Each turn of the loop is one attempt, in a transaction of its own.
pub async fn run<'a>(target: Target<'a>, write: &Write, options: Options) -> Result<Settled<'a>> {
    let origin = Origin::of(&write.statements);
    if origin == Origin::Verbatim {
        let needed = match () {
            () if write.intent.is_structural() => &WARMUP_QUERIES_FOR_STRUCTURE[..],
            () if options.captures => &WARMUP_QUERIES_WITH_CAPTURE[..],
            () => &WARMUP_QUERIES[..],
        };
        target.pool.recent_load.lock().unwrap().note_write(needed);
    }
    let mut attempt = Attempt {
        write,
        options: &options,
        extends: true,
        first_run_damage: None,
        foresight: Default::default(),
    };
    let mut tries = 1..sequences::TRIES;
    loop {
        let mut state = AttemptState::default();
        // Rows are counted after their table is locked. A stricter isolation would show them
        // as they were before that, and miss those that arrived while we waited.
        let begin = match attempt.first_run_damage.is_some() || options.reads_committed {
            true => "BEGIN ISOLATION LEVEL READ COMMITTED",
            false => "BEGIN",
        };
        let mut exchange = match opening::open(target, origin, begin).await {
            Ok(exchange) => exchange,
            Err(fault) => return Err(refusal(&target, write, fault, &state).await),
        };
        match target.deadline.guard(GRACE, attempt.run(&mut exchange, &mut state)).await {
            Ok(AttemptOutcome::Allowed(allowed)) => {
                let Allowed { effect, returned, scratch, footprint, progress, transaction } =
                    *allowed;
                let (sequences, scratch) = (state.sequences, options.owner.zip(Some(scratch)));
                return Ok(Settled {
                    exchange,
                    effect,
                    returned,
                    sequences,
                    footprint,
                    progress,
                    facts: Facts::default(),
                    transaction,
                    scratch,
                    watchdog: state.watchdog,
                });
            }
            Ok(AttemptOutcome::Again(damage, foresight)) => {
                if let Err(fault) = ending::end(exchange, Ok(())).await {
                    return Err(refusal(&target, write, fault, &state).await);
                }
                state.sequences.restore(&target).await;
                (attempt.first_run_damage, attempt.foresight) = (Some(damage), foresight);
            }
            // The connection had died in the pool, so Postgres has seen nothing of the write.
            Err(fault) if exchange.was_stale(&fault) && fault.was_unread() => {}
            Err(fault) if state.sequences.is_outdated && tries.next().is_some() => {
                ending::fail(exchange, fault).await;
            }
            Err(fault)
                if attempt.extends
                    && match origin {
                        Origin::Generated => brake::does_not_fit(&fault),
                        Origin::Verbatim => state.has_unfit_clause,
                    } =>
            {
                ending::fail(exchange, fault).await;
                state.sequences.restore(&target).await;
                attempt.extends = false;
            }
            Err(fault) => {
                let fault = ending::fail(exchange, fault).await;
                return Err(refusal(&target, write, fault, &state).await);
            }
        }
    }
}

/// The error for a write that has been rolled back.
async fn refusal(
    target: &Target<'_>,
    write: &Write,
    mut fault: Fault,
    state: &AttemptState,
) -> ToolError {
    let statements = &write.statements;
    let mut place = None;
    // A script may have no statement.
    if let Some(sql) = statements.get(state.statement.unwrap_or(0)) {
        fault = brake::explained(fault, sql, &target.limits, &state.scratch).of_statement(sql);
        if let Some(index) = state.statement {
            fault = fault.within(sql);
            let number = (statements.len() > 1).then(|| format!("statement {}", index + 1));
            place = fault.place_in_script(sql).map(|line| format!("line {line}")).or(number);
        }
    }
    let mut error = match fault {
        // Here it is the login or a standby that is read-only, not a rule of ours.
        Fault::Server(error) if error.code == SqlState::READ_ONLY_SQL_TRANSACTION => failed(&error),
        fault => target.explain(fault),
    };
    error.statement = state.statement;
    if let Some(place) = place {
        error = error.about(&place);
    }
    match state.sequences.restore(target).await {
        Some(doubt) => error.and(&doubt).unapplied(),
        None => error.unapplied(),
    }
}
