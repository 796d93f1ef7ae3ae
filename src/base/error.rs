//! What a tool answers when it fails.

use std::fmt;
use std::ops::{Deref, DerefMut};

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

/// Nearly every function can return one, so it is a pointer, which keeps each `Result` small.
#[derive(Clone, Debug)]
pub struct ToolError(Box<Parts>);

#[derive(Clone, Debug)]
pub struct Parts {
    pub category: Category,
    /// What happened and what to change.
    pub message: String,
    /// The default unless Postgres raised the error.
    pub sqlstate: SqlState,
    /// The character of the statement at which Postgres found the error, counted from 1.
    pub position: Option<u32>,
    /// The index of the statement of a write that it is about.
    pub statement: Option<usize>,
    /// The row of a `COPY` that it is about, counted from 1, and the column if that is known.
    pub copied_row: Option<(u64, Option<String>)>,
    /// The message says what to do, and the advice for its refusal would not help.
    pub has_advice: bool,
    /// Postgres's message can hold a value of the statement or of a row, even without its detail.
    pub may_quote_values: bool,
    /// It comes from the guard of a write that was built from remembered facts, so the write has not run.
    pub is_of_guard: bool,
    /// It ended a write, of which nothing remains.
    pub is_unapplied: bool,
    /// The write that it ended was an undo.
    pub is_of_undo: bool,
    pub refusal: Option<Refusal>,
    /// What a remote caller is told in place of a message that names hosts or logins.
    pub for_strangers: Option<&'static str>,
}

impl Deref for ToolError {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl DerefMut for ToolError {
    fn deref_mut(&mut self) -> &mut Parts {
        &mut self.0
    }
}

impl ToolError {
    pub fn new(category: Category, message: impl Into<String>) -> Self {
        Self::of(category, message.into())
    }

    fn of(category: Category, message: String) -> Self {
        let sqlstate = SqlState::default();
        Self(Box::new(Parts {
            category,
            message,
            sqlstate,
            position: None,
            statement: None,
            copied_row: None,
            has_advice: false,
            may_quote_values: false,
            is_of_guard: false,
            is_unapplied: false,
            is_of_undo: false,
            refusal: None,
            for_strangers: None,
        }))
    }

    pub fn with(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(&mut self);
        self
    }

    /// Puts the name of what it is about before the message.
    pub fn about(self, subject: &str) -> Self {
        self.with(|it| it.message = format!("{subject}: {}", it.message))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Category::InvalidInput, message)
    }

    pub fn refused(refusal: Refusal, message: impl Into<String>) -> Self {
        Self::new(Category::QueryRejected, message).with(|it| it.refusal = Some(refusal))
    }

    pub fn connection(message: impl Into<String>) -> Self {
        Self::new(Category::ConnectionFailed, message)
    }

    /// No connection came about, for a reason that may name the host, the port and the login.
    pub fn unreachable(why: impl Into<String>) -> Self {
        let for_strangers = Some("the database is down, or does not let the server in");
        Self::connection(why).with(|it| it.for_strangers = for_strangers)
    }

    /// The detail goes to the log, never to the caller.
    pub fn internal(detail: impl Into<String>) -> Self {
        Self::new(Category::InternalError, detail)
    }

    /// Appends a sentence.
    pub fn and(self, sentence: &str) -> Self {
        let stop = self.stop();
        self.with(|it| it.message.extend([stop, " ", sentence]))
    }

    pub fn unapplied(self) -> Self {
        self.with(|it| it.is_unapplied = true)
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
            let subject = if self.is_of_undo { "undo" } else { "write" };
            write!(f, "{} The {subject} was not applied.", self.stop())?;
        }
        Ok(())
    }
}
