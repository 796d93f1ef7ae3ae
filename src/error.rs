//! What a tool answers when it fails.

use std::fmt;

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
    /// Empty unless Postgres raised the error.
    pub sqlstate: String,
}

impl ToolError {
    pub fn new(category: Category, message: impl Into<String>) -> Self {
        Self { category, message: message.into(), sqlstate: String::new() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Category::InvalidInput, message)
    }

    pub fn rejected(message: impl Into<String>) -> Self {
        Self::new(Category::QueryRejected, message)
    }

    pub fn connection(message: impl Into<String>) -> Self {
        Self::new(Category::ConnectionFailed, message)
    }

    /// The detail goes to the log, never to the caller.
    pub fn internal(detail: impl Into<String>) -> Self {
        Self::new(Category::InternalError, detail)
    }

    /// Appends a sentence.
    pub fn and(mut self, sentence: &str) -> Self {
        let stop = if self.message.ends_with(['.', '?']) { "" } else { "." };
        self.message = format!("{}{stop} {sentence}", self.message);
        self
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.category.name(), self.message)
    }
}

/// Quotes a caller's text in a message, cut so that a huge one does not come back whole.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
