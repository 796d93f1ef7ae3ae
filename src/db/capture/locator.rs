//! Has a statement note where its own rows are, so that a large table need not be scanned for them.
//!
//! A clause of ours in `RETURNING` adds each row's ctid and key to a setting. What it notes is only
//! a hint: the capture checks each row, and compares their number with the counters.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::db::catalog;
use crate::db::fault::Fault;
use crate::db::pipeline::{NO_JIT, PIN_PATH, send};
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, Parse, Reply};
use crate::db::sql::{Ident, Sql};

/// A table of up to this many bytes is scanned, which takes less time than to look rows up.
pub const SMALL_TABLE: u64 = 512 << 10;
/// Each row copies the whole setting, so the notes stop at this size. It holds some 5,000 rows.
const MOST_LOCATED_BYTES: u64 = 200_000;

pub static WRITTEN: LazyLock<String> =
    LazyLock::new(|| catalog::expand(include_str!("written_tables.sql")));

#[derive(Deserialize)]
struct WrittenTable {
    name: String,
    is_redirected: bool,
    is_guarded: bool,
    is_large: bool,
    key: Option<Vec<String>>,
}

/// How a statement calls its target, and that table's key, which may have no column.
#[derive(Clone)]
pub struct Locator {
    pub alias: Ident,
    pub key: Vec<Ident>,
}

/// What the clause has noted of one row.
#[derive(Deserialize)]
pub struct LocatedRow {
    pub table: u32,
    /// Of the new version, or of the old one if the row was deleted.
    pub ctid: String,
    pub key: BTreeMap<String, String>,
}

impl Locator {
    /// The clause, as one column of `RETURNING`.
    pub fn append(&self, sql: &mut Sql) {
        sql.text("CASE WHEN pg_catalog.octet_length(pg_catalog.concat(");
        sql.text("pg_catalog.current_setting('apm.noted', true))) < ").number(MOST_LOCATED_BYTES);
        sql.text(" THEN pg_catalog.set_config('apm.noted', pg_catalog.concat(");
        sql.text(
            "pg_catalog.current_setting('apm.noted', true), ',', pg_catalog.json_build_array(",
        );
        sql.ident(&self.alias).text(".tableoid::pg_catalog.int8, ").ident(&self.alias);
        sql.text(".ctid, (SELECT pg_catalog.row_to_json(apm.*) FROM (SELECT");
        sql.each([" ", ", "], &self.key, |sql, column| {
            sql.text("pg_catalog.concat(").ident(&self.alias).text(".").ident(column);
            sql.text(") AS ").ident(column)
        });
        sql.text(") apm))), true) END IS NULL");
    }

    /// `sql` with the clause. `has_returning` says whether it ends in a `RETURNING` of its own.
    pub(in crate::db) fn fitted(&self, sql: &Sql, has_returning: bool) -> Sql {
        let mut fitted = sql.followed_by(if has_returning { ", " } else { "RETURNING " });
        self.append(&mut fitted);
        fitted
    }
}

/// The replies that tell whether the clause fits a caller's statement.
pub struct LocatorReplies {
    has_returning: Reply<Parse>,
    written: Reply<Vec<WrittenTable>>,
}

impl LocatorReplies {
    /// Has to be called inside the savepoint in which `sql` has been planned.
    pub fn queue(exchange: &mut Exchange, sql: &Sql) -> Result<Self, Fault> {
        let outbox = exchange.outbox();
        let has_returning = reply::parse(outbox, sql.as_str())?;
        send(outbox, PIN_PATH);
        send(outbox, NO_JIT);
        let written = reply::rows(outbox, &WRITTEN, &[Some(&SMALL_TABLE.to_string())]);
        Ok(Self { has_returning, written })
    }

    /// Returns `sql` with the clause, if its `plan` is that of a plain write to a large table.
    pub async fn try_to_fit(
        self,
        exchange: &mut Exchange<'_>,
        sql: &Sql,
        plan: &Value,
    ) -> Result<Option<Sql>, Fault> {
        let has_returning = self.has_returning.read(exchange).await?;
        let written = match self.written.read(exchange).await {
            Err(fault) if fault.lacks_privilege() => return Ok(None),
            written => written?,
        };
        Ok(of_plan(plan, written).map(|locator| locator.fitted(sql, has_returning)))
    }
}

fn of_plan(plan: &Value, mut written: Vec<WrittenTable>) -> Option<Locator> {
    let top = &plan[0]["Plan"];
    let is_plain = matches!(top["Operation"].as_str()?, "Insert" | "Update" | "Delete")
        && written.iter().all(|table| !table.is_redirected);
    written.retain(|table| top["Relation Name"] == table.name);
    let [target] = <[WrittenTable; 1]>::try_from(written).ok()?;
    let key = target.key.into_iter().flatten().map(|column| Ident::new(column).ok());
    (is_plain && target.is_large && !target.is_guarded).then_some(Locator {
        alias: Ident::new(top["Alias"].as_str()?.into()).ok()?,
        key: key.collect::<Option<_>>()?,
    })
}

/// Reads the setting. SQL of the caller's may have put anything there.
pub fn located(setting: &str) -> Vec<LocatedRow> {
    let items = setting.strip_prefix(',').unwrap_or_default();
    serde_json::from_str(&format!("[{items}]")).unwrap_or_default()
}
