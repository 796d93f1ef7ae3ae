//! Takes a bulk change back. One transaction would hold the long lock that the change has avoided. So all its
//! rows are first checked for later work, and then the batches are undone from the last to the first.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use super::promise::Promise;
use super::request::{self, UndoRequest, WriteToUndo};
use super::transaction;
use crate::base::error::Result;
use crate::change::approval::Approved;
use crate::change::batches::{self, Batches};
use crate::change::journal::format::Record;
use crate::change::journal::records::{Part, WriteId, refused};
use crate::change::transact::{Filing, Outcome, PlannedWrite, Recording, Transactor, expect_rows};
use crate::db::{Author, Deadline, Row};

pub async fn run(
    transactor: &mut Transactor<'_>,
    request: &UndoRequest,
    write: &WriteToUndo,
) -> Result<Outcome> {
    let (journal, target) = (transactor.journal, transactor.journal.db.target);
    let deadline = target.deadline.renewed(target.limits.job_timeout);
    let (mut parts, mut doubts) = (Vec::new(), 0);
    let (mut later, mut rows, mut digest) = (LaterBatches::default(), 0, Approved::NOTHING);
    for (part, number) in write.parts.iter().zip(1..) {
        target.announce(&format!("Checking batch {number} of {}", write.parts.len()));
        let claim = match part.claim {
            Some(claim) => claim,
            None => match has_committed(transactor, &part.part).await? {
                Some(true) => 0,
                verdict => {
                    doubts += u32::from(verdict.is_none());
                    continue;
                }
            },
        };
        let mut record = request::load(&journal, &transactor.policy, &part.part).await?;
        rows += record.tables.iter().flat_map(|table| table.counts()).sum::<u64>();
        digest = digest.and(format!("{}.{}", write.id.id, part.part.number).as_bytes());
        later.leave_out(&mut record);
        transaction::check(transactor, record, &deadline).await??;
        parts.push((&part.part, claim));
    }
    if parts.is_empty() {
        return Err(refused("no batch of that job is known to have committed."));
    }
    drop(later);
    expect_rows(transactor.expected_rows, rows)?;
    transactor.check_approval(|| digest)?;

    let commits = transactor.mode.commits();
    let mut undo =
        BulkUndo { request, parts, deadline: &deadline, id: WriteId::fresh(), done: 0, commits };
    let mut outcome = batches::run(transactor, &mut undo).await?;
    outcome.approved = Some(digest);
    let effect = &mut outcome.effect;
    if !commits {
        effect.rows_affected = rows;
        effect.remarks.push(format!(
            "No later work is in the way of the job's {rows} rows. Only its last batch was tried."
        ));
    } else if undo.parts.len() > 1 {
        effect.remarks.push("The diff is that of one batch alone.".into());
    }
    effect.remarks.extend((doubts > 0).then(|| {
        format!("{doubts} of the job's batches were left alone, since neither Postgres nor their rows tell whether they committed.")
    }));
    Ok(outcome)
}

/// Judges a batch whose fate Postgres has forgotten, as it does in a restart. The batch has committed if its
/// rows are as it left them, and has not if they are as it found them. The verdict is stored.
pub async fn has_committed(transactor: &Transactor<'_>, part: &Part) -> Result<Option<bool>> {
    let (journal, deadline) = (&transactor.journal, transactor.journal.db.target.deadline);
    let mut fits = Vec::new();
    for is_reversed in [false, true] {
        let mut record = part.load(journal).await?;
        if record.tables.is_empty() {
            // A batch that has changed nothing can be run again. One without stored rows cannot be judged.
            return Ok(record.header.undoable.then_some(false));
        }
        let changes = record.tables.iter_mut().flat_map(|table| table.changes.iter_mut().flatten());
        changes
            .filter(|_| is_reversed)
            .for_each(|change| std::mem::swap(&mut change.before, &mut change.after));
        // A log's rows tell nothing once they may have been purged.
        for changes in record.tables.iter_mut().flat_map(|table| &mut table.changes) {
            changes.retain(|change| change.author != Author::Trigger);
        }
        fits.push(transaction::check(transactor, record, deadline).await?.is_ok());
    }
    let verdict = (fits[0] != fits[1]).then_some(fits[0]);
    if let Some(has_committed) = verdict {
        part.note_end(journal, has_committed).await;
    }
    Ok(verdict)
}

