//! Holds a change of structure to `drop_rows` and `blocking`, and reports what it locks.
//!
//! `changes` finds the damaged tables, and `losses` counts their data with the help of `fingerprint` and
//! `scratch`. `scratch_inserts` counts the rows that a caller adds to its own new tables.
//! `steps` measures each statement, and `watchdog` ends a change that others wait for.

pub mod changes;
pub mod fingerprint;
pub mod losses;
pub mod scratch;
pub mod scratch_inserts;
pub mod steps;
pub mod watchdog;
