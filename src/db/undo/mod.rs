//! Takes a committed write back. `reversal` decides what to put back, `statement` writes that as SQL,
//! and `comparison` checks the rows that this SQL has changed before it may commit.
//!
//! The statement only finds rows by their key. That they are still as the write left them, and end as
//! they were before it, is proved by capturing the undo like any other write.

mod comparison;
mod reversal;
mod statement;

pub use comparison::{Difference, Objection, compare};
pub use reversal::{Reversal, why_irreversible};
pub use statement::statement;
