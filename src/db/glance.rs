//! Reads that are only nice to have, such as a sample of a table. None may hold up its call.

use serde::de::DeserializeOwned;

use crate::base::error::Result;
use crate::db::deadline::GRACE;
use crate::db::fault::Fault;
use crate::db::pipeline::{BEGIN_READ, NO_JIT, ask, borrowed, queue_savepoint, queue_undo, send};
use crate::db::session::exchange::Exchange;
use crate::db::session::terms::Terms;
use crate::db::session::{binding, ending, opening};
use crate::db::sql::{Origin, Sql};

/// Only a costly policy makes a bounded read take this long.
const LONGEST_MS: u64 = 500;

/// The queries run under the login's own `search_path`, which the functions of a policy may need.
/// So they have to qualify every name.
pub async fn run<T: DeserializeOwned>(
    terms: Terms<'_>,
    queries: &[Sql],
) -> Result<Vec<Option<Vec<T>>>> {
    let outcome = async {
        loop {
            let mut exchange = opening::open(terms, Origin::Generated, BEGIN_READ).await?;
            let answers = terms.deadline.guard(GRACE, ask_all(&mut exchange, queries)).await;
            if !answers.as_ref().is_err_and(|fault| exchange.was_stale(fault)) {
                return ending::end(exchange, answers).await;
            }
        }
    };
    outcome.await.map_err(|fault| terms.explain(fault))
}

async fn ask_all<T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    queries: &[Sql],
) -> Result<Vec<Option<Vec<T>>>, Fault> {
    opening::check_identity(exchange).await?;
    // All of them together get at most half of what the call has left.
    let share = exchange.terms.deadline.statement_timeout() / (2 * queries.len().max(1) as u64);
    let timeout = format!("SET LOCAL statement_timeout = {}", share.clamp(1, LONGEST_MS));
    send(exchange.outbox(), NO_JIT);
    for sql in queries {
        let values = binding::values(exchange, sql).await?.values;
        let outbox = exchange.outbox();
        // Undoing the savepoint also frees the query's locks before the next one runs.
        queue_savepoint(outbox);
        send(outbox, "SET LOCAL lock_timeout = 1");
        send(outbox, &timeout);
        ask(outbox, sql.as_str(), &borrowed(&values));
        exchange.sync();
        queue_undo(exchange.outbox());
    }
    exchange.sync();
    send(exchange.outbox(), "ROLLBACK");
    exchange.queue_reset();
    exchange.sync();

    exchange.opened().await?;
    let mut answers = Vec::new();
    for _ in queries {
        answers.push(match exchange.records().await {
            Err(Fault::Server(_)) => None,
            records => Some(records?),
        });
        exchange.finish_segment().await?;
    }
    Ok(answers)
}
