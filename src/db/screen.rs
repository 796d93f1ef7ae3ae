//! Learns from Postgres, before a statement runs, whether it would end the transaction.
//!
//! A `COMMIT` in a batch would commit the statements before it, and its tag would come too late.
//! No cursor can guard against that: a trigger or cursor that they left could close it first.

use super::Sql;
use super::exchange::Exchange;
use super::fault::{Fault, TRANSACTION_CONTROL};
use super::pipeline::{queue_savepoint, queue_undo};

const SYNTAX_ERROR: &str = "42601";
const IN_FAILED_TRANSACTION: &str = "25P02";

/// Refuses `sql` if it would end the transaction. Nothing of it runs.
pub async fn screen(exchange: &mut Exchange<'_>, sql: &Sql) -> Result<(), Fault> {
    // Transaction control takes no values, so Postgres would refuse to bind them.
    if !sql.params().is_empty() {
        return Ok(());
    }
    queue_savepoint(exchange.outbox());
    // This clears most statements without an error in Postgres's log.
    let explained = sql.clone().behind("EXPLAIN (COSTS) ");
    exchange.outbox().parse(explained.as_str())?;
    exchange.sync();
    match exchange.catch_up().await {
        Err(Fault::Server(error)) if error.code == SYNTAX_ERROR => {
            in_failure(exchange, sql).await?
        }
        parsed => parsed.map_err(|fault| fault.within(&explained))?,
    }
    queue_undo(exchange.outbox());
    Ok(())
}

/// A failed transaction binds only a statement that would end it.
async fn in_failure(exchange: &mut Exchange<'_>, sql: &Sql) -> Result<(), Fault> {
    exchange.has_caught = true;
    exchange.outbox().parse(sql.as_str())?;
    exchange.outbox().bind(&[])?;
    exchange.sync();
    match exchange.catch_up().await {
        Ok(()) => Err(Fault::rejected(TRANSACTION_CONTROL)),
        Err(Fault::Server(error)) if error.code == IN_FAILED_TRANSACTION => Ok(()),
        Err(fault) => Err(fault),
    }
}
