//! What has to be known of an attempt even after it has failed.

use crate::db::write::guard::sequences::Sequences;
use crate::db::write::structure::scratch::Scratch;
use crate::db::write::structure::watchdog::BlockingWatchdog;

/// How far an attempt has come. It outlasts an attempt that is cut short.
#[derive(Default)]
pub struct AttemptState {
    /// The index of the statement that an error would be about.
    pub statement: Option<usize>,
    /// A statement could not be parsed with a clause of ours behind it, as after `; -- done`.
    pub has_unfit_clause: bool,
    /// Present for a change of structure.
    pub watchdog: Option<BlockingWatchdog>,
    pub sequences: Sequences,
    /// The tables that the caller has lately made.
    pub scratch: Vec<Scratch>,
}
