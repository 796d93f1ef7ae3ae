//! Learns which tables' policies applied to a call, so that a filtered answer is never silent.
//!
//! A statement holds a lock on each table that it has used, so `pg_locks` names the candidates.
//! That view is costly to read, and most databases have no row security at all. So each call first
//! makes sure, far more cheaply, that this is still so.
//!
//! A policy's function may lock a table only once some row has passed the caller's filter, so the list
//! could show whether another tenant has such a row. So a read with a context asks once its statement is
//! parsed and before it runs, and a write names only the tables that it has written to.

use std::time::{Duration, Instant};

use crate::base::names::TableName;
use crate::db::fault::Fault;
use crate::db::pool::row_security::RowSecurity;
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, One, Reply};

/// A catalog of more bytes than this takes longer to search than a small query takes to run.
const LARGE_CATALOG: u64 = 40 * 8192;
/// How often such a catalog is searched at most.
const LARGE_CATALOG_EVERY: Duration = Duration::from_secs(1);

/// A partition or child that is reached through its parent obeys only the parent's policies.
const APPLIED: &str = include_str!("applied_policies.sql");

/// Which of a transaction's tables to name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Among {
    Used,
    Written,
}

/// One call's question. Its steps follow the order of the pipeline: [`Watch::queue`] before the
/// statement and [`Watch::queue_applied`] behind it, then [`Watch::read`] and [`Watch::read_applied`].
pub struct Watch {
    /// The snapshot, whether any table has row security, and the size of the catalog.
    anywhere: Option<Reply<One<(String, bool, u64)>>>,
    /// Each table whose policies applied, and whether it was written to.
    applied: Option<Reply<Vec<(TableName, bool)>>>,
    asks_applied: bool,
    /// Whether any table has row security, as far as is known.
    is_present: bool,
    /// The answer, if it was asked before the statement ran.
    early: Option<Vec<String>>,
}

impl Watch {
    pub fn queue(exchange: &mut Exchange) -> Self {
        let pool = exchange.target.pool;
        let known = pool.row_security.lock().unwrap();
        let is_present = matches!(*known, RowSecurity::Present { .. });
        let anywhere = known.query().map(|sql| reply::row(exchange.outbox(), &sql, &[]));
        // The first call cannot know yet, and asking spares its statement from running twice.
        let asks_applied = is_present || matches!(*known, RowSecurity::Unknown);
        Self { anywhere, applied: None, asks_applied, is_present, early: None }
    }

    /// Makes a watch for a second try, after [`Watch::read_applied`] could not tell.
    pub fn certain() -> Self {
        Self { anywhere: None, applied: None, asks_applied: true, is_present: true, early: None }
    }

    /// Asks which policies the statement has met.
    pub fn queue_applied(&mut self, exchange: &mut Exchange) {
        if self.asks_applied {
            self.applied = Some(reply::pinned_rows(exchange.outbox(), APPLIED, &[]));
        }
    }

    pub async fn read(&mut self, exchange: &mut Exchange<'_>) -> Result<(), Fault> {
        if let Some(anywhere) = self.anywhere.take() {
            let (snapshot, is_present, bytes) = anywhere.read(exchange).await?;
            let now = Instant::now();
            let rest = if bytes > LARGE_CATALOG { LARGE_CATALOG_EVERY } else { Duration::ZERO };
            self.is_present = is_present;
            *exchange.target.pool.row_security.lock().unwrap() = match is_present {
                true => RowSecurity::Present { since: now },
                false => RowSecurity::Absent { snapshot, trusted_until: now + rest },
            };
        }
        Ok(())
    }

    /// Reads the answer where [`Watch::queue_applied`] has come before the statement.
    pub async fn read_early(&mut self, exchange: &mut Exchange<'_>) -> Result<(), Fault> {
        self.early = self.read_applied(exchange, Among::Used).await?;
        Ok(())
    }

    pub fn is_present(&self) -> bool {
        self.is_present
    }

    /// The tables whose policies applied, as `schema.table`. The result is `None` if this call is the first
    /// to find row security in the database, and so did not ask along with its statement.
    pub async fn read_applied(
        &mut self,
        exchange: &mut Exchange<'_>,
        among: Among,
    ) -> Result<Option<Vec<String>>, Fault> {
        if self.early.is_some() {
            return Ok(self.early.clone());
        }
        let Some(applied) = self.applied.take() else {
            return Ok((!self.is_present).then(Vec::new));
        };
        let visible = exchange.target.tables;
        let mut tables = applied.read(exchange).await?;
        tables.retain(|&(_, is_written)| is_written || among == Among::Used);
        let mut names =
            Vec::from_iter(tables.iter().map(|(name, _)| name.within(visible).to_string()));
        names.sort();
        names.dedup();
        Ok(Some(names))
    }
}

/// The tables whose policies have applied in the open transaction so far, in a round trip.
pub async fn applied(exchange: &mut Exchange<'_>, among: Among) -> Result<Vec<String>, Fault> {
    let mut watch = Watch::certain();
    watch.queue_applied(exchange);
    exchange.sync();
    exchange.opened().await?;
    Ok(watch.read_applied(exchange, among).await?.unwrap_or_default())
}
