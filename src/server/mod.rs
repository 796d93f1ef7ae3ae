//! Everything that calls share.
//!
//! A [`Snapshot`] is one configuration, ready to serve. The [`Server`] holds the current one, and
//! owns what outlives any: the pools, and each principal's quota.

pub mod audit_file;
mod checking;
pub mod checks;
mod pools;
pub mod probes;
mod purpose;
mod snapshot;
mod state;

pub use purpose::Purpose;
pub use snapshot::Snapshot;
pub use state::Server;
