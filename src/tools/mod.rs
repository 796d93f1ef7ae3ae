//! The tools. A read tool runs its queries; a write tool only plans a write, which `call` commits.
//!
//! Each built-in tool is one [`definition::Definition`] in a file of its own, and is listed in
//! [`registry`]. A [`Tool`] is such a definition, or a catalog's statement, as one snapshot serves it.

mod advice;
pub mod arguments;
mod context;
pub mod database;
pub mod definition;
pub mod diff;
#[macro_use]
mod discover;
pub mod generic_plan;
pub mod history;
pub mod jobs;
pub mod open_tables;
mod output;
pub mod readable;
mod readable_queries;
pub mod registry;
mod reviewed;
mod schema;
mod sql;
mod table;
mod tool;

pub use advice::{Toolbox, safer_ways};
pub use context::{Context, Overview, ResolvedTable, Sight};
pub use output::{Answer, Output};
pub use reviewed::{PARAMETER_TYPES, enum_item};
pub use tool::{Errand, Plan, Tool};
