//! The tools. A read tool runs its queries. A write tool hands its write to a transactor, which alone commits.
//!
//! Each built-in tool is one [`definition::Definition`] in a file of its own, and is listed in
//! [`registry`]. A [`Tool`] is such a definition, or a catalog's statement, as one snapshot serves it.

mod advice;
pub mod arguments;
mod context;
pub mod definition;
mod discover;
mod importing;
mod instructions;
pub mod jobs;
mod output;
pub mod registry;
mod response;
mod reviewed;
mod schema;
mod sql;
mod stated_limits;
mod table;
mod tool;
mod toolbox;
mod warnings;

pub use context::{Context, Overview, ResolvedTable};
pub use instructions::instructions;
pub use output::{Answer, Output};
pub use response::Response;
pub use reviewed::{PARAMETER_TYPES, enum_item};
pub use sql::script::cut_script;
pub use tool::Tool;
pub use toolbox::Toolbox;
