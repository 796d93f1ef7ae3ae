//! Learns which transaction ids can be the write's own, for [`IS_OURS`].
//!
//! A frozen row keeps its `xmin`. Once ids have wrapped round, that can be any number: one that has not been
//! given out yet, about which Postgres answers with an error, or that of another session's transaction.

use std::sync::LazyLock;

use crate::db::catalog;
use crate::db::fault::Fault;
use crate::db::pipeline::send_with;
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, Optional, Reply};

/// Conditions on a row's `xmin`, under the names by which `.sql` files use them.
pub const CONDITIONS: [(&str, &str); 2] = [
    ("is_row_ours", include_str!("is_row_ours.sql")),
    ("is_recent_row_ours", include_str!("is_recent_row_ours.sql")),
];
/// The condition for the rows that this transaction has written. It holds once the write has settled.
pub static IS_OURS: LazyLock<String> =
    LazyLock::new(|| catalog::expand_with(" (:is_row_ours) ", &CONDITIONS));

pub const OWN_XIDS: &str = include_str!("own_xids.sql");
const NOTE: &str = "SELECT pg_catalog.set_config('apm.xid_span', $1, true),
    pg_catalog.set_config('apm.other_xids', $2, true) /* adaptive-pg-mcp */";

/// This span serves where the login may not ask. A frozen row within it fails a query, but no row of ours is missed.
const WIDEST_SPAN: u32 = 1_000_000;

pub struct OwnXids {
    /// Our subtransactions have ids up to this many after the transaction's.
    span: u32,
    /// The ids of other sessions' open transactions, as an array.
    others: String,
}

pub struct OwnXidsReply(Reply<Optional<(Option<u32>, String)>>);

impl OwnXidsReply {
    /// The answer holds until more of the write's code runs.
    pub fn queue(exchange: &mut Exchange) -> Self {
        Self(reply::optional_rows(exchange, OWN_XIDS, &[]))
    }

    pub async fn read(self, exchange: &mut Exchange<'_>) -> Result<OwnXids, Fault> {
        Ok(match self.0.read(exchange).await?.and_then(|mut rows| rows.pop()) {
            Some((span, others)) => OwnXids { span: span.unwrap_or(0), others },
            None => OwnXids { span: WIDEST_SPAN, others: "{}".into() },
        })
    }
}

impl OwnXids {
    /// Stores the answer in the transaction's settings. That travels with the next round trip.
    pub fn note(&self, exchange: &mut Exchange) {
        send_with(exchange.outbox(), NOTE, &[Some(&self.span.to_string()), Some(&self.others)]);
    }
}
