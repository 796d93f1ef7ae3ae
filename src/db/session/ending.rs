//! How every exchange ends: with a reset session, a cancelled statement or a terminated backend.

use std::convert::Infallible;

use tokio::time::timeout;

use crate::base::refusal::Refusal;
use crate::db::deadline::GRACE;
use crate::db::fault::Fault;
use crate::db::pool::CANCEL_DELAY;
use crate::db::session::exchange::{Exchange, not_utf8};
use crate::db::session::outstanding::Reset;

/// Rolls back whatever is open, stops whatever still runs, and gives up the backend.
/// `outcome` comes back, unless the ending shows a better explanation.
pub async fn end<T>(mut exchange: Exchange<'_>, outcome: Result<T, Fault>) -> Result<T, Fault> {
    if exchange.outstanding.reset == Reset::NotQueued {
        exchange.queue_cleanup(None);
    }
    let max_wait = match outcome {
        Err(Fault::Broken(_) | Fault::Terminated(_)) => return outcome,
        Err(Fault::Cancelled | Fault::TimedOut) => CANCEL_DELAY,
        Err(Fault::Refused(ref error)) if error.refusal == Some(Refusal::Blocking) => CANCEL_DELAY,
        _ if exchange.is_running => CANCEL_DELAY,
        _ => exchange.target.deadline.left().min(4 * GRACE) + GRACE,
    };
    let drained = timeout(max_wait, drain(&mut exchange)).await;
    // Postgres reports a changed setting after the rows.
    let left_utf8 = exchange.connection().left_utf8();
    let outcome = outcome.and_then(|value| if left_utf8 { Err(not_utf8()) } else { Ok(value) });
    match drained {
        Ok(Ok(())) if exchange.outstanding.reset == Reset::Done && !left_utf8 => {
            exchange.lease.release()
        }
        Ok(_) => {}
        Err(_) => {
            let (pool, route) = (exchange.target.pool, exchange.connection().route().clone());
            let answered = exchange.lease.abandon().await;
            if !answered && matches!(outcome, Err(Fault::TimedOut)) {
                pool.went_silent(&route);
                return Err(Fault::Silent);
            }
        }
    }
    outcome
}

/// Like [`end`], for a transaction whose every answer has been read. If only the cleanup is left, the caller
/// gets its answer first. The next call waits for that cleanup before it begins.
pub async fn end_after_answer<T>(mut exchange: Exchange<'_>, value: T) -> Result<T, Fault> {
    let mut is_done = exchange.awaits_only_cleanup();
    if exchange.outstanding.syncs == 0 && exchange.outstanding.reset == Reset::NotQueued {
        exchange.queue_cleanup(None);
        is_done = true;
    }
    let is_done = is_done && !exchange.connection().left_utf8();
    let Some(pending) = is_done.then(|| exchange.target.pool.cleanups.begin()).flatten() else {
        return end(exchange, Ok(value)).await;
    };
    let Exchange { mut lease, mut outstanding, .. } = exchange;
    tokio::spawn(async move {
        match timeout(GRACE, outstanding.catch_up(&mut lease.backend.connection)).await {
            Ok(Ok(())) if outstanding.reset == Reset::Done => lease.release(),
            _ => _ = lease.abandon().await,
        }
        drop(pending);
    });
    Ok(value)
}

/// Calls [`end`] after a fault.
pub async fn fail(exchange: Exchange<'_>, fault: Fault) -> Fault {
    let Err(fault) = end::<Infallible>(exchange, Err(fault)).await;
    fault
}

/// Like [`Exchange::catch_up`], past errors that no longer matter.
pub async fn drain(exchange: &mut Exchange<'_>) -> Result<(), Fault> {
    loop {
        match exchange.catch_up().await {
            Err(Fault::Server(_)) => {}
            result => return result,
        }
    }
}
