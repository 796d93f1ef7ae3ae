//! One tool call, from its arguments to its line in the audit log.
//!
//! `admit` ties the call to a snapshot and a tool. `run` then leads it through `permit`, which finds
//! its database, through `writing` if it writes, and at last through `audit`. A write is first a
//! `trial`, which only `commit` makes last, and `ended` is what its caller is shown. `bulk` and `bulk_undo` are
//! many such writes in one call. An `errand` is work that has no dry run.

mod admit;
mod approval;
pub mod audit;
mod bulk;
mod bulk_undo;
mod commit;
mod ended;
mod errand;
mod permit;
pub mod refused;
mod request;
mod run;
mod trial;
mod writing;

pub use admit::Admission;
pub use approval::{Approved, Proposal};
pub use run::{Call, Envelope, catching};
