//! The writes that can be undone. `format` turns a record into bytes, `shelf` holds those in memory or
//! in a folder, and `records` tells which of them stand for a committed write. `undoing` is one call's
//! request to undo one.

pub mod format;
pub mod records;
mod retention;
pub mod shelf;
pub mod undoing;

/// The name of the tool.
pub const UNDO: &str = "undo";
