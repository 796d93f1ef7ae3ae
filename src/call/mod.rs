//! One tool call, from its arguments to its line in the audit log. It knows no tool by name.
//!
//! `admit` ties the call to a snapshot and a tool. `run` then leads it through `permit`, which finds
//! its database, through `act` if its tool changes something, and at last through `audit`.

mod act;
mod admit;
pub mod audit;
mod permit;
pub mod refused;
mod request;
mod run;

pub use admit::Admission;
pub use run::{Call, Envelope, JobTerms, catching};
