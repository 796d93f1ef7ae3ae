//! What each row should be, and which step comes next. Nothing in this folder talks to Postgres.
//!
//! `goals` enters a record's rows into the `ledger`, by the table in `goal` and the `roles` of their columns,
//! for which their `names` give hints.
//! `plan` lists the steps that are left. After a step, `effects` takes in what it has changed, and `review`
//! decides on the rows that its triggers have reached, with a rule for a history's `periods`. `redo` tells which of their changes may stand. In the
//! end there are `differences` to report, or an `obstacle`.

pub mod differences;
pub(super) mod effects;
pub mod goal;
pub(super) mod goals;
pub(super) mod ledger;
pub(super) mod names;
pub(super) mod obstacle;
mod periods;
pub(super) mod plan;
pub(super) mod redo;
pub(super) mod review;
pub mod roles;
