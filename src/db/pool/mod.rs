//! Opens backends, keeps them between calls, and makes sure that they end.

mod backend;
mod cleanups;
mod connections;
mod demand;
mod idle_limit;
pub(super) mod introduction;
mod last_writes;
mod lease;
mod link;
pub(super) mod login;
mod neighbours;
mod patience;
pub(super) mod preamble;
pub(super) mod probe;
mod reach;
mod removal;
pub(super) mod row_security;
pub(super) mod settings;
pub(super) mod stored;
mod warm_up;

pub use connections::{Job, Pool, PoolSettings};
pub(super) use demand::WarmupQuery;
pub(super) use lease::{Lease, Turn};
pub use neighbours::Neighbours;
pub(super) use removal::MOMENT;
