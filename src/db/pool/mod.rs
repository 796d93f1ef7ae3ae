//! Opens backends, keeps them between calls, and makes sure that they end.
//!
//! A [`Pool`] holds the connections of one login, and a call gets one of them as a [`Lease`].
//!
//! - `login` connects, and knows the settings that every transaction starts with.
//! - `backend` is one connection, from its start until its process has exited.
//! - `spares` warms up new backends before a call needs them.
//! - `capacity` shares a server's `max_connections` among all pools.

mod backend;
mod capacity;
mod cleanups;
mod connections;
mod last_writes;
mod lease;
pub(super) mod login;
pub(super) mod row_security;
mod spares;
mod timeouts;

pub(super) use backend::removal::CANCEL_DELAY;
pub use capacity::registry::PoolRegistry;
pub(super) use connections::Reuse;
pub use connections::{Job, Pool, PoolSettings};
pub(super) use lease::{CallPermit, Lease};
pub(super) use spares::recent_load::WarmupQuery;
