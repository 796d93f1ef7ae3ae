//! Runs the statements of `setup` in one transaction, under none of the guards. No tool can reach this.

use std::sync::Arc;

use super::deadline::{Deadline, GRACE};
use super::fault::Fault;
use super::pipeline::{PIN_PATH, send};
use super::pool::Pool;
use super::session::target::Target;
use super::session::{ending, opening};
use super::sql::Origin;
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;

/// All of them are applied, or none. With `needs_tls`, none is sent on a connection without TLS.
pub async fn run_script(
    pool: &Arc<Pool>,
    deadline: &Deadline,
    statements: &[String],
    needs_tls: bool,
) -> Result<()> {
    let target = Target::own(pool, Limits::LEAST, deadline);
    let run = async {
        let mut exchange = opening::open(target, Origin::Verbatim, "BEGIN").await?;
        if needs_tls && !exchange.connection().is_encrypted() {
            return Err(ToolError::invalid(
                "this server takes only plain passwords, which setup sends only over TLS. Add sslmode=verify-full to the connection string.",
            )
            .into());
        }
        let apply = async {
            send(exchange.outbox(), PIN_PATH);
            for statement in statements {
                exchange.outbox().statement(statement, &[])?;
            }
            send(exchange.outbox(), "COMMIT");
            exchange.sync();
            exchange.opened().await?;
            exchange.catch_up().await
        };
        let outcome = deadline.guard(GRACE, apply).await;
        ending::end(exchange, outcome).await
    };
    run.await.map_err(|fault: Fault| target.explain(fault))
}
