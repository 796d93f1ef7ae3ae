//! A recorded change, from the write to its undo.
//!
//! Every tool that changes a database hands its write to a [`Transactor`], which checks it, records
//! it in the `journal` and commits it. `show` turns its rows into a diff, and `undo` takes it back.
//! A bulk change and its undo are many such writes, which `batches` drives.

mod approval;
pub mod batches;
pub mod journal;
pub mod show;
mod transact;
pub mod undo;

pub use approval::{Approved, Proposal};
pub use transact::{
    AuditTrail, Filing, Grant, NoUndo, Outcome, PlannedWrite, Policy, Recording, RunMode,
    Transactor, expect_rows,
};
