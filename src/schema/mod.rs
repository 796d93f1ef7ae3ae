//! What the server knows of a database: its logins, the map of its tables, inferred keys, joins and plans.

mod context;
pub mod database;
pub mod generic_plan;
pub mod joins;
pub mod map;
pub mod open_tables;
pub mod plans;
pub mod scope;
pub mod search;
pub mod summary;

pub use context::{DatabaseContext, Visibility};
