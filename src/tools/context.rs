//! What a tool works with during one call.

use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::access::Principal;
use crate::base::cancel::Cancel;
use crate::base::limits::Limits;
use crate::change::journal::Journal;
use crate::change::journal::store::RecordStore;
use crate::config::Exports;
use crate::db::Deadline;
use crate::schema::DatabaseContext;
use crate::schema::database::Database;
use crate::tools::jobs::handles::Jobs;
use crate::tools::table::facts_cache::FactsCache;
use crate::tools::toolbox::Toolbox;

/// For a tool that runs on one database. The fields of `db` read as its own.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub db: DatabaseContext<'a>,
    pub toolbox: &'a Toolbox<'a>,
    pub recent: &'a FactsCache,
    pub resolved_table: &'a ResolvedTable,
    pub store: RecordStore<'a>,
    pub exports: Option<&'a Exports>,
    pub imports: Option<&'a Path>,
    /// On HTTP, the scheme and the host under which the caller reaches this server.
    pub origin: Option<&'a str>,
}

impl<'a> Context<'a> {
    pub fn journal(&self) -> Journal<'a> {
        Journal { db: self.db, store: self.store }
    }

    /// Whether advice may name a call of `maintain` on this database.
    pub fn can_maintain(&self) -> bool {
        self.toolbox.has("maintain") && self.database.pool("write").is_some()
    }
}

impl<'a> Deref for Context<'a> {
    type Target = DatabaseContext<'a>;

    fn deref(&self) -> &Self::Target {
        &self.db
    }
}

/// For a tool that names no database.
pub struct Overview<'a> {
    /// All of them, including those that the caller may not use.
    pub databases: &'a [Arc<Database>],
    pub caller: &'a Principal,
    pub limits: Limits,
    pub deadline: &'a Deadline,
    pub cancel: &'a Cancel,
    pub jobs: &'a Jobs,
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
