//! Runs statements under the guards. Knows Postgres, and nothing of MCP or of tools.
//!
//! A [`Target`] offers [`Target::read`], which can only roll back, and [`Target::write`], whose
//! [`Settled`] result is the only thing that can commit.

mod binding;
mod deadline;
mod ending;
mod exchange;
mod fault;
mod login;
mod notices;
mod opening;
mod pipeline;
mod pool;
mod probe;
mod read;
mod row_security;
mod rows;
mod session;
mod sql;
mod stored;
mod types;
pub mod value;
mod write;

use std::sync::Arc;

pub use deadline::{Cancel, Deadline};
pub use login::Login;
pub use opening::other_database;
pub use pipeline::SIGNATURE;
pub use pool::{Neighbours, Pool, PoolSettings};
pub use read::Read;
pub use rows::{Cut, LONGEST_TEXT, Rows};
pub use sql::{Ident, Param, Sql};
pub use types::{Heading, oid};
pub use write::{Change, Destroyed, Effect, Intent, Replaced, ScratchOwner, Settled, Write};

use crate::config::Limits;

/// Where one call's statements run, for whom, and under which limits.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub pool: &'a Arc<Pool>,
    /// The caller's number, or `None` for the server's own checks.
    pub caller: Option<usize>,
    pub limits: Limits,
    pub deadline: &'a Deadline,
    /// The `SYSTEM_IDENTIFIER:DATABASE_OID` that the database must have.
    pub identity: Option<&'a str>,
    /// The only tables, by schema and name, that an answer may name.
    pub tables: Option<&'a [(String, String)]>,
}
