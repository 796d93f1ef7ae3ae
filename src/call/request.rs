//! What every step of a call reads.

use crate::access::Principal;
use crate::base::error::Result;
use crate::db::Status;
use crate::server::{Server, Snapshot};
use crate::tools::arguments::Arguments;
use crate::tools::{ResolvedTable, Tool, Toolbox, arguments};

pub struct Request<'a> {
    /// Ties together its lines in the logs, and its backends.
    pub id: String,
    pub server: &'a Server,
    pub snapshot: &'a Snapshot,
    pub caller: &'a Principal,
    pub tool: &'a Tool,
    pub toolbox: Toolbox<'a>,
    pub arguments: Arguments<'a>,
    /// The id that the database must have, if a gateway has decided on the call by that id.
    pub object_id: Option<&'a str>,
    pub resolved_table: ResolvedTable,
    pub status: &'a Status,
    /// On HTTP, the scheme and the host under which the caller reaches this server.
    pub origin: Option<&'a str>,
}

impl Request<'_> {
    pub fn is_dry_run(&self) -> Result<bool> {
        Ok(self.arguments.optional("dry_run", arguments::flag)?.unwrap_or(false))
    }
}
