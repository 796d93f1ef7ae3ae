//! The queries that learn what a transaction has changed.
//!
//! Command tags miss triggers, cascades, functions and `WITH`. The transaction's statistics see
//! them all, and see a change of structure as changed rows in the system catalogs.

use std::sync::LazyLock;

use adaptive_pg_wire::Outbox;
use serde::de::DeserializeOwned;

use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, One, Reply};
use crate::db::table_stats::TableStats;
use crate::db::{catalog, own_xids};

pub static BASELINE: LazyLock<String> = LazyLock::new(|| expand(include_str!("baseline.sql")));

pub static COUNT: LazyLock<String> = LazyLock::new(|| expand(include_str!("count.sql")));

/// The text of a `.sql` file that may name `may_have_caught.sql`, or the conditions in [`own_xids`].
pub fn expand(file: &str) -> String {
    let may_have_caught = [("may_have_caught", include_str!("may_have_caught.sql"))];
    catalog::expand_with(file, &[&may_have_caught[..], &own_xids::CONDITIONS].concat())
}

/// The replies to a query on the counters. With `track_counts` off, every counter would read zero.
pub struct CountReplies<T = TableStats> {
    tables: Reply<Vec<T>>,
    track_counts: Reply<One<(String,)>>,
}

impl<T: DeserializeOwned> CountReplies<T> {
    pub fn queue(outbox: &mut Outbox, sql: &str, params: &[Option<&str>]) -> Self {
        let tables = reply::pinned_rows(outbox, sql, params);
        Self { tables, track_counts: reply::row(outbox, "SHOW track_counts", &[]) }
    }

    pub async fn read(self, exchange: &mut Exchange<'_>) -> Result<Vec<T>, Fault> {
        let tables = self.tables.read(exchange).await?;
        let (track_counts,) = self.track_counts.read(exchange).await?;
        if track_counts != "on" {
            return Err(Fault::refused(
                Refusal::TrackCountsOff,
                "track_counts is off, so changed rows cannot be counted. Turn it on in Postgres.",
            ));
        }
        Ok(tables)
    }
}
