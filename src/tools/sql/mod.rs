//! The tools that take the caller's own SQL. It goes to Postgres whole and is never looked at.

mod beyond_tools;
pub mod statement;
