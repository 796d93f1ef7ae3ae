//! Stops a statement early once it has itself changed too many rows: the cap for a table tool, and
//! the cap plus a margin for free SQL whose plan expects more than that.
//!
//! The count would refuse such a write anyway, but only after it has locked and rewritten every
//! row. So a clause of ours in `RETURNING` counts the rows as they change, and fails past the cap.
//! The brake only saves work: triggers and cascades get past it, and the count catches those.

use adaptive_pg_wire::SqlState;

use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::{queue_rollback_to_savepoint, queue_savepoint, send};
use crate::db::session::exchange::Exchange;
use crate::db::sql::Sql;
use crate::db::write::effect::fewer_rows;
use crate::db::write::structure::scratch::Scratch;

/// The text in the error with which the brake's clause fails.
const MARK: &str = "apm_brake";

/// The most rows that `sql` could change and still pass the count. `scratch` are the caller's new tables.
pub fn cap(sql: &Sql, limits: &Limits, scratch: &[Scratch]) -> u64 {
    let scratch_rows = if may_fill(sql, scratch) { limits.scratch_rows() } else { 0 };
    limits.write_rows.saturating_add(scratch_rows)
}

/// A wrong guess from the text only moves the point at which a statement is stopped.
fn may_fill(sql: &Sql, scratch: &[Scratch]) -> bool {
    !scratch.is_empty() && matches!(command(sql).as_deref(), Some("INSERT" | "MERGE"))
}

fn command(sql: &Sql) -> Option<String> {
    sql.keywords().into_iter().find(|it| matches!(&**it, "INSERT" | "UPDATE" | "DELETE" | "MERGE"))
}

/// `sql` with the clause. `has_returning` says whether it ends in a `RETURNING` of its own.
pub fn fitted(sql: &Sql, has_returning: bool, cap: u64) -> Sql {
    let mut fitted = sql.followed_by(if has_returning { "," } else { "RETURNING" });
    fitted.text(" CASE WHEN pg_catalog.set_config('apm.rows', ");
    fitted.text(
        "(pg_catalog.current_setting('apm.rows')::pg_catalog.int8 + 1)::pg_catalog.text, true",
    );
    fitted.text(")::pg_catalog.int8 > ").number(cap).text(" THEN pg_catalog.concat('").text(MARK);
    fitted.text("', pg_catalog.random())::pg_catalog.int4 END");
    fitted
}

/// Sets the clause's counter to zero.
pub fn queue_start(exchange: &mut Exchange) {
    send(exchange.outbox(), "SET LOCAL apm.rows = 0");
}

/// Fits the brake to a caller's `INSERT`, `UPDATE`, `DELETE` or `MERGE`, if Postgres parses the
/// result. A second `RETURNING` is a syntax error, which shows that the statement has its own.
pub async fn try_to_fit(
    exchange: &mut Exchange<'_>,
    sql: &Sql,
    cap: u64,
) -> Result<Option<Sql>, Fault> {
    for has_returning in [false, true] {
        let braked = fitted(sql, has_returning, cap);
        queue_savepoint(exchange.outbox());
        exchange.outbox().parse(braked.as_str())?;
        exchange.sync();
        let parsed = exchange.catch_up().await;
        queue_rollback_to_savepoint(exchange.outbox());
        match parsed {
            Ok(()) => return Ok(Some(braked)),
            Err(Fault::Server(error)) if error.code == SqlState::SYNTAX_ERROR => {}
            Err(Fault::Server(_)) => break,
            Err(fault) => return Err(fault),
        }
    }
    Ok(None)
}

/// Whether Postgres refused the clause, as it does where a rule replaces the statement. Nothing
/// has run then.
pub fn does_not_fit(fault: &Fault) -> bool {
    matches!(fault, Fault::Server(error) if error.code == SqlState::FEATURE_NOT_SUPPORTED && error.routine == "RewriteQuery")
}

/// Turns the failure of the clause in `sql` into the refusal that it stands for.
pub fn explained(fault: Fault, sql: &Sql, limits: &Limits, scratch: &[Scratch]) -> Fault {
    match fault {
        Fault::Server(error)
            if error.code == SqlState::INVALID_TEXT_REPRESENTATION
                && error.message.contains(MARK) =>
        {
            let mut cap = limits.write_rows.to_string();
            if may_fill(sql, scratch) {
                cap += &format!(
                    ", or the {} for a table that you have just made",
                    limits.scratch_rows()
                );
            }
            Fault::refused(
                Refusal::WriteRows,
                format!(
                    "the write would change more rows than the write_rows limit of {cap}, and was \
                     stopped early. {}",
                    fewer_rows(command(sql).is_some_and(|it| it == "INSERT"))
                ),
            )
        }
        fault => fault,
    }
}
