//! Many queries for advice in one round trip. Each gives one JSON value, and may fail alone.
//!
//! They run under the login's own `search_path`, since they repeat what a caller or Postgres has written.

use std::time::Duration;

use serde_json::Value;

use crate::base::error::Result;
use crate::db::fault::Fault;
use crate::db::pipeline::{BEGIN_READ, NO_JIT, borrowed, send};
use crate::db::session::exchange::Exchange;
use crate::db::session::target::Target;
use crate::db::session::{binding, ending, opening, reply};
use crate::db::sql::{Origin, Sql};

/// The most bytes that all the answers may take together.
const MOST_BYTES: usize = 24 << 20;

#[derive(Clone, Copy, Default)]
pub struct Batch<'b> {
    pub queries: &'b [Sql],
    /// `SET LOCAL` statements for all of them.
    pub settings: &'b [&'b str],
    /// Undoes what the queries leave in the backend that neither a rollback nor a reset removes.
    pub after: Option<&'b Sql>,
}

/// `None` for a query that has failed, met a lock or given no row.
pub type Answer = Option<Value>;

/// The answers that have come when the deadline passes, and whether those are all.
pub async fn run(target: Target<'_>, batch: Batch<'_>) -> (Vec<Answer>, Result<()>) {
    let mut answers = Vec::new();
    let work = async {
        loop {
            let mut exchange = opening::open(target, Origin::of(batch.queries), BEGIN_READ).await?;
            let outcome = ask(&mut exchange, batch, &mut answers).await;
            if !outcome.as_ref().is_err_and(|fault| exchange.was_stale(fault)) {
                return ending::end(exchange, outcome).await;
            }
        }
    };
    // At the deadline the exchange is dropped, and its backend is stopped without holding up the call.
    let outcome = target.deadline.guard(Duration::ZERO, work).await;
    answers.resize(batch.queries.len(), None);
    (answers, outcome.map_err(|fault| target.explain(fault)))
}

async fn ask(
    exchange: &mut Exchange<'_>,
    batch: Batch<'_>,
    answers: &mut Vec<Answer>,
) -> Result<(), Fault> {
    opening::check_identity(exchange).await?;
    for setting in ["SET LOCAL lock_timeout = 1", NO_JIT].iter().chain(batch.settings) {
        send(exchange.outbox(), setting);
    }
    let mut replies = Vec::new();
    for sql in batch.queries {
        let values = binding::values(exchange, sql).await?.values;
        replies.push(reply::optional_rows_under::<(Value,)>(
            exchange,
            &[],
            sql.as_str(),
            &borrowed(&values),
        ));
    }
    exchange.queue_cleanup(batch.after);
    exchange.opened().await?;
    let mut room = MOST_BYTES;
    for reply in replies {
        let rows = reply.read_best_effort(exchange, &mut room).await?;
        answers.push(rows.and_then(|mut rows| rows.pop()).map(|(value,)| value));
    }
    Ok(())
}
