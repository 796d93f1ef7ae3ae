//! The one path from a planned write to its commit: check it, record it, log it, and only then commit.

mod audit_trail;
mod outcome;
mod pages;
mod plan;
mod recording;
mod stages;
mod transactor;

pub use audit_trail::AuditTrail;
pub use outcome::Outcome;
pub use plan::{Filing, Grant, NoUndo, Policy, RunMode, expect_rows};
pub use recording::Recording;
pub use stages::{CheckedWrite, OpenWrite, PlannedWrite};
pub use transactor::Transactor;
