//! What the pool holds of one backend.

use adaptive_pg_wire::Connection;
use tokio::time::Instant;

use crate::db::pool::capacity::registry::Slot;

pub(in crate::db) struct BackendConnection {
    pub connection: Connection,
    /// The pid and the start of the transaction that a call has begun on it.
    pub transaction: Option<(i32, String)>,
    pub(in crate::db::pool) started: Instant,
    pub(in crate::db::pool) role_checked: Instant,
    pub(in crate::db::pool) slot: Slot,
}
