//! The writes that can be undone: `records` keeps them, and `undoing` is one call's request to undo one.

pub mod records;
pub mod undoing;

/// The names of the two tools.
pub const UNDO: &str = "undo";
pub const LIST_WRITES: &str = "list_writes";
