//! Where and for whom a call runs, and how that shapes what the caller is told of a fault.

use std::sync::Arc;

use adaptive_pg_wire::{ServerError, SqlState};

use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::names::{PrincipalId, TableName};
use crate::base::refusal::Refusal;
use crate::db::deadline::{Deadline, GRACE};
use crate::db::fault::{Fault, GUARD, TRANSACTION_CONTROL, failed, quotes_row};
use crate::db::pool::{Job, Pool};
use crate::db::status::Status;
use crate::db::tenancy::{self, Tenancy};

/// Where one call's statements run, for whom, and under which limits.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub pool: &'a Arc<Pool>,
    /// Who calls, or `None` for the server's own checks.
    pub caller: Option<&'a PrincipalId>,
    /// The call's id, as the audit log shows it.
    pub call_id: Option<&'a str>,
    pub limits: Limits,
    pub deadline: &'a Deadline,
    /// The `SYSTEM_IDENTIFIER:DATABASE_OID` that the database must have.
    pub identity: Option<&'a str>,
    /// The only tables, by schema and name, that an answer may name.
    pub tables: Option<&'a [TableName]>,
    /// Present if a built-in tool runs for a tenant.
    pub tenancy: Option<Tenancy<'a>>,
    /// Takes note of what the call is doing.
    pub status: Option<&'a Status>,
    /// Lets the transactions of one call share a backend.
    pub job: Option<&'a Job>,
}

impl<'a> Target<'a> {
    /// The target for a query of the server's own, which is no part of any call.
    pub fn own(pool: &'a Arc<Pool>, limits: Limits, deadline: &'a Deadline) -> Self {
        Self {
            pool,
            caller: None,
            call_id: None,
            limits,
            deadline,
            identity: None,
            tables: None,
            tenancy: None,
            status: None,
            job: None,
        }
    }

    /// Whether row security keeps other tenants' rows from this call, so that nothing may hint at them.
    pub fn has_context(&self) -> bool {
        self.caller.is_some_and(|caller| !caller.context().is_empty())
    }

    /// Runs `work`, which mostly waits to connect, within the call's timeout.
    pub(in crate::db) async fn connecting<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T, Fault> {
        let outcome = self.deadline.guard(GRACE, async { Ok(work.await?) }).await;
        outcome.map_err(|fault| match fault {
            Fault::TimedOut => ToolError::connection(self.late("cannot connect")).into(),
            fault => fault,
        })
    }

    /// What a fault means while the call waits for one of `max_connections`.
    pub(in crate::db) fn in_queue(&self, fault: Fault) -> Fault {
        match fault {
            Fault::TimedOut => Fault::refused(
                Refusal::NoFreeConnection,
                self.late("none of max_connections became free"),
            ),
            fault => fault,
        }
    }

    pub(in crate::db) fn late(&self, what: &str) -> String {
        format!("{what} within the timeout of {:?}.", self.deadline.timeout())
    }

