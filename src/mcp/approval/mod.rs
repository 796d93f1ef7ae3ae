//! `approve_writes`: dry-run the write, ask the person, then run it and commit the same counts.
//! No connection is held while the question is open.

mod flow;
mod question;
mod ticket;

pub use flow::{Approvals, Ending, Inquiry, Retry};
