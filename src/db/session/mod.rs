//! One call's conversation with one backend, from its opening to its end.

pub(super) mod binding;
pub(super) mod cost;
pub(super) mod ending;
pub(super) mod exchange;
pub(super) mod notices;
pub(super) mod opening;
pub(super) mod optional;
mod outstanding;
pub(super) mod reply;
pub(super) mod row_security;
pub(super) mod target;
mod type_lookup;