    /// The error that the caller gets.
    pub(in crate::db) fn explain(&self, fault: Fault) -> ToolError {
        match fault {
            Fault::Refused(error) => error,
            Fault::Server(error) if let Some(refusal) = tenancy::refusal(&error) => refusal,
            Fault::Server(mut error) => {
                // A violated constraint quotes its row, which a trigger or cascade may have taken
                // from a table that the caller may not see, or from another tenant.
                let table = TableName::new(&error.schema, &error.table);
                let is_hidden = self.tables.is_some_and(|tables| !tables.contains(&table));
                // A cascade runs as the table's owner, so Postgres leaves no column out of its failing row.
                let may_be_whole = error.is_nested
                    && [
                        "ExecConstraints",
                        "ReportNotNullViolationError",
                        "ExecPartitionCheckEmitError",
                    ]
                    .contains(&&*error.routine);
                if (is_hidden || may_be_whole || self.has_context()) && quotes_row(&error) {
                    error.detail.clear();
                }
                self.sort(&error)
                    .with(|it| (it.sqlstate, it.position) = (error.code, error.position))
                    .with(|it| it.copied_row = copied_row(&error.context))
                    .with(|it| it.may_quote_values = may_quote_values(&error))
            }
            Fault::Terminated(error) => {
                ToolError::connection(format!("Postgres terminated the connection: {error}"))
            }
            Fault::Broken(error) => ToolError::connection(error.to_string()),
            Fault::Cancelled => ToolError::refused(Refusal::Cancelled, "the call was cancelled."),
            Fault::TimedOut => {
                let message = format!(
                    "the call passed its timeout of {:?} and was stopped. Ask for less, or filter on \
                     an indexed column. If it was little work, it may have waited for a lock.",
                    self.deadline.timeout()
                );
                let error = ToolError::refused(Refusal::Timeout, message);
                self.deadline.stored_timeout_advice().into_iter().fold(error, ToolError::and)
            }
            Fault::Silent => ToolError::connection(format!(
                "the database went silent: it did not answer within the timeout of {:?}.",
                self.deadline.timeout()
            )),
        }
    }

    /// Tells our own rules, which Postgres enforces for us, from its refusals.
    fn sort(&self, error: &ServerError) -> ToolError {
        let refused =
            |refusal, rule: &str| ToolError::refused(refusal, format!("{rule} ({error})"));
        match (error.code, error.routine.as_str()) {
            (SqlState::QUERY_CANCELED, _) if self.deadline.left().is_zero() => {
                self.explain(Fault::TimedOut).and(&format!("({error})"))
            }
            (SqlState::INVALID_TEXT_REPRESENTATION, _) if error.message.contains(GUARD) => {
                self.explain(Fault::transaction_control())
            }
            (SqlState::INVALID_TRANSACTION_TERMINATION | SqlState::INVALID_SAVEPOINT, _)
            | (SqlState::FEATURE_NOT_SUPPORTED, "PreCommit_Portals") => {
                refused(Refusal::TransactionControl, TRANSACTION_CONTROL)
            }
            (SqlState::SYNTAX_ERROR, "exec_parse_message") => {
                refused(Refusal::TwoStatements, "send one statement per call.")
            }
            (SqlState::READ_ONLY_SQL_TRANSACTION, _) => {
                refused(Refusal::ReadOnly, "this call is read-only.")
            }
            (SqlState::ACTIVE_SQL_TRANSACTION, _) => refused(
                Refusal::NeedsNoTransaction,
                "every call is one transaction, and this statement cannot run in one.",
            ),
            (SqlState::LOCK_NOT_AVAILABLE, "ProcessInterrupts") => refused(
                Refusal::LockTimeout,
                "the lock timeout passed while another transaction held a lock. Try again later.",
            ),
            _ => failed(error),
        }
    }
}

/// From a context such as `COPY orders, line 7, column total: "x"`.
fn copied_row(context: &str) -> Option<(u64, Option<String>)> {
    let (_, rest) =
        context.lines().find(|line| line.starts_with("COPY "))?.split_once(", line ")?;
    let (number, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let column = rest.strip_prefix(", column ").and_then(|it| it.split(": ").next());
    Some((number.parse().ok()?, column.map(String::from)))
}

/// Whether the primary message can hold a value. A type quotes the input that it rejects, and a function
/// words its errors as it likes. A violated constraint and a wait for a lock name only objects.
pub(in crate::db) fn may_quote_values(error: &ServerError) -> bool {
    let waits =
        [SqlState::DEADLOCK_DETECTED, SqlState::LOCK_NOT_AVAILABLE, SqlState::QUERY_CANCELED];
    // PL/pgSQL's `RAISE` can choose any code, and name any table.
    error.code.is_data_exception()
        || error.routine == "exec_stmt_raise"
        || error.is_nested && error.table.is_empty() && !waits.contains(&error.code)
}
