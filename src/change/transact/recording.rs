//! Decides whether a write can be undone. Its refusal, its record and its result all follow from that.

use super::plan::{PlannedWrite, Policy};
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::change::journal::{Journal, records};
use crate::change::undo::why_irreversible;
use crate::config::Undo;
use crate::db::{CapturedTable, Settled};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recording {
    /// Its rows are stored, so it can be undone.
    Recorded,
    /// It cannot be undone, for this reason. Its record says only that it happened.
    Irreversible(&'static str),
    /// Nobody could ask for its undo, and the operator does not require one.
    NotNeeded,
}

impl Recording {
    /// As far as it is known before the write runs.
    pub fn intended(policy: &Policy, planned: &PlannedWrite) -> Self {
        match policy.has_undo_tool || policy.undo == Undo::Required {
            true => planned.irreversible.map_or(Self::Recorded, Self::Irreversible),
            false => Self::NotNeeded,
        }
    }

    /// Once the write has run, and its rows are captured.
    pub fn confirmed(
        self,
        policy: &Policy,
        journal: &Journal,
        settled: &Settled,
        captured: &[CapturedTable],
    ) -> Self {
        if self != Self::Recorded {
            return self;
        }
        let reason = if settled.has_changed_structure() {
            Some("it changes structure")
        } else if settled.has_edited_large_object() {
            Some("it changes a large object")
        } else if !policy.outlives_call && !journal.store.is_folder() {
            Some("its record would end with this process, since there is no undo folder")
        } else if !records::can_keep(captured) {
            Some("its rows take over 16 MB")
        } else {
            why_irreversible(captured)
        };
        reason.map_or(self, Self::Irreversible)
    }

    /// Refuses a change of rows that cannot be undone, where the operator requires that.
    pub fn enforce(self, policy: &Policy, settled: &Settled) -> Result<()> {
        let effect = &settled.effect;
        // A change of structure may fill the tables that it makes, since that loses nothing. It must not
        // become a way to update or delete rows without a record.
        let is_migration = effect.replaced.is_some() && settled.has_changed_structure();
        let changes_rows = settled.has_edited_large_object()
            || effect.all_changes.iter().any(|it| !is_migration || it.updated + it.deleted > 0);
        let Some(why) = self.reason().filter(|_| policy.undo == Undo::Required && changes_rows)
        else {
            return Ok(());
        };
        let advice = if is_migration { " Change the rows in a call of their own." } else { "" };
        Err(ToolError::refused(
            Refusal::Irreversible,
            format!(
                "this server takes only changes of rows that can be undone, and this one cannot: {why}.{advice}"
            ),
        ))
    }

    /// Why the write cannot be undone.
    pub fn reason(self) -> Option<&'static str> {
        if let Self::Irreversible(why) = self { Some(why) } else { None }
    }
}
