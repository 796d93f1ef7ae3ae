//! What a tool works with during one call.

use std::sync::{Arc, Mutex};

use crate::access::{Permit, Principal};
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::config::Exports;
use crate::db::{Deadline, Pool, Target};
use crate::tools::database::{Database, Verified};
use crate::tools::history::shelf::Shelf;
use crate::tools::table::recent::Recent;

/// For a tool that runs on one database.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub permit: Permit<'a>,
    pub target: Target<'a>,
    pub verified: &'a Verified,
    pub recent: &'a Recent,
    pub resolved_table: &'a ResolvedTable,
    pub database: &'a Database,
    pub sight: Sight,
    pub shelf: Shelf<'a>,
    pub exports: Option<&'a Exports>,
    /// On HTTP, the scheme and the host under which the caller reaches this server.
    pub origin: Option<&'a str>,
}

impl<'a> Context<'a> {
    /// Narrows the call to a tenant's open tables, if there is such a list.
    pub fn within(self, tables: Option<&'a [TableName]>) -> Self {
        let Some(list) = tables else { return self };
        Self { permit: self.permit.within(list), target: Target { tables, ..self.target }, ..self }
    }

    /// The pool that serves this caller where a tool names `login`.
    pub fn pool(&self, login: &str) -> Option<&'a Arc<Pool>> {
        self.database.pool(self.permit.login(login))
    }
}

/// What a caller could find out with its other tools, and so may be shown.
#[derive(Clone, Copy)]
pub struct Sight {
    /// The rows that its own write changes.
    pub rows: bool,
    /// Values of any table, unasked.
    pub values: bool,
    pub functions: bool,
    /// It has `maintain`, so advice can name a call of that.
    pub maintains: bool,
}

/// For a tool that names no database.
pub struct Overview<'a> {
    /// All of them, including those that the caller may not use.
    pub databases: &'a [Arc<Database>],
    pub caller: &'a Principal,
    pub limits: Limits,
    pub deadline: &'a Deadline,
}

/// The table that a call's `table` and `schema` turned out to mean. The call owns this and lends it
/// to the tool, so the audit log learns the table even if the tool then fails.
#[derive(Default)]
pub struct ResolvedTable(Mutex<Option<String>>);

impl ResolvedTable {
    pub fn set(&self, name: String) {
        *self.0.lock().unwrap() = Some(name);
    }

    pub fn get(&self) -> Option<String> {
        self.0.lock().unwrap().clone()
    }
}
