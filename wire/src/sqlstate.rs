//! The five characters by which Postgres names the kind of an error.

use std::fmt;

/// An SQLSTATE. The default stands for none, as in an error that Postgres did not raise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SqlState([u8; 5]);

#[allow(missing_docs)]
impl SqlState {
    pub const PROTOCOL_VIOLATION: Self = Self(*b"08P01");
    pub const FEATURE_NOT_SUPPORTED: Self = Self(*b"0A000");
    pub const CARDINALITY_VIOLATION: Self = Self(*b"21000");
    pub const INVALID_DATETIME_FORMAT: Self = Self(*b"22007");
    pub const INVALID_TEXT_REPRESENTATION: Self = Self(*b"22P02");
    pub const RESTRICT_VIOLATION: Self = Self(*b"23001");
    pub const FOREIGN_KEY_VIOLATION: Self = Self(*b"23503");
    pub const UNIQUE_VIOLATION: Self = Self(*b"23505");
    pub const CHECK_VIOLATION: Self = Self(*b"23514");
    pub const EXCLUSION_VIOLATION: Self = Self(*b"23P01");
    pub const ACTIVE_SQL_TRANSACTION: Self = Self(*b"25001");
    pub const READ_ONLY_SQL_TRANSACTION: Self = Self(*b"25006");
    pub const IN_FAILED_SQL_TRANSACTION: Self = Self(*b"25P02");
    pub const INVALID_AUTHORIZATION: Self = Self(*b"28000");
    pub const INVALID_PASSWORD: Self = Self(*b"28P01");
    pub const INVALID_TRANSACTION_TERMINATION: Self = Self(*b"2D000");
    pub const INVALID_SAVEPOINT: Self = Self(*b"3B001");
    pub const UNKNOWN_DATABASE: Self = Self(*b"3D000");
    pub const UNKNOWN_SCHEMA: Self = Self(*b"3F000");
    pub const DEADLOCK_DETECTED: Self = Self(*b"40P01");
    pub const INSUFFICIENT_PRIVILEGE: Self = Self(*b"42501");
    pub const SYNTAX_ERROR: Self = Self(*b"42601");
    pub const UNDEFINED_COLUMN: Self = Self(*b"42703");
    pub const UNDEFINED_TABLE: Self = Self(*b"42P01");
    pub const DUPLICATE_TABLE: Self = Self(*b"42P07");
    pub const TOO_MANY_CONNECTIONS: Self = Self(*b"53300");
    pub const OBJECT_IN_USE: Self = Self(*b"55006");
    pub const LOCK_NOT_AVAILABLE: Self = Self(*b"55P03");
    pub const UNSAFE_NEW_ENUM_VALUE: Self = Self(*b"55P04");
    pub const QUERY_CANCELED: Self = Self(*b"57014");
    pub const CANNOT_CONNECT_NOW: Self = Self(*b"57P03");
    pub const INTERNAL_ERROR: Self = Self(*b"XX000");

    /// Any other text than five letters and digits gives the default.
    pub fn parse(text: &str) -> Self {
        let code = text.as_bytes().try_into().ok();
        code.filter(|code: &[u8; 5]| code.iter().all(u8::is_ascii_alphanumeric))
            .map(Self)
            .unwrap_or_default()
    }

    /// Class 08, with which a pooler also says that it has lost its server.
    pub fn is_connection_exception(self) -> bool {
        self.0.starts_with(b"08")
    }

    /// Classes 42, 0A and 54: the statement's form is wrong, unsupported or too complex.
    pub fn is_about_form(self) -> bool {
        [b"42", b"0A", b"54"].iter().any(|class| self.0.starts_with(*class))
    }

    /// The error is about the server, another session or the time, so the same statement may pass later.
    pub fn is_transient(self) -> bool {
        let classes = [b"08", b"40", b"53", b"57", b"58", b"XX"];
        self == Self::LOCK_NOT_AVAILABLE || classes.iter().any(|class| self.0.starts_with(*class))
    }

    /// Class 22: a value does not suit its type or a function.
    pub fn is_data_exception(self) -> bool {
        self.0.starts_with(b"22")
    }

    /// Classes 23 and 44: a row breaks a constraint or a view's check option.
    pub fn is_violation(self) -> bool {
        self.0.starts_with(b"23") || self.0.starts_with(b"44")
    }
}

impl fmt::Display for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}
