//! Takes a committed write back. `reversal` decides what to put back, `statement` writes that as SQL,
//! and `comparison` checks the rows that this SQL has changed before it may commit.
//!
//! The statement only finds rows by their key. That they are still as the write left them, and end as
//! they were before it, is proved by capturing the undo like any other write.

mod comparison;
pub mod request;
mod reversal;
mod run;
mod statement;

pub use comparison::{Difference, compare};
pub use reversal::{Reversal, why_irreversible};
pub use run::run;
pub use statement::statement;
