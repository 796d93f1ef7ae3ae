//! The rows that the reads fetch, and what a right answer holds.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::driver::Answer;
use crate::harness::Database;

/// A database with one table for each size that has been asked for.
pub struct Items {
    pub database: Database,
}

/// A read, and the ids of the rows that it returns.
#[derive(Clone)]
pub struct Read {
    pub sql: String,
    pub ids: RangeInclusive<u32>,
}

/// The table for reads by key has this many rows. Larger ones need no index.
const KEYED: u32 = 10_000;
const KEY: u32 = 4711;

impl Items {
    pub fn new(database: Database) -> Self {
        Self { database }
    }

    /// The name of a table of so many rows, which is made on first use.
    pub fn table(&self, rows: u32) -> String {
        let name = format!("items_{rows}");
        if self.database.sql(&format!("SELECT to_regclass('{name}')")).is_empty() {
            let key = if rows <= KEYED { "PRIMARY KEY" } else { "" };
            self.database.sql(&format!(
                "CREATE UNLOGGED TABLE {name} (
                   id int {key}, name text, price numeric, in_stock bool, added timestamptz);
                 INSERT INTO {name}
                 SELECT id, 'item-' || id || '-of-the-benchmark', id % 10000 * 0.01, id % 2 = 0,
                   to_timestamp(1704067200 + id % 3600)
                 FROM (SELECT generate_series(1, {rows})) ids (id);
                 VACUUM (FREEZE, ANALYZE) {name}"
            ));
        }
        name
    }

    pub fn all(&self, rows: u32) -> Read {
        Read { sql: format!("SELECT * FROM {}", self.table(rows)), ids: 1..=rows }
    }

    pub fn by_key(&self) -> Read {
        let sql = format!("SELECT * FROM {} WHERE id = {KEY}", self.table(KEYED));
        Read { sql, ids: KEY..=KEY }
    }

    /// The arguments of a table tool for the row of [`Items::by_key`].
    pub fn key_arguments(&self) -> Value {
        json!({"table": self.table(KEYED), "where": [{"column": "id", "op": "=", "value": KEY}]})
    }
}

impl Read {
    /// The JSON of `rows` in our answer.
    pub fn rows(&self) -> String {
        let row = |id: u32| {
            let (euros, cents, in_stock) = (id % 10_000 / 100, id % 100, id.is_multiple_of(2));
            let added = format!("2024-01-01T00:{:02}:{:02}Z", id % 3600 / 60, id % 60);
            format!(
                r#"[{id},"item-{id}-of-the-benchmark",{euros}.{cents:02},{in_stock},"{added}"]"#
            )
        };
        format!("[{}]", self.ids.clone().map(row).collect::<Vec<_>>().join(","))
    }

    /// Our answer must be right byte for byte.
    pub fn check_ours(&self) -> impl Fn(&Answer) + Sync + use<> {
        let rows = self.rows();
        move |answer| assert!(answer.outcome().raw_rows() == rows, "{:.500}", answer.line)
    }

    /// Others have formats of their own, so their output must name each row, in order.
    pub fn check_names(&self, output: &str) {
        let mut named = output.split("item-").skip(1).map(|rest| rest.split('-').next());
        let is_next = |id: u32| named.next().flatten().and_then(|id| id.parse().ok()) == Some(id);
        assert!(self.ids.clone().all(is_next), "rows are missing: {output:.500}");
    }
}
