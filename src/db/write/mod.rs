//! Writes. docs/write-guard.md tells what each step guards against.
//!
//! `retry` makes attempts, and an `attempt` takes these steps in one transaction:
//!
//! 1. `screen` asks Postgres what the statements are, and fits the `brake` and the `locator` where
//!    they help.
//! 2. `execution` runs them between two readings of the `counters`.
//! 3. `settle` brings deferred work forward, and counts until nothing moves.
//! 4. `verdict` applies the rules to the `evidence`, and `extensions` one on remote shards.
//! 5. `structure` and `losses` hold destroyed data to `drop_rows`, which takes a second attempt.
//!
//! A change of structure also has its `steps` measured, and a `watchdog` ends it if others wait for it.
//!
//! An attempt that passes becomes [`Settled`], which commits in a round trip of its own. Before that,
//! `capture` can find the `versions` of its rows. If the commit gets no answer, `fate` asks for it.

mod attempt;
mod brake;
mod capture;
mod commit_status;
mod counters;
mod effect;
mod evidence;
mod execution;
mod extensions;
mod fingerprint;
mod intent;
mod locator;
mod losses;
mod own_xids;
mod progress;
mod retry;
mod rows_affected;
mod scratch;
mod screen;
mod sequences;
mod settle;
mod settled;
mod steps;
mod structure;
mod tags;
mod verdict;
mod versions;
mod watchdog;

pub use commit_status::{CommitStatus, TransactionId};
pub use effect::{Change, Destroyed, Effect, INSERT_FEWER, Replaced};
pub use intent::{Intent, Options, Write};
pub use locator::Locator;
pub(super) use retry::run;
pub use scratch::ScratchOwner;
pub use settled::Settled;
pub use steps::StepReport;
pub use versions::{Author, CapturedTable, Cell, Column, Row, RowChange, Versions};
