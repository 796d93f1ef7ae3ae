//! Leads an undo to its commit: in one transaction, or for a bulk change batch by batch from the last.

use super::request::{self, UndoRequest};
use crate::base::error::Result;
use crate::change::approval::Approved;
use crate::change::batches::{self, Batches};
use crate::change::journal::records::WriteId;
use crate::change::transact::{Filing, Outcome, PlannedWrite, RunMode, Transactor, expect_rows};
use crate::db::{Deadline, Target};

pub async fn run(transactor: &mut Transactor<'_>, request: &UndoRequest) -> Result<Outcome> {
    let target = transactor.journal.db.target;
    let is_bulk = request.parts.len() > 1;
    let job_deadline = is_bulk.then(|| target.deadline.renewed(target.limits.job_timeout));
    let deadline = job_deadline.as_ref().unwrap_or(target.deadline);
    let (id, digest) = (WriteId::fresh(), Approved::NOTHING);
    let mut parts = Parts { request, deadline, id, done: 0, digest };
    if !is_bulk {
        return batches::run(transactor, &mut parts).await;
    }

    // Every batch is first tried and rolled back, and only then is any committed.
    let mode = std::mem::replace(&mut transactor.mode, RunMode::DryRun);
    let tried = batches::run(transactor, &mut parts).await;
    transactor.mode = mode;
    let mut whole = tried?;
    expect_rows(transactor.expected_rows, whole.effect.rows_affected)?;
    transactor.check_approval(|| parts.digest)?;
    whole.approved = Some(parts.digest);
    if mode.commits() {
        parts.done = 0;
        whole = batches::run(transactor, &mut parts).await?;
    }
    whole.effect.remarks.push("The diff is that of one batch alone.".into());
    Ok(whole)
}

/// The transactions of the write, from its last to its first.
struct Parts<'r> {
    request: &'r UndoRequest,
    deadline: &'r Deadline,
    /// The undo's own id.
    id: WriteId,
    done: usize,
    /// Stands for the rows of all batches so far, in an approval.
    digest: Approved,
}

impl Batches for Parts<'_> {
    async fn next(
        &mut self,
        transactor: &mut Transactor<'_>,
        so_far: Option<&Outcome>,
    ) -> Result<Option<Outcome>> {
        let (journal, count, number) =
            (transactor.journal, self.request.parts.len(), self.done + 1);
        let is_bulk = count > 1;
        if is_bulk {
            let verb = if transactor.mode.commits() { "Undoing" } else { "Trying" };
            journal.db.target.announce(&format!("{verb} batch {number} of {count}"));
        }
        // A timeout that is stored in Postgres shortens a deadline, and is meant for each transaction alone.
        let deadline = self.deadline.clone();
        let record = self.request.load(&journal, self.done).await?;
        let planned = PlannedWrite {
            target: Target { deadline: &deadline, ..record.target(&journal.db)? },
            login: &record.header.login,
            expected_rows: transactor.expected_rows.filter(|_| !is_bulk),
            is_shown: so_far.is_none(),
            is_undo: true,
            irreversible: so_far.and_then(|it| it.recording.reason()),
            ..transactor.plan(record.write()?)
        };
        let mut checked = transactor.check(&planned).await.map_err(request::without_values)?;
        let differences = match record.compare(&checked.captured) {
            Ok(Ok(differences)) => differences,
            Ok(Err(objection)) => {
                checked.settled.end().await;
                return Err(request::explain(&journal.db, objection).await);
            }
            Err(error) => return Err(checked.settled.refuse(error).await),
        };
        let mut filing = Filing::whole(&self.id, &checked.settled.effect);
        (filing.part, filing.undoes) = (self.done as u32, Some((record.part, record.claim)));
        if is_bulk {
            filing.summary =
                Some(format!("{number} of the {count} batches of {}", record.header.id));
        } else {
            filing.summary =
                filing.summary.map(|it| format!("took back {}: {it}", record.header.id));
            checked = transactor.if_approved(checked, |digest| digest).await?;
        }
        let outcome = transactor.finish(checked, filing).await?;
        if is_bulk && !transactor.mode.commits() {
            self.digest = self.digest.and(&outcome.digest().0);
        }
        self.done = number;
        Ok(Some(Outcome { differences: Some(differences), ..outcome }))
    }

    fn is_finished(&self) -> bool {
        self.done == self.request.parts.len()
    }

    fn progress(&self) -> String {
        let (done, count) = (self.done, self.request.parts.len());
        format!("the last {done} of the job's {count} batches are undone and committed")
    }

    fn early_stop(&self, progress: &str) -> String {
        format!(
            "The undo has stopped early: {progress}. Once the cause is gone, repeat the call for the rest. Or undo \
             this result's own id, to have the whole job again."
        )
    }
}
