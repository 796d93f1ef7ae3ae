//! Counts the rows that a write's own statements have inserted into the caller's scratch tables. Those
//! have a higher cap than `write_rows`.
//!
//! The counters do not tell a statement's rows from a trigger's. So where a trigger can have fired, only
//! the rows that the command tags report are taken for the statements' own.

use serde::Deserialize;

use super::fingerprint::{self, Table};
use super::scratch::Scratch;
use crate::db::fault::Fault;
use crate::db::pipeline::oid_array;
use crate::db::session::exchange::Exchange;
use crate::db::session::reply;
use crate::db::write::guard::stats::WriteStats;
use crate::db::write::tags::tagged_rows;

/// The row of scratch_inserts.sql.
#[derive(Deserialize)]
struct Triggers {
    /// The scratch tables that are no partition or child.
    own: Vec<u32>,
    on_own: bool,
    on_others: bool,
    /// A rule or an `INSTEAD OF` trigger, whose rows a command tag would claim.
    is_instead: bool,
}

/// A write that is within `write_rows` anyway gets 0, and costs no round trip.
pub async fn count(
    exchange: &mut Exchange<'_>,
    stats: &WriteStats<'_>,
    scratch: &[Scratch],
) -> Result<u64, Fault> {
    let remembered = |oid| scratch.iter().find(|it| it.oid == oid);
    let changed = Vec::from_iter(stats.changed().map(|table| table.oid));
    let own = Vec::from_iter(changed.iter().copied().filter(|&oid| remembered(oid).is_some()));
    let rows = stats.total() + stats.uncounted + stats.edited_pages();
    if own.is_empty() || rows <= exchange.target.limits.write_rows {
        return Ok(0);
    }
    let is_as_made = |now: &&Table| {
        remembered(now.oid).is_some_and(|it| it.name_stamp == now.name_stamp && it.file == now.file)
    };
    let tables = fingerprint::describe(exchange, &own).await?;
    let own = Vec::from_iter(tables.iter().filter(is_as_made).map(|table| table.oid));
    let (query, own, changed) =
        (include_str!("scratch_inserts.sql"), oid_array(&own), oid_array(&changed));
    let triggers =
        reply::pinned_rows(exchange.outbox(), query, &[Some(&own), Some(&changed)]).one();
    exchange.sync();
    Ok(by_statements(stats, &triggers.read(exchange).await?))
}

fn by_statements(stats: &WriteStats, triggers: &Triggers) -> u64 {
    let inserted = |is_own| -> u64 {
        let tables = stats.changed().filter(|table| triggers.own.contains(&table.oid) == is_own);
        tables.map(|table| table.counts[0]).sum()
    };
    let tags = stats.tags.iter().filter_map(|tag| tagged_rows(tag));
    let tagged: u64 =
        tags.filter(|(command, _)| matches!(*command, "INSERT" | "MERGE")).map(|it| it.1).sum();
    let most = if triggers.is_instead {
        0
    } else if triggers.on_others || stats.has_changed_catalogs() {
        // A statement on another table may have set off the trigger that filled ours. A change of
        // structure can fire an event trigger, or drop a trigger that has fired.
        tagged.saturating_sub(inserted(false))
    } else if triggers.on_own {
        tagged
    } else {
        u64::MAX
    };
    inserted(true).min(most)
}