/// The rows that later batches have changed, by a hash of their table and key.
#[derive(Default)]
struct LaterBatches(HashSet<u64>, RandomState);

impl LaterBatches {
    /// A row that a later batch has changed again is not as this batch left it, until that one is undone. It has
    /// been checked with that batch, and is checked again when its turn comes.
    fn leave_out(&mut self, record: &mut Record) {
        let mut own = Vec::new();
        for table in &mut record.tables {
            let (oid, key) = (table.table.oid, &table.table.key);
            let hash = |row: &Row| {
                self.1.hash_one((oid, if key.is_empty() { row.clone() } else { row.pick(key) }))
            };
            if let Ok(changes) = &mut table.changes {
                changes.retain(|change| {
                    own.extend(change.old_row().map(hash));
                    change.new_row().is_none_or(|row| !self.0.contains(&hash(row)))
                });
            }
        }
        self.0.extend(own);
    }
}

struct BulkUndo<'r> {
    request: &'r UndoRequest,
    /// From the last to the first, each with the number of the claim to make on it.
    parts: Vec<(&'r Part, u32)>,
    deadline: &'r Deadline,
    /// The undo's own id.
    id: WriteId,
    done: usize,
    /// A dry run tries only the last batch, since the others may need it to be undone first.
    commits: bool,
}

impl Batches for BulkUndo<'_> {
    async fn next(
        &mut self,
        transactor: &mut Transactor<'_>,
        so_far: Option<&Outcome>,
    ) -> Result<Option<Outcome>> {
        let ((part, claim), count, number) =
            (self.parts[self.done], self.parts.len(), self.done + 1);
        transactor.journal.db.target.announce(&format!("Undoing batch {number} of {count}"));
        let records = vec![request::load(&transactor.journal, &transactor.policy, part).await?];
        let (headers, deadline) = ([records[0].header.clone()], self.deadline.for_next_statement());
        // The undo of this batch is promised by the batch itself, which it would make over again.
        let promise = Promise { roles: records[0].roles.clone(), ..Promise::default() };
        let earlier = so_far.map(|it| &it.recording).filter(|it| it.reason().is_some());
        let planned = PlannedWrite {
            earlier: Some(earlier.cloned().unwrap_or(Recording::Recorded(promise.into()))),
            expected_rows: None,
            is_shown: so_far.is_none(),
            ..transaction::plan(transactor, &headers, &records, &deadline)?
        };
        let (checked, report) =
            transaction::undo(transactor, &planned, self.request, records).await?;
        let filing = Filing {
            part: self.done as u32,
            summary: Some(format!("{number} of its {count} batches")),
            undoes: vec![(part, claim, &headers[0])],
            ..Filing::whole(&self.id, &checked.open.settled.effect)
        };
        let outcome = transactor.finish(checked, filing).await?;
        self.done = number;
        Ok(Some(Outcome { differences: Some(report.differences), ..outcome }))
    }

    fn is_finished(&self) -> bool {
        !self.commits || self.done == self.parts.len()
    }

    fn progress(&self) -> String {
        format!(
            "the last {} of the job's {} batches are undone and committed",
            self.done,
            self.parts.len()
        )
    }

    fn early_stop(&self, progress: &str) -> String {
        format!(
            "The undo has stopped early: {progress}. Once the cause is gone, repeat the call for the rest. Or undo \
             this result's own id, to have the whole job again."
        )
    }
}
