//! Holds a write to `write_rows` and to its intent, by what Postgres reports about it.
//!
//! `screen` and `brake` act before and while the statements run. `deferred` and `counters` then learn what
//! has changed, and `rules` and `extensions` decide on those `stats`. `sequences` watches what no
//! rollback restores.

pub mod brake;
pub mod counters;
pub mod deferred;
pub mod extensions;
pub mod rules;
pub mod screen;
pub mod sequences;
pub mod stats;
