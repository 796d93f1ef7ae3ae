//! What a capture has to know besides the rows: the write's tables, and the state of its transaction.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use super::table::Table;
use crate::db::catalog;
use crate::db::sql::{Param, Sql};

pub const WRITER_STATE: &str = include_str!("writer_state.sql");
pub const REACHES_OUTSIDE: &str = include_str!("reaches_outside.sql");
pub static INPUTS_OF_POLICIES: LazyLock<String> =
    LazyLock::new(|| catalog::expand(include_str!("inputs_of_policies.sql")));
static TABLES: LazyLock<String> = LazyLock::new(|| catalog::expand(include_str!("table.sql")));

/// What only the writing transaction can tell.
#[derive(Clone, Default, Deserialize)]
pub struct WriterState {
    pub is_read_committed: bool,
    /// The first and the last second of the transaction, in UTC and in the session's time zone.
    pub seconds: Vec<[String; 2]>,
    /// The same in seconds since 1970.
    pub epochs: [f64; 2],
    /// Its current role, and then the other names under which a trigger could note who is acting.
    pub roles: Vec<String>,
    /// PL/pgSQL has run, so an exception block may have rolled back rows that the counters still have.
    pub may_have_caught: bool,
    pub time_zone: String,
}

impl WriterState {
    pub fn is_role(&self, name: &str) -> bool {
        self.roles.iter().any(|role| role == name)
    }
}

/// What holds for the whole write.
#[derive(Clone, Default, Deserialize)]
pub struct WriteFacts {
    /// A trigger or rule is on a table that it has written to. Every view has a rule.
    pub has_triggers: bool,
    /// One of those could take its statement's place.
    pub may_be_replaced: bool,
    /// The role with which the call began.
    pub role: String,
    pub bytes_of_a_page: u64,
}

/// What has been read of the catalogs in one transaction.
#[derive(Default)]
pub struct Facts {
    pub tables: HashMap<u32, Arc<Table>>,
    pub write: WriteFacts,
}

impl Facts {
    /// The query for those of the tables that are not known yet, if there are any.
    pub fn query(&self, oids: impl Iterator<Item = u32>, writer_pid: i32) -> Option<Sql> {
        let unknown = Vec::from_iter(oids.filter(|oid| !self.tables.contains_key(oid)));
        (!unknown.is_empty()).then(|| {
            Sql::with(&TABLES, [Param::array(unknown), Param::Text(writer_pid.to_string())])
        })
    }

    /// Takes the answer to [`Facts::query`].
    pub fn learn(&mut self, rows: Vec<(Table, WriteFacts)>) {
        for (mut table, write) in rows {
            table.key = table.positions(table.key_names.iter().flatten()).unwrap_or_default();
            table.access.may_have_policies |= table.inherits();
            self.tables.insert(table.oid, Arc::new(table));
            self.write = write;
        }
    }
}
