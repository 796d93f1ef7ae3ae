//! The records of committed writes.
//!
//! `format` turns a record into bytes, and `store` holds those in a folder or in memory until `retention`
//! removes them. `records` tells which of them stand for a write that has committed and is not undone.

pub mod format;
pub mod records;
mod retention;
pub mod store;
mod version_1;

pub use records::Journal;
