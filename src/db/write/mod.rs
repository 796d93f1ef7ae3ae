//! Writes. docs/write-guard.md tells what each step guards against.
//!
//! `retry` makes attempts, and an `attempt` takes these steps in one transaction:
//!
//! 1. `guard::screen` asks Postgres what the statements are.
//! 2. `execution` runs them between two readings of the counters.
//! 3. `guard::deferred` runs the work that was left for the commit, and counts until nothing moves.
//! 4. `guard::rules` decides whether the write is allowed.
//! 5. `structure` holds destroyed data to `drop_rows`, which takes a second attempt.
//!
//! An attempt that passes becomes [`Settled`], which can capture its rows and then `commit` in a round trip
//! of its own. If the commit gets no answer, `commit_status` asks Postgres what became of it. An undo, and
//! the rehearsal of one, go on with a settled write in `steps`.

mod attempt;
mod attempt_state;
mod commit;
mod commit_status;
mod effect;
mod execution;
mod guard;
mod intent;
mod load;
mod progress;
mod rejection;
mod restoration;
mod restoring;
mod retry;
mod rows_affected;
mod steps;
mod structure;
mod tags;

pub use commit::Settled;
pub use commit_status::{CommitStatus, TransactionId};
pub use effect::{Change, Destroyed, Effect, INSERT_FEWER, Replaced};
pub use intent::{Intent, Options, Write};
pub use load::{CopyData, CopySource, Load};
pub use rejection::{Rejection, error_words};
pub use restoration::{Doomed, Ending, Reach};
pub(super) use retry::run;
pub use steps::{Applied, Steps, Trials};
pub use structure::images::printed;
pub use structure::record::{Anchor, StructureRecord, TableData};
pub use structure::scratch::ScratchOwner;
pub use structure::steps::StepReport;
