//! Why the client ends a login.

/// Why the client will not go on, and what to change.
pub(crate) type Objection = &'static str;
