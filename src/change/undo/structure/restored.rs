//! What the undo of changes of structure has done so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::names::TableName;
use crate::change::undo::rules::differences::Differences;
use crate::db::{Address, CapturedTable, Table, Unseen};

#[derive(Default)]
pub struct Restored {
    /// The tables whose rows it has changed, with their counts.
    pub rows: Vec<CapturedTable>,
    /// The tables that it has put back or changed, with their OIDs now.
    pub tables: BTreeMap<TableName, u32>,
    pub script: Vec<String>,
    pub differences: Differences,
    /// The addresses of the objects that it has written or locked. They look touched for the rest of the transaction.
    pub touched: BTreeSet<Address>,
}

impl Restored {
    /// `counts` are those of the inserted, updated and deleted rows.
    pub fn add_rows(&mut self, oid: u32, name: TableName, counts: [u64; 3]) {
        let table = Arc::new(Table::named(oid, name.clone(), name.clone()));
        let changes = Err(Unseen { why: "they come back with its structure", counts });
        self.rows.push(CapturedTable { shown_as: name, table, changes, hazard: None });
    }

    pub fn absorb(&mut self, later: Self) {
        self.rows.extend(later.rows);
        self.tables.extend(later.tables);
        self.script.extend(later.script);
        self.differences.absorb(later.differences);
        self.touched.extend(later.touched);
    }
}
