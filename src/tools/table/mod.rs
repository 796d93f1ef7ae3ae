//! The table tools: read, aggregate, insert, update and delete, with no SQL from the caller.

pub mod aggregate;
pub mod delete_rows;
pub mod insert_rows;
pub mod read_rows;
pub mod update_rows;

mod facts;
mod filter;
mod order;
mod page;
pub mod recent;
pub mod resolved;
pub mod shared_arguments;
mod writing;
