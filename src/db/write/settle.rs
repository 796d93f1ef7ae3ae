//! Brings forward whatever a write has left for its commit, and counts until nothing moves.

use adaptive_pg_wire::Outbox;
use serde::de::DeserializeOwned;

use super::counters::COUNT;
use super::evidence::Touched;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::{ask, queue_pinned, send};
use crate::db::session::exchange::Exchange;

/// How often triggers may defer themselves again.
const MAX_SETTLES: usize = 8;

/// Goes on from the `last` count until two counts agree. Then no trigger has fired between them, so
/// none is pending. The second round is queued already, since two suffice for nearly every write. Also
/// returns whether they did.
pub async fn finish(
    exchange: &mut Exchange<'_>,
    mut last: Vec<Touched>,
) -> Result<(Vec<Touched>, bool), Fault> {
    for rounds in 2..=MAX_SETTLES {
        if rounds > 2 {
            queue_round(exchange);
            exchange.sync();
        }
        let count = read_count(exchange).await?;
        if count == last {
            return Ok((count, rounds == 2));
        }
        last = count;
    }
    Err(Fault::refused(
        Refusal::NeverSettles,
        "deferred triggers keep deferring more work, so it cannot be counted.",
    ))
}

/// Deferred triggers, and the query of a cursor declared `WITH HOLD`, would otherwise run during
/// `COMMIT`, where nothing counts their rows and no timeout applies.
pub fn queue_round(exchange: &mut Exchange) {
    queue_timeout(exchange);
    let outbox = exchange.outbox();
    send(outbox, "SET CONSTRAINTS ALL IMMEDIATE");
    send(outbox, "CLOSE ALL");
    queue_count(outbox, COUNT, &[]);
}

/// Queues a query on the counters. With `track_counts` off, every counter would read zero.
pub fn queue_count(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) {
    queue_pinned(outbox, sql, params);
    ask(outbox, "SHOW track_counts", &[]);
}

/// The reply to [`queue_count`].
pub async fn read_count<T: DeserializeOwned>(exchange: &mut Exchange<'_>) -> Result<Vec<T>, Fault> {
    let count = exchange.records().await?;
    let (track_counts,): (String,) = exchange.record().await?;
    if track_counts != "on" {
        return Err(Fault::refused(
            Refusal::TrackCountsOff,
            "track_counts is off, so changed rows cannot be counted. Turn it on in Postgres.",
        ));
    }
    Ok(count)
}

/// A statement cannot stop its own timer, but it can clear the setting for what follows.
pub fn queue_timeout(exchange: &mut Exchange) {
    let timeout = exchange.target.deadline.statement_timeout();
    send(exchange.outbox(), &format!("SET LOCAL statement_timeout = {timeout}"));
}
