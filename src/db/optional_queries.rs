//! Reads that are only nice to have, such as a sample of a table. None may hold up its call.

use serde::de::DeserializeOwned;

use crate::base::error::Result;
use crate::db::deadline::GRACE;
use crate::db::fault::Fault;
use crate::db::pipeline::BEGIN_READ;
use crate::db::session::exchange::Exchange;
use crate::db::session::target::Target;
use crate::db::session::{ending, opening, optional};
use crate::db::sql::{Origin, Sql};

/// Only a costly policy makes a bounded read take this long.
const LONGEST_MS: u64 = 500;

/// The queries run under the login's own `search_path`, which the functions of a policy may need.
/// So they have to qualify every name.
pub async fn run<T: DeserializeOwned>(
    target: Target<'_>,
    queries: &[Sql],
) -> Result<Vec<Option<Vec<T>>>> {
    let outcome = async {
        loop {
            let mut exchange = opening::open(target, Origin::Generated, BEGIN_READ).await?;
            let answers = target.deadline.guard(GRACE, ask_all(&mut exchange, queries)).await;
            if !answers.as_ref().is_err_and(|fault| exchange.was_stale(fault)) {
                return ending::end(exchange, answers).await;
            }
        }
    };
    outcome.await.map_err(|fault| target.explain(fault))
}

async fn ask_all<T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    queries: &[Sql],
) -> Result<Vec<Option<Vec<T>>>, Fault> {
    opening::check_identity(exchange).await?;
    let replies = optional::queue(exchange, queries, &[], LONGEST_MS).await?;
    exchange.queue_cleanup(None);
    optional::read(exchange, replies).await
}
