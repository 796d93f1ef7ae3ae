//! The tools that take the caller's own SQL. It goes to Postgres whole and is never looked at.

pub mod execute_batch;
pub mod execute_ddl;
pub mod execute_sql;
pub mod explain;
pub mod query_sql;

mod statement;
