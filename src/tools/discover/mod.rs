//! The tools that find the way. They read `pg_catalog`, because `information_schema` hides keys
//! from a login that may only `SELECT`, and show only what the login and the caller may use.
//!
//! The planner misjudges privilege checks, and the catalogs' statistics are often stale. So where
//! a bad join order would be quadratic, a subquery with `LIMIT 1` forces one lookup per row.

pub mod finding;
pub mod hints;
pub mod index_advice;
pub mod lookup;
pub mod not_granted;
pub mod paging;
pub mod workload;
