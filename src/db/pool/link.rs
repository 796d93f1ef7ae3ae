//! What the pool holds of one backend.

use adaptive_pg_wire::Connection;
use tokio::time::Instant;

use super::neighbours::Slot;

pub(in crate::db) struct Link {
    pub connection: Connection,
    /// The pid and the start of the transaction that a call has begun on it.
    pub transaction: Option<(i32, String)>,
    pub(super) started: Instant,
    pub(super) role_checked: Instant,
    pub(super) slot: Slot,
}
