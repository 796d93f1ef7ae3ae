//! One transaction of a call, at each stage on its way to the commit.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::recording::Recording;
use crate::base::error::Result;
use crate::db::{CapturedTable, Settled, Target, Write};

pub struct PlannedWrite<'a> {
    pub write: Write,
    pub target: Target<'a>,
    /// The login of `target`, as the tool names it.
    pub login: &'a str,
    /// What `rowsAffected` has to be.
    pub expected_rows: Option<u64>,
    /// The statements that start its transaction, if it is one batch of a bulk change.
    pub batch_settings: Option<&'static [&'static str]>,
    /// Whether its rows go into the call's diff. Of many batches, only the first one's do.
    pub is_shown: bool,
    pub is_undo: bool,
    /// What is known of its undo beforehand, as from the batches before it.
    pub earlier: Option<Recording>,
}

/// A write that has run and passed the guards of its database.
pub struct OpenWrite<'w> {
    pub settled: Settled<'w>,
    pub(super) planned: &'w PlannedWrite<'w>,
    /// Present if its rows are to be captured. It keeps a second connection free for that.
    pub(super) reservation: Option<OwnedSemaphorePermit>,
}

/// A write that has passed every check. Only its commit or its rollback is left.
pub struct CheckedWrite<'w> {
    pub open: OpenWrite<'w>,
    /// Empty where the rows are neither shown nor recorded.
    pub captured: Arc<[CapturedTable]>,
    pub recording: Recording,
}

impl OpenWrite<'_> {
    /// Gives no rows where nobody needs them. A failure rolls the write back.
    pub(super) async fn capture(mut self, is_patient: bool) -> Result<(Self, Vec<CapturedTable>)> {
        if self.reservation.is_none() {
            return Ok((self, Vec::new()));
        }
        match self.settled.capture(is_patient).await {
            Ok(captured) => Ok((self, captured)),
            Err(error) => Err(self.settled.refuse(error).await),
        }
    }
}
