//! Queries of our own that the call can do without. One that fails, meets a lock, takes long or returns
//! too much gives `None`, and the transaction goes on as if it had not run.

use serde::de::DeserializeOwned;

use crate::db::fault::Fault;
use crate::db::pipeline::{NO_JIT, borrowed};
use crate::db::session::binding;
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, Optional, Reply};
use crate::db::sql::Sql;

/// The most bytes that all the answers to one list of queries may take together.
const MOST_BYTES: usize = 24 << 20;

/// Queues each query under `settings`, and with at most `longest_ms` to run. All of them together get
/// at most half of what the call has left. A Sync has to follow.
pub async fn queue<T>(
    exchange: &mut Exchange<'_>,
    queries: &[Sql],
    settings: &[&str],
    longest_ms: u64,
) -> Result<Vec<Reply<Optional<T>>>, Fault> {
    let share = exchange.target.deadline.statement_timeout() / (2 * queries.len().max(1) as u64);
    let timeout = format!("SET LOCAL statement_timeout = {}", share.clamp(1, longest_ms));
    let settings = [settings, &["SET LOCAL lock_timeout = 1", NO_JIT, &timeout]].concat();
    let mut replies = Vec::new();
    for sql in queries {
        let values = binding::values(exchange, sql).await?.values;
        replies.push(reply::optional_rows_under(
            exchange,
            &settings,
            sql.as_str(),
            &borrowed(&values),
        ));
    }
    Ok(replies)
}

/// Reads the replies that [`queue`] has returned.
pub async fn read<T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    replies: Vec<Reply<Optional<T>>>,
) -> Result<Vec<Option<Vec<T>>>, Fault> {
    exchange.opened().await?;
    let (mut answers, mut room) = (Vec::new(), MOST_BYTES);
    for reply in replies {
        answers.push(reply.read_best_effort(exchange, &mut room).await?);
    }
    Ok(answers)
}
