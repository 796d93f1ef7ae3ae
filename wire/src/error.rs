//! What the server refused, and what went wrong on the way to it.

use std::{fmt, io};

use crate::Route;
use crate::SqlState;
use crate::connect_error::ConnectError;
use crate::failure::{Cause, Limit};

/// A failure of a connection. Its text never holds a password or a connection string.
#[derive(Debug)]
pub enum Error {
    /// The socket failed.
    Io(io::Error),
    /// The server closed the connection.
    Closed,
    /// The peer sent something that the protocol does not allow.
    Protocol(&'static str),
    /// The caller's input cannot be put into a message.
    Unsendable(&'static str),
    /// No connection came about.
    Connect(ConnectError),
}

impl Error {
    /// Whether the server refused the login, so that a fresh password may help.
    pub fn is_authentication(&self) -> bool {
        matches!(self, Self::Connect(error) if error.has(Cause::LoginRefused))
    }

    /// Whether the server, the database or the role has no free connection (SQLSTATE 53300).
    pub fn is_too_many_connections(&self) -> bool {
        self.reached_limit().is_some()
    }

    /// The server that has no free connection, and the limit that it has reached.
    pub fn reached_limit(&self) -> Option<&(Route, Limit)> {
        if let Self::Connect(error) = self { error.full.as_deref() } else { None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => write!(f, "the connection broke: {error}"),
            Self::Closed => f.write_str("the server closed the connection"),
            Self::Protocol(what) => {
                write!(f, "the peer does not speak the Postgres protocol: {what}")
            }
            Self::Unsendable(what) => f.write_str(what),
            Self::Connect(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        Self::Connect(error)
    }
}

/// The fields of an ErrorResponse or NoticeResponse. Absent ones are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerError {
    /// `ERROR`, `FATAL`, `NOTICE` and so on, untranslated.
    pub severity: String,
    /// The SQLSTATE.
    pub code: SqlState,
    /// The primary message.
    pub message: String,
    /// More about the problem.
    pub detail: String,
    /// What to do about it.
    pub hint: String,
    /// The character of the statement at fault, counted from 1.
    pub position: Option<u32>,
    /// The schema of `table`.
    pub schema: String,
    /// The table at fault, which comes with a violated constraint.
    pub table: String,
    /// The server's C function that raised it, which tells apart errors with one SQLSTATE.
    pub routine: String,
    /// It arose within a function, a trigger or the action of a foreign key.
    pub is_nested: bool,
    /// Where it arose, from the inside out, with a line for each level.
    pub context: String,
}

impl ServerError {
    /// Reads the fields. `body` may be a prefix: a field that it cuts ends in an ellipsis.
    pub(crate) fn parse(body: &[u8]) -> Self {
        let mut error = Self::default();
        for field in body.split_inclusive(|&byte| byte == 0) {
            let text = match field {
                [_, text @ .., 0] => String::from_utf8_lossy(text).into_owned(),
                [_, text @ ..] => format!("{}…", String::from_utf8_lossy(text)),
                [] => continue,
            };
            match field[0] {
                // `V` follows `S` and replaces its translation; poolers send only `S`.
                b'S' | b'V' => error.severity = text,
                b'C' => error.code = SqlState::parse(&text),
                b'M' => error.message = text,
                b'D' => error.detail = text,
                b'W' => (error.is_nested, error.context) = (true, text),
                b'H' => error.hint = text,
                b'P' => error.position = text.parse().ok(),
                b's' => error.schema = text,
                b't' => error.table = text,
                b'R' => error.routine = text,
                _ => {}
            }
        }
        error
    }

    /// Whether the server ends the session after this error.
    pub fn is_fatal(&self) -> bool {
        matches!(self.severity.as_str(), "FATAL" | "PANIC")
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)?;
        if let Some(position) = self.position {
            write!(f, " (position {position})")?;
        }
        for (label, text) in [("Detail", &self.detail), ("Hint", &self.hint)] {
            if !text.is_empty() {
                write!(f, ". {label}: {}", text.trim_end_matches('.'))?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for ServerError {}
