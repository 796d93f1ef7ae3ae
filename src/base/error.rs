//! What a tool answers when it fails.

use std::fmt;

use adaptive_pg_wire::SqlState;

use crate::base::refusal::Refusal;

pub type Result<T, E = ToolError> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    InvalidInput,
    QueryRejected,
    QueryFailed,
    ConnectionFailed,
    InternalError,
}

impl Category {
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidInput => "invalid_input",
            Self::QueryRejected => "query_rejected",
            Self::QueryFailed => "query_failed",
            Self::ConnectionFailed => "connection_failed",
            Self::InternalError => "internal_error",
        }
    }
}

#[derive(Clone, Debug)]
pub struct ToolError {
    pub category: Category,
    /// What happened and what to change.
    pub message: String,
    /// The default unless Postgres raised the error.
    pub sqlstate: SqlState,
    /// The character of the statement at which Postgres found the error, counted from 1.
    pub position: Option<u32>,
    /// It ended a write, of which nothing remains.
    pub is_unapplied: bool,
    pub refusal: Option<Refusal>,
    /// What a remote caller is told in place of a message that names hosts or logins.
    pub for_strangers: Option<&'static str>,
}

impl ToolError {
    pub fn new(category: Category, message: impl Into<String>) -> Self {
        let (message, sqlstate) = (message.into(), SqlState::default());
        Self {
            category,
            message,
            sqlstate,
            position: None,
            is_unapplied: false,
            refusal: None,
            for_strangers: None,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Category::InvalidInput, message)
    }

    pub fn refused(refusal: Refusal, message: impl Into<String>) -> Self {
        Self { refusal: Some(refusal), ..Self::new(Category::QueryRejected, message) }
    }

    pub fn connection(message: impl Into<String>) -> Self {
        Self::new(Category::ConnectionFailed, message)
    }

    /// No connection came about, for a reason that may name the host, the port and the login.
    pub fn unreachable(why: impl Into<String>) -> Self {
        let for_strangers = Some("the database is down, or does not let the server in");
        Self { for_strangers, ..Self::connection(why) }
    }

    /// The detail goes to the log, never to the caller.
    pub fn internal(detail: impl Into<String>) -> Self {
        Self::new(Category::InternalError, detail)
    }

    /// Appends a sentence.
    pub fn and(self, sentence: &str) -> Self {
        Self { message: format!("{}{} {sentence}", self.message, self.stop()), ..self }
    }

    pub fn unapplied(self) -> Self {
        Self { is_unapplied: true, ..self }
    }

    /// Postgres's messages end without one.
    fn stop(&self) -> &'static str {
        if self.message.ends_with(['.', '?']) { "" } else { "." }
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.category.name(), self.message)?;
        if self.is_unapplied {
            write!(f, "{} The write was not applied.", self.stop())?;
        }
        Ok(())
    }
}
