//! What every step of a call reads.

use crate::access::Principal;
use crate::base::error::Result;
use crate::server::{Server, Snapshot};
use crate::tools::arguments::Arguments;
use crate::tools::{ResolvedTable, Tool, arguments};

pub struct Request<'a> {
    pub server: &'a Server,
    pub snapshot: &'a Snapshot,
    pub caller: &'a Principal,
    pub tool: &'a Tool,
    pub arguments: Arguments<'a>,
    /// The id that the database must have, if a gateway has decided on the call by that id.
    pub object_id: Option<&'a str>,
    pub resolved_table: ResolvedTable,
}

impl Request<'_> {
    pub fn is_dry_run(&self) -> Result<bool> {
        Ok(self.arguments.optional("dry_run", arguments::flag)?.unwrap_or(false))
    }
}
