//! How a transaction can go wrong, and what the caller is told about each way.

use std::io::ErrorKind;

use adaptive_pg_wire::{self as wire, ServerError};

use super::{Sql, Target};
use crate::error::{Category, ToolError};
use crate::refusal::Refusal;

/// What the cursor that guards a write fails with, when a `COMMIT` runs it.
pub const GUARD: &str = "apm_guard";

pub const READ_ONLY: &str = "25006";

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
    pub fn rejected(message: impl Into<String>) -> Self {
        Self::Refused(ToolError::rejected(message))
    }

    pub fn refused(refusal: Refusal, message: impl Into<String>) -> Self {
        Self::Refused(ToolError::refused(refusal, message))
    }

    pub fn transaction_control() -> Self {
        Self::refused(Refusal::TransactionControl, TRANSACTION_CONTROL)
    }

    pub fn lacks_privilege(&self) -> bool {
        matches!(self, Self::Server(error) if error.code == "42501")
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
                let table = (error.schema.clone(), error.table.clone());
                let is_hidden = target.tables.is_some_and(|tables| !tables.contains(&table));
                if is_hidden && quotes_row(&error) {
                    error.detail.clear();
                }
                ToolError { sqlstate: error.code.clone(), ..sort(&error, target) }
            }
            Self::Terminated(error) => {
                ToolError::connection(format!("Postgres terminated the connection: {error}"))
            }
            Self::Broken(error) => ToolError::connection(error.to_string()),
            Self::Cancelled => ToolError::rejected("the call was cancelled."),
            Self::TimedOut => ToolError::rejected(format!(
                "the call passed its timeout of {:?} and was stopped. Ask for less, or filter on \
                 an indexed column. If it was little work, it may have waited for a lock.",
                target.deadline.timeout()
            )),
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
    let rejected = |rule: &str| ToolError::rejected(format!("{rule} ({error})"));
    match (error.code.as_str(), error.routine.as_str()) {
        ("57014", _) if target.deadline.left().is_zero() => {
            Fault::TimedOut.explain(target).and(&format!("({error})"))
        }
        ("22P02", _) if error.message.contains(GUARD) => {
            Fault::transaction_control().explain(target)
        }
        ("2D000" | "3B001", _) | ("0A000", "PreCommit_Portals") => {
            refused(Refusal::TransactionControl, TRANSACTION_CONTROL)
        }
        ("42601", "exec_parse_message") => {
            refused(Refusal::TwoStatements, "send one statement per call.")
        }
        (READ_ONLY, _) => refused(Refusal::ReadOnly, "this call is read-only."),
        ("25001", _) => {
            rejected("every call is one transaction, and this statement cannot run in one.")
        }
        ("55P03", "ProcessInterrupts") => rejected(
            "the lock timeout passed while another transaction held a lock. Try again later.",
        ),
        _ => failed(error),
    }
}

/// Whether the error is a violated constraint or check option, whose detail quotes the row.
fn quotes_row(error: &ServerError) -> bool {
    error.code.starts_with("23") || error.code.starts_with("44")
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
