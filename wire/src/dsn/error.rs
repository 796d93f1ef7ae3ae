//! The error for a connection string that cannot be used.

use std::fmt;

/// Why a connection string cannot be used. Its text holds no value from the string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DsnError(String);

impl DsnError {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl fmt::Display for DsnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for DsnError {}
