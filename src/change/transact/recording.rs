//! Decides whether a write can be undone. Its refusal, its record and its result all follow from that.

use std::sync::Arc;

use super::plan::{NoUndo, Policy};
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::change::journal::format::Record;
use crate::change::journal::{Journal, records};
use crate::change::undo::promise::{Promise, promise};
use crate::config::Undo;
use crate::db::{CapturedTable, Settled};

const TOO_LARGE: &str = "its record takes over 16 MB, and there is no undo folder";

#[derive(Clone)]
pub enum Recording {
    /// Its rows are stored, and its undo will work unless later work is in the way.
    Recorded(Arc<Promise>),
    /// It cannot be undone, for this reason. Its record says only that it happened.
    Irreversible(String),
    /// Nobody could ask for its undo, and the operator does not require one. Or there is nothing to take back, as
    /// after the refresh of a materialized view.
    NotNeeded,
}

impl Recording {
    /// As far as it is known before the write runs. `None` if its rows have to decide. `earlier` is the
    /// recording of the batches before it.
    pub fn beforehand(policy: &Policy, earlier: Option<&Self>) -> Option<Self> {
        match policy.has_undo_tool || policy.undo == Undo::Required {
            true => earlier.filter(|it| it.reason().is_some()).cloned(),
            false => Some(Self::NotNeeded),
        }
    }

    /// Once the write has run, and its rows are captured. This may rehearse its undo.
    pub async fn decide(
        policy: &Policy<'_>,
        journal: &Journal<'_>,
        settled: &mut Settled<'_>,
        captured: &mut [CapturedTable],
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let reason = if settled.has_edited_large_object() {
            "it changes a large object"
        } else if !policy.outlives_call && !journal.store.is_folder() {
            "its record would end with this process, since there is no undo folder"
        } else if !records::has_room(journal, Record::size(captured)) {
            TOO_LARGE
        } else if let Some(record) = settled.record_structure(captured).await? {
            return Ok(match record {
                Ok(record) if record.is_empty() => Self::NotNeeded,
                Ok(record)
                    if !records::has_room(journal, record.iter().map(|it| it.size()).sum()) =>
                {
                    Self::too_large()
                }
                Ok(record) => {
                    Self::Recorded(Promise { structure: record, ..Promise::default() }.into())
                }
                Err(why) => Self::Irreversible(why),
            });
        } else if settled.has_changed_structure() {
            "it changes structure"
        } else {
            let (earlier, visible) = (earlier.and_then(Self::promise), journal.db.target.tables);
            let promise = promise(settled, captured, earlier, visible).await?;
            return Ok(promise.map_or_else(Self::Irreversible, Self::Recorded));
        };
        Ok(Self::Irreversible(reason.into()))
    }

    /// Refuses a change of rows that cannot be undone, where the operator requires that.
    pub fn enforce(&self, policy: &Policy, settled: &Settled) -> Result<()> {
        // A change of structure may fill the tables that it makes, since that loses nothing. It must not
        // become a way to update or delete rows without a record.
        let (changes, is_migration) = (&settled.effect.all_changes, is_migration(settled));
        let changes_rows = settled.has_edited_large_object()
            || changes.iter().any(|it| !is_migration || it.updated + it.deleted > 0);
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

    /// Why the write needs `no_undo`, if the call lacks that. It does where it overwrites or deletes
    /// something for good, although its caller counts on an undo.
    pub fn lacks_consent(
        &self,
        policy: &Policy,
        journal: &Journal,
        settled: &Settled,
    ) -> Option<&str> {
        let why = self.reason()?;
        let counts_on_undo = policy.no_undo == NoUndo::Withheld
            && policy.has_undo_tool
            && (policy.outlives_call || journal.store.is_folder());
        let (effect, is_migration) = (&settled.effect, is_migration(settled));
        let loses_data = is_migration
            || settled.has_overwritten_large_object()
            || !effect.destroyed.is_empty()
            || effect.all_changes.iter().any(|it| it.updated + it.deleted > 0);
        (counts_on_undo && loses_data).then_some(why)
    }

    pub(super) fn too_large() -> Self {
        Self::Irreversible(TOO_LARGE.into())
    }

    pub fn promise(&self) -> Option<&Arc<Promise>> {
        if let Self::Recorded(promise) = self { Some(promise) } else { None }
    }

    /// Why the write cannot be undone.
    pub fn reason(&self) -> Option<&str> {
        if let Self::Irreversible(why) = self { Some(why) } else { None }
    }
}

/// Whether the caller has set out to change structure, and has done so.
fn is_migration(settled: &Settled) -> bool {
    settled.effect.replaced.is_some() && settled.has_changed_structure()
}
