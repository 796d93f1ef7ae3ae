//! Takes committed writes back. docs/undo.md has the model.
//!
//! An undo does not replay a write backwards, since the triggers would then do their work twice. It works out
//! what each row should be, writes what differs, looks again, and commits only when nothing is left:
//!
//! 1. `request` finds the records, and `run` or `bulk` leads each `transaction` to its commit.
//! 2. `enter` finds a record's rows as they are now, and the `rules` give each its goal.
//! 3. `converge` takes one step after another, as `statements` writes them, until every goal is met.
//! 4. `stamps` puts back whatever has passed for a stamp, and yet lets itself be written.
//!
//! A change of `structure` goes back in the same way, by its definitions.
//!
//! A write gets its id only with a `promise`, for which the `rehearsal` may take those steps and roll them back.

mod bulk;
mod converge;
mod enter;
pub mod promise;
pub mod refusal;
mod rehearsal;
pub mod request;
pub mod rules;
mod run;
mod stamps;
mod statements;
mod structure;
mod transaction;

pub use bulk::has_committed;
pub use run::run;
