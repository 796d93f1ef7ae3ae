//! The tools that take the caller's own SQL. Its text is read only to cut a script and to give advice.

mod beyond_tools;
mod maintain_calls;
pub mod plan_notes;
pub mod script;
pub mod statement;
