//! Learns which transaction ids can be the write's own, for [`super::counters::IS_OURS`].
//!
//! A frozen row keeps its `xmin`. Once ids have wrapped round, that can be any number: one that has not been
//! given out yet, about which Postgres answers with an error, or that of another session's transaction.

use crate::db::fault::Fault;
use crate::db::pipeline::send_with;
use crate::db::session::exchange::Exchange;

pub const OWN_XIDS: &str = include_str!("own_xids.sql");
const NOTE: &str = "SELECT pg_catalog.set_config('apm.xid_span', $1, true),
    pg_catalog.set_config('apm.other_xids', $2, true) /* adaptive-pg-mcp */";

/// Serves where the login may not ask. A frozen row within it fails a query, but no row of ours is missed.
const WIDEST_SPAN: u32 = 1_000_000;

pub struct OwnXids {
    /// Our subtransactions have ids up to so many after the transaction's.
    span: u32,
    /// Those of other sessions' open transactions, as an array.
    others: String,
}

impl OwnXids {
    /// The answer holds until more of the write's code runs.
    pub fn queue(exchange: &mut Exchange) {
        exchange.queue_optional(OWN_XIDS, &[]);
    }

    pub async fn read(exchange: &mut Exchange<'_>) -> Result<Self, Fault> {
        let answer = exchange.optional_records::<(Option<u32>, String)>().await?;
        Ok(match answer.and_then(|mut rows| rows.pop()) {
            Some((span, others)) => Self { span: span.unwrap_or(0), others },
            None => Self { span: WIDEST_SPAN, others: "{}".into() },
        })
    }

    /// Stores the answer in the transaction's settings. That travels with the next round trip.
    pub fn note(&self, exchange: &mut Exchange) {
        send_with(exchange.outbox(), NOTE, &[Some(&self.span.to_string()), Some(&self.others)]);
    }
}
