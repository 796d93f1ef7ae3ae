//! What recent calls have asked of fresh backends, which decides how many spares wait, and for what.

use std::time::Duration;

use tokio::time::Instant;

use crate::db::rows::types::oid::FIRST_USER_OID;

/// With two spares, one backend can start while the other serves.
const LEAST_SPARES: usize = 2;
/// An agent that makes several calls at once, or a write, tends to do so again at its next step.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const MOST_TABLES: usize = 8;

/// A query of our own, which makes a spare load what it uses.
#[derive(Clone, Copy)]
pub(in crate::db) enum WarmupQuery {
    /// A query that is only planned, with the values to plan it for. Running it would take longer in a
    /// larger database.
    Plan(&'static str, &'static [Option<&'static str>]),
    Run(&'static str),
}

#[derive(Default)]
pub(in crate::db) struct RecentLoad {
    /// The most calls that have lately run at once, and when.
    burst: Option<(usize, Instant)>,
    /// The timeout of the last call.
    pub(in crate::db::pool) timeout_ms: u64,
    /// The tables whose columns recent results held, the latest first.
    pub(in crate::db::pool) tables: Vec<u32>,
    /// The queries that the last write has needed, and when.
    write: Option<(&'static [WarmupQuery], Instant)>,
}

impl RecentLoad {
    pub(in crate::db::pool) fn note_call(&mut self, at_once: usize, timeout: Duration) {
        self.timeout_ms = timeout.as_millis() as u64;
        if at_once >= self.spares() {
            self.burst = Some((at_once, Instant::now()));
        }
    }

    pub fn note_tables(&mut self, tables: impl Iterator<Item = u32>) {
        for table in tables.filter(|&oid| oid >= FIRST_USER_OID) {
            self.tables.retain(|&known| known != table);
            self.tables.insert(0, table);
            self.tables.truncate(MOST_TABLES);
        }
    }

    pub fn note_write(&mut self, queries: &'static [WarmupQuery]) {
        self.write = Some((queries, Instant::now()));
    }

    pub(in crate::db::pool) fn warmup_queries(&self) -> &'static [WarmupQuery] {
        self.write
            .filter(|(_, at)| at.elapsed() < REMEMBERED_FOR)
            .map_or(&[], |(queries, _)| queries)
    }

    /// How many spares to keep. `max_connections` bounds them too.
    pub(in crate::db::pool) fn spares(&self) -> usize {
        let burst = self.burst.filter(|(_, at)| at.elapsed() < REMEMBERED_FOR);
        burst.map_or(0, |(calls, _)| calls).max(LEAST_SPARES)
    }
}
