//! Runs statements under the guards. Knows Postgres, and nothing of MCP or of tools.
//!
//! A [`Target`] offers [`Target::read`], which can only roll back, and [`Target::write`], whose
//! [`Settled`] result is the only thing that can commit.

mod pipeline;
mod pool;
mod read;
mod rows;
mod session;
mod sql;
mod write;

use std::sync::Arc;

pub use pipeline::SIGNATURE;
pub use pool::login::{Login, PasswordCommand};
pub use pool::{Neighbours, Pool, PoolSettings};
pub use read::Read;
pub use rows::types::{Heading, oid};
pub use rows::{Cut, LONGEST_TEXT, Rows, value};
pub use session::deadline::Deadline;
pub use session::opening::other_database;
pub use sql::{Ident, Param, Sql};
pub use write::{Change, Destroyed, Effect, Intent, Replaced, ScratchOwner, Settled, Write};

use crate::base::limits::Limits;
use crate::base::names::PrincipalId;
use crate::base::names::TableName;

/// Where one call's statements run, for whom, and under which limits.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub pool: &'a Arc<Pool>,
    /// Who calls, or `None` for the server's own checks.
    pub caller: Option<&'a PrincipalId>,
    pub limits: Limits,
    pub deadline: &'a Deadline,
    /// The `SYSTEM_IDENTIFIER:DATABASE_OID` that the database must have.
    pub identity: Option<&'a str>,
    /// The only tables, by schema and name, that an answer may name.
    pub tables: Option<&'a [TableName]>,
}
