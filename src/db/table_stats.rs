//! What the statistics of a transaction say about one table. The write guard and the capture share it.

use serde::Deserialize;

use crate::base::names::TableName;
use crate::db::rows::types::oid::FIRST_USER_OID;

/// This catalog has one row per large object, so it counts like a user's table.
pub const LARGE_OBJECTS: &str = "pg_largeobject_metadata";

/// Rows inserted, updated and deleted.
pub type Counts = [u64; 3];

/// A row of `write/guard/count.sql`: a table that the transaction has changed or locked.
#[derive(Clone, Deserialize, PartialEq, Eq)]
pub struct TableStats {
    pub oid: u32,
    pub kind: String,
    /// The table is locked as for `INSERT`, `UPDATE` or `DELETE`.
    pub is_written: bool,
    pub name: TableName,
    /// For a partition, its own name and those of its ancestors, upwards.
    pub lineage: Option<Vec<TableName>>,
    pub counts: Counts,
    /// Shows that a deferred trigger fired between two counts. Firing reads its row, so this grows
    /// even if `TRUNCATE` has reset `counts`.
    pub blocks_read: Option<u64>,
}

impl TableStats {
    /// Takes off what the counters had held `earlier`.
    pub fn subtract(&mut self, earlier: Counts) {
        self.counts = std::array::from_fn(|i| self.counts[i].saturating_sub(earlier[i]));
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Whether the table holds data that outlasts the call.
    pub fn lasts(&self) -> bool {
        (!self.is_catalog() || self.name.table == LARGE_OBJECTS) && !self.is_temporary()
    }

    /// No user can make a schema whose name starts with `pg_`.
    pub fn is_temporary(&self) -> bool {
        self.name.schema.starts_with("pg_temp")
    }

    pub fn is_catalog(&self) -> bool {
        self.oid < FIRST_USER_OID
    }

    /// The topmost table that this one is a partition of, or else this one.
    pub fn root(&self) -> &TableName {
        self.lineage.iter().flatten().last().unwrap_or(&self.name)
    }

    /// The name under which the caller may see the table.
    pub fn name_within(&self, visible: Option<&[TableName]>) -> TableName {
        let mut names = [&self.name].into_iter().chain(self.lineage.iter().flatten());
        let name = names.find(|name| visible.is_none_or(|visible| visible.contains(name)));
        name.cloned().unwrap_or_else(TableName::others)
    }
}
