//! Brings forward whatever a write has left for its commit, and counts until nothing moves.

use super::counters::{COUNT, CountReplies};
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::send;
use crate::db::session::exchange::Exchange;
use crate::db::table_stats::TableStats;

/// How often triggers may defer themselves again.
const MAX_ROUNDS: usize = 8;

/// Goes on from the `last` count until two counts agree. Then no trigger has fired between them, so
/// none is pending. The `second` round is queued already, since two suffice for nearly every write.
/// Returns the final count, and whether two rounds were enough.
pub async fn finish(
    exchange: &mut Exchange<'_>,
    mut last: Vec<TableStats>,
    second: CountReplies,
) -> Result<(Vec<TableStats>, bool), Fault> {
    let mut queued = Some(second);
    for rounds in 2..=MAX_ROUNDS {
        let round = queued.take().unwrap_or_else(|| {
            let round = queue_round(exchange);
            exchange.sync();
            round
        });
        let count = round.read(exchange).await?;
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
pub fn queue_round(exchange: &mut Exchange) -> CountReplies {
    queue_timeout(exchange);
    let outbox = exchange.outbox();
    send(outbox, "SET CONSTRAINTS ALL IMMEDIATE");
    send(outbox, "CLOSE ALL");
    CountReplies::queue(outbox, &COUNT, &[])
}

/// A statement cannot stop its own timer, but it can clear the setting for what follows.
pub fn queue_timeout(exchange: &mut Exchange) {
    let timeout = exchange.target.deadline.statement_timeout();
    send(exchange.outbox(), &format!("SET LOCAL statement_timeout = {timeout}"));
}
