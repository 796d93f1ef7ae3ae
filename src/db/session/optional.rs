//! Queries of our own that the call can do without. One that fails, meets a lock, takes long or returns
//! too much gives `None`, and the transaction goes on as if it had not run.

use serde::de::DeserializeOwned;

use crate::db::fault::Fault;
use crate::db::pipeline::{NO_JIT, ask, borrowed, queue_savepoint, queue_undo, send};
use crate::db::rows::reader::Rows;
use crate::db::rows::sink::Sink;
use crate::db::session::binding;
use crate::db::session::exchange::{Exchange, Overflow};
use crate::db::sql::Sql;

/// Of all the answers to one list of queries.
const MOST_BYTES: usize = 24 << 20;

/// Queues each query under `settings`, and with at most `longest_ms` to run. All of them together get
/// at most half of what the call has left. A Sync has to follow.
pub async fn queue(
    exchange: &mut Exchange<'_>,
    queries: &[Sql],
    settings: &[&str],
    longest_ms: u64,
) -> Result<(), Fault> {
    let share = exchange.target.deadline.statement_timeout() / (2 * queries.len().max(1) as u64);
    let timeout = format!("SET LOCAL statement_timeout = {}", share.clamp(1, longest_ms));
    for sql in queries {
        let values = binding::values(exchange, sql).await?.values;
        let outbox = exchange.outbox();
        // Undoing the savepoint also frees the query's locks before the next one runs.
        queue_savepoint(outbox);
        for setting in
            settings.iter().copied().chain(["SET LOCAL lock_timeout = 1", NO_JIT, &timeout])
        {
            send(outbox, setting);
        }
        ask(outbox, sql.as_str(), &borrowed(&values));
        exchange.sync();
        queue_undo(exchange.outbox());
    }
    Ok(())
}

/// The answers to so many queries.
pub async fn read<T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    queries: usize,
) -> Result<Vec<Option<Vec<T>>>, Fault> {
    exchange.opened().await?;
    let (mut answers, mut room) = (Vec::new(), MOST_BYTES);
    for _ in 0..queries {
        let mut rows = Rows::new(u32::MAX, room);
        answers.push(match exchange.reply(&mut rows, Overflow::Drain).await {
            Err(Fault::Server(_)) => None,
            Err(fault) => return Err(fault),
            Ok(_) if rows.cut.is_some() => None,
            Ok(_) => {
                exchange.check_encoding(&rows)?;
                room = room.saturating_sub(rows.sink.size());
                Some(rows.records()?)
            }
        });
        exchange.finish_segment().await?;
    }
    Ok(answers)
}
