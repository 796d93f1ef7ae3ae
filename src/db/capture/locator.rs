//! Has a statement note where its own rows are, so that a large table need not be scanned for them.
//!
//! A clause of ours in `RETURNING` returns each row's ctid and key, which the caller does not see. That is
//! only a hint: the capture checks each row, and compares their number with the counters.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::row::Ctid;
use crate::db::catalog;
use crate::db::fault::Fault;
use crate::db::pipeline::{NO_JIT, PIN_PATH, send};
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, Parse, Reply};
use crate::db::sql::{Ident, Sql};

/// A table of up to this many bytes is scanned, which takes less time than to look rows up.
pub const SMALL_TABLE: u64 = 512 << 10;

pub static WRITTEN: LazyLock<String> =
    LazyLock::new(|| catalog::expand(include_str!("written_tables.sql")));

#[derive(Deserialize)]
struct WrittenTable {
    oid: u32,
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

/// What the clause has returned for the rows of one table.
#[derive(Default)]
pub struct LocatedRows {
    /// Of each new version, or of the old one if the row was deleted.
    pub ctids: Vec<Ctid>,
    /// Each column of the key, with its values.
    pub keys: Vec<(String, Vec<String>)>,
}

impl Locator {
    /// The clause, as one column of `RETURNING`.
    fn append(&self, sql: &mut Sql) {
        sql.text("pg_catalog.json_build_array(").ident(&self.alias).text(".tableoid, ");
        sql.ident(&self.alias).text(".ctid");
        for column in &self.key {
            sql.text(", pg_catalog.concat(").ident(&self.alias).text(".").ident(column).text(")");
        }
        sql.text(")");
    }

    /// Adds the `values` that the clause has returned, each of which is followed by a zero byte.
    pub(in crate::db) fn read(&self, values: &[u8], located: &mut HashMap<u32, LocatedRows>) {
        let rows = values.split(|&byte| byte == 0).map(serde_json::from_slice::<Vec<String>>);
        for row in rows.flatten() {
            let [table, ctid, key @ ..] = &row[..] else { continue };
            let Some((table, ctid)) = table.parse().ok().zip(Ctid::parse(ctid)) else { continue };
            let rows = located.entry(table).or_default();
            rows.ctids.push(ctid);
            if rows.keys.is_empty() {
                rows.keys.extend(self.key.iter().map(|it| (it.as_str().into(), Vec::new())));
            }
            // A later statement may reach a partition through its parent, which can have another key.
            if rows
                .keys
                .iter()
                .map(|(name, _)| name.as_str())
                .eq(self.key.iter().map(Ident::as_str))
            {
                rows.keys.iter_mut().zip(key).for_each(|((_, all), value)| all.push(value.clone()));
            }
        }
    }

    /// `sql` with the clause. `has_returning` says whether it ends in a `RETURNING` of its own.
    pub(in crate::db) fn fitted(&self, sql: &Sql, has_returning: bool) -> Sql {
        let mut fitted = sql.followed_by(if has_returning { ", " } else { "RETURNING " });
        self.append(&mut fitted);
        fitted
    }
}

/// What planning a caller's statement has shown of its rows.
#[derive(Default)]
pub struct Planned {
    /// The tables that the statement itself writes to, if they are known.
    pub targets: Option<Vec<u32>>,
    /// The statement with the clause, and its locator, if it is a plain write to a large table.
    pub located: Option<(Sql, Locator)>,
}

/// The replies that tell whether the clause fits a caller's statement.
pub struct LocatorReplies {
    has_returning: Reply<Parse>,
    written: Reply<Vec<WrittenTable>>,
}

impl LocatorReplies {
    /// Has to be called inside the savepoint in which `sql` has been planned. In a batch, the clause
    /// also tells a statement's rows from those of triggers, so there a table of any size gets it.
    pub fn queue(exchange: &mut Exchange, sql: &Sql, is_in_batch: bool) -> Result<Self, Fault> {
        let outbox = exchange.outbox();
        let has_returning = reply::parse(outbox, sql.as_str())?;
        send(outbox, PIN_PATH);
        send(outbox, NO_JIT);
        let small = if is_in_batch { "-1".into() } else { SMALL_TABLE.to_string() };
        let written = reply::rows(outbox, &WRITTEN, &[Some(&small)]);
        Ok(Self { has_returning, written })
    }

    pub async fn read(
        self,
        exchange: &mut Exchange<'_>,
        sql: &Sql,
        plan: &Value,
    ) -> Result<Planned, Fault> {
        let has_returning = self.has_returning.read(exchange).await?;
        let written = match self.written.read(exchange).await {
            Err(fault) if fault.lacks_privilege() => return Ok(Planned::default()),
            written => written?,
        };
        let targets = Some(written.iter().map(|table| table.oid).collect());
        let located = of_plan(plan, written).map(|it| (it.fitted(sql, has_returning), it));
        Ok(Planned { targets, located })
    }
}

/// The node of a plan that does its work. An extension may put one of its own on top, as TimescaleDB does.
pub fn top_node(plan: &Value) -> &Value {
    let top = &plan[0]["Plan"];
    if top["Node Type"] == "Custom Scan" { &top["Plans"][0] } else { top }
}

fn of_plan(plan: &Value, mut written: Vec<WrittenTable>) -> Option<Locator> {
    let top = top_node(plan);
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
