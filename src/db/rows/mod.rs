//! Reads rows from the socket into a sink, until a budget of rows and bytes is spent.

pub(super) mod budget;
pub mod csv;
pub(super) mod file;
pub(super) mod json;
pub(super) mod keys;
pub(super) mod reader;
pub(super) mod sink;
pub(super) mod types;
pub mod value;
