//! How a transaction can go wrong, and what the caller is told about each way.

use std::io::ErrorKind;

use adaptive_pg_wire::{self as wire, ServerError, SqlState};

use crate::base::error::{Category, ToolError};
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::db::{Sql, Target};

/// What the cursor that guards a write fails with, when a `COMMIT` runs it.
pub const GUARD: &str = "apm_guard";

const TRANSACTION_CONTROL: &str = "transaction control is not allowed: every call is one \
    transaction, which the server begins and ends.";

#[derive(Debug)]
pub enum Fault {
    /// A rule of ours.
    Refused(ToolError),
    /// Postgres refused, and the session goes on.
    Server(Box<ServerError>),
    /// Postgres ended the session.
    Terminated(Box<ServerError>),
    Broken(wire::Error),
    Cancelled,
    TimedOut,
    /// No reply came, and Postgres was not running the statement either.
    Silent,
}

impl Fault {
    pub fn refused(refusal: Refusal, message: impl Into<String>) -> Self {
        Self::Refused(ToolError::refused(refusal, message))
    }

    pub fn transaction_control() -> Self {
        Self::refused(Refusal::TransactionControl, TRANSACTION_CONTROL)
    }

    pub fn lacks_privilege(&self) -> bool {
        matches!(self, Self::Server(error) if error.code == SqlState::INSUFFICIENT_PRIVILEGE)
    }

    /// Whether, as the first thing that a connection answered, it shows that nothing was read:
    /// Postgres's own farewell, or the reset of a link that had forgotten the connection.
    pub fn was_unread(&self) -> bool {
        match self {
            Self::Broken(wire::Error::Io(error)) => error.kind() == ErrorKind::ConnectionReset,
            fault => matches!(fault, Self::Terminated(_)),
        }
    }

    /// Makes an error's position refer to the text that the author of `sql` wrote.
    pub fn within(mut self, sql: &Sql) -> Self {
        if let Self::Server(error) = &mut self {
            error.position = sql.locate(error.position);
        }
        self
    }

    /// Keeps stored values out of the error of a catalog tool, whose caller may be meant to change
    /// a table without reading it.
    pub fn of_statement(mut self, sql: &Sql) -> Self {
        if let Self::Server(error) = &mut self
            && sql.is_reviewed()
            && quotes_row(error)
        {
            error.detail.clear();
        }
        self
    }

    pub fn explain(self, target: &Target) -> ToolError {
        match self {
            Self::Refused(error) => error,
            Self::Server(mut error) => {
                // A violated constraint quotes its row, which a trigger or cascade may have taken
                // from a table that the caller may not see.
                let table = TableName::new(&error.schema, &error.table);
                let is_hidden = target.tables.is_some_and(|tables| !tables.contains(&table));
                if is_hidden && quotes_row(&error) {
                    error.detail.clear();
                }
                ToolError { sqlstate: error.code, ..sort(&error, target) }
            }
            Self::Terminated(error) => {
                ToolError::connection(format!("Postgres terminated the connection: {error}"))
            }
            Self::Broken(error) => ToolError::connection(error.to_string()),
            Self::Cancelled => ToolError::refused(Refusal::Cancelled, "the call was cancelled."),
            Self::TimedOut => ToolError::refused(
                Refusal::Timeout,
                format!(
                    "the call passed its timeout of {:?} and was stopped. Ask for less, or filter on \
                 an indexed column. If it was little work, it may have waited for a lock.",
                    target.deadline.timeout()
                ),
            ),
            Self::Silent => ToolError::connection(format!(
                "the database went silent: it did not answer within the timeout of {:?}.",
                target.deadline.timeout()
            )),
        }
    }
}

/// Tells our own rules, which Postgres enforces for us, from its refusals.
fn sort(error: &ServerError, target: &Target) -> ToolError {
    let refused = |refusal, rule: &str| ToolError::refused(refusal, format!("{rule} ({error})"));
    match (error.code, error.routine.as_str()) {
        (SqlState::QUERY_CANCELED, _) if target.deadline.left().is_zero() => {
            Fault::TimedOut.explain(target).and(&format!("({error})"))
        }
        (SqlState::INVALID_TEXT_REPRESENTATION, _) if error.message.contains(GUARD) => {
            Fault::transaction_control().explain(target)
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

/// Whether the error is a violated constraint or check option, whose detail quotes the row.
fn quotes_row(error: &ServerError) -> bool {
    error.code.is_violation()
}

pub fn failed(error: &ServerError) -> ToolError {
    ToolError::new(Category::QueryFailed, error.to_string())
}

impl From<wire::Error> for Fault {
    fn from(error: wire::Error) -> Self {
        match error {
            wire::Error::Unsendable(why) => Self::Refused(ToolError::invalid(why)),
            error => Self::Broken(error),
        }
    }
}

impl From<ToolError> for Fault {
    fn from(error: ToolError) -> Self {
        Self::Refused(error)
    }
}
