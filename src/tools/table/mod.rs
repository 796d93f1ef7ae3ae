//! The table tools: read, aggregate, insert, update and delete, with no SQL from the caller.

pub mod facts;
pub mod facts_cache;
pub mod filter;
pub mod order;
pub mod page;
pub mod resolved;
pub mod shared_arguments;
pub mod writing;
