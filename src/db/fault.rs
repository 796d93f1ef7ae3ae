//! How a transaction can go wrong.

use std::io::ErrorKind;

use adaptive_pg_wire::{self as wire, ServerError, SqlState};

use crate::base::error::{Category, ToolError};
use crate::base::refusal::Refusal;
use crate::db::sql::Sql;

/// What the cursor that guards a write fails with, when a `COMMIT` runs it.
pub const GUARD: &str = "apm_guard";

pub const TRANSACTION_CONTROL: &str = "transaction control is not allowed: every call is one \
    transaction, which the server begins and ends.";

#[derive(Debug)]
pub enum Fault {
    /// One of the server's own rules has refused the statement.
    Refused(ToolError),
    /// Postgres refused, and the session goes on.
    Server(Box<ServerError>),
    /// Postgres ended the session.
    Terminated(Box<ServerError>),
    Broken(Box<wire::Error>),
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

    /// Whether this fault, as a connection's first answer, shows that Postgres read nothing of ours. That
    /// is so if Postgres had ended the session, or if the network had dropped the connection and reset it.
    pub fn was_unread(&self) -> bool {
        match self {
            Self::Broken(error) => {
                matches!(&**error, wire::Error::Io(error) if error.kind() == ErrorKind::ConnectionReset)
            }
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

    /// For a statement of a script, gives the line that the error is about, and makes its position count
    /// from the start of that line, or of the statement if that is later. This has to follow [`Fault::within`].
    pub fn place_in_script(&mut self, sql: &Sql) -> Option<usize> {
        let mut line = sql.line()?;
        if let Self::Server(error) = self
            && let Some(position) = &mut error.position
        {
            let before = sql.as_str().chars().take((*position as usize).saturating_sub(1));
            *position = 1;
            for character in before {
                (line, *position) =
                    if character == '\n' { (line + 1, 1) } else { (line, *position + 1) };
            }
        }
        Some(line)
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
}

/// Whether the error is a violated constraint or check option, whose detail quotes the row.
pub fn quotes_row(error: &ServerError) -> bool {
    error.code.is_violation()
}

pub fn failed(error: &ServerError) -> ToolError {
    ToolError::new(Category::QueryFailed, error.to_string())
}

impl From<wire::Error> for Fault {
    fn from(error: wire::Error) -> Self {
        match error {
            wire::Error::Unsendable(why) => Self::Refused(ToolError::invalid(why)),
            error => Self::Broken(Box::new(error)),
        }
    }
}

impl From<ToolError> for Fault {
    fn from(error: ToolError) -> Self {
        Self::Refused(error)
    }
}
