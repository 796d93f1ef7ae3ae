//! Holds a change of structure to `drop_rows` and `blocking`, and reports what it locks.
//!
//! `changes` finds the damaged tables, and `losses` counts their data with the help of `fingerprint` and
//! `scratch`. `scratch_inserts` counts the rows that a caller adds to its own new tables.
//! `steps` measures each statement, and `watchdog` ends a change that others wait for.
//!
//! The `observer` reads the definitions before and after, and the `images` of rows that only this connection can
//! see. From those the `recorder` makes the `record` that an undo needs. `breaks` tries the application's
//! statements on the new structure.

pub mod breaks;
pub mod changes;
pub mod fingerprint;
pub mod images;
pub mod later_checks;
pub mod losses;
pub mod observer;
pub mod record;
pub mod recorder;
pub mod scratch;
pub mod scratch_inserts;
pub mod steps;
pub mod watchdog;
