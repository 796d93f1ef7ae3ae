//! Runs a bulk change: batch after batch, each an ordinary write with all its guards.

use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::change::batches::{self, Batches};
use crate::change::{Approved, Filing, Outcome, PlannedWrite, Recording, Transactor, expect_rows};
use crate::db::{Change, Rows, Target};
use crate::tools::jobs::bulk::{self, Bulk, Skipped};
use crate::tools::jobs::resuming::Start;
use crate::tools::jobs::unfinished;

/// The first batch is the one whose rows are shown.
const FIRST_BATCH: u64 = 100;
const LARGEST_BATCH: u64 = 20_000;
/// How long a batch should hold its rows, besides the time of its round trips.
const TIME_OF_A_BATCH: Duration = Duration::from_millis(60);

/// A batch that waits for one row keeps all its others locked, so it gives up soon and is tried again
/// with fewer. A single row may wait. Compiling would take longer than a batch does.
const SETTINGS: [&str; 2] = ["SET LOCAL jit = off", "SET LOCAL lock_timeout = 50"];

/// Chooses the size of each batch.
struct Pace {
    rows: u64,
    /// Grows back slowly after a batch that was too large to be recorded.
    most: u64,
    /// The time of the quickest batch stands for that of the round trips.
    quickest: Duration,
}

impl Pace {
    fn after(&mut self, time: Duration) {
        // The round trips can also become slower, and then even the smallest batches would look too large.
        self.quickest = if self.rows <= 4 { time } else { self.quickest.min(time) };
        let growth = (self.quickest + TIME_OF_A_BATCH).div_duration_f64(time).clamp(0.5, 2.0);
        self.most = (self.most + self.most.div_ceil(10)).min(LARGEST_BATCH);
        self.rows = ((self.rows as f64 * growth).ceil() as u64).min(self.most);
    }

    fn shrink(&mut self, tried: u64) {
        self.rows = (tried / 4).max(1);
    }

    /// After a batch that was too large to be recorded.
    fn shrink_for_good(&mut self, tried: u64) {
        self.shrink(tried);
        self.most = self.rows;
    }
}

struct BulkBatches<'r> {
    target: Target<'r>,
    bulk: &'r Bulk,
    /// Its name, for `list_writes`.
    table: String,
    start: Start,
    total: u64,
    /// A dry run tries only the first batch.
    commits: bool,
    /// The byte of the found rows at which the next batch starts.
    offset: usize,
    pace: Pace,
    /// That of the batches so far, or what is known before the first.
    recording: Option<Recording>,
    skipped: Skipped,
}

pub async fn run(
    transactor: &mut Transactor<'_>,
    target: Target<'_>,
    bulk: &Bulk,
    table: String,
    start: Start,
) -> Result<Outcome> {
    let (journal, commits) = (transactor.journal, transactor.mode.commits());
    let total = bulk.count(&start.found);
    let done_before = start.cursor.done.min(total);
    expect_rows(transactor.expected_rows, total)?;
    let irreversible = match journal.store.is_folder() {
        false => Some("a bulk change is recorded only in an undo folder"),
        true => start.is_irreversible.then_some("one of its earlier batches could not be recorded"),
    };
    let first_part = start.name.part(0);
    if commits && journal.store.is_folder() && start.next_part == 0 {
        first_part.store_keys(&journal, &start.found.0).await?;
    }

    target.announce("Changing rows");
    let mut batches = BulkBatches {
        target,
        bulk,
        table,
        total,
        commits,
        offset: bulk.batch(&start.found, 0, done_before).end,
        start,
        pace: Pace { rows: FIRST_BATCH, most: LARGEST_BATCH, quickest: Duration::MAX },
        recording: irreversible.map(|why| Recording::Irreversible(why.into())),
        skipped: Skipped::default(),
    };
    let outcome = batches::run(transactor, &mut batches).await;
    let has_stopped = !batches.is_finished();
    let BulkBatches { start: Start { cursor, found, note, .. }, skipped, .. } = batches;
    if has_stopped && cursor.done > done_before {
        let _ = first_part.store_keys(&journal, &found.0).await;
    }
    let mut outcome = outcome?;
    outcome.next_cursor = has_stopped.then(|| cursor.encode());
    let (remarks, done) = (&mut outcome.effect.remarks, cursor.done - done_before);
    remarks.extend(note.map(String::from));
    remarks.extend(skipped.note());
    if !commits {
        let matching = total - done_before;
        remarks.push(format!(
            "{matching} rows match. The changes and the diff are those of the first {done}."
        ));
        let in_sample: u64 = outcome.effect.all_changes.iter().map(Change::total).sum();
        let (estimate, cap) = (in_sample * matching / done.max(1), target.limits.bulk_rows);
        remarks.extend((estimate > cap).then(|| format!(
            "At their rate of triggers and cascades the job would change about {estimate} rows, and so stop part of the way, at the bulk_rows limit of {cap}. Narrow where, or have the operator raise bulk_rows."
        )));
        (outcome.effect.rows_affected, outcome.statements) = (matching, vec![bulk.as_one()]);
    } else if done > FIRST_BATCH && !outcome.captured.is_empty() {
        remarks.push("The diff is that of the first batch alone.".into());
    }
    outcome.returned.rows = Rows::new(1, target.limits.bytes);
    outcome.skipped = commits.then_some(skipped.total());
    Ok(outcome)
}

impl Batches for BulkBatches<'_> {
    async fn next(
        &mut self,
        transactor: &mut Transactor<'_>,
        so_far: Option<&Outcome>,
    ) -> Result<Option<Outcome>> {
        let Target { status, limits, .. } = self.target;
        status.inspect(|status| status.rows(self.start.cursor.done, Some(self.total)));
        let outcome = self.try_batch(transactor, so_far.is_none()).await;
        outcome.map_err(|error| bulk::explained(error, limits.bulk_rows))
    }

    fn is_finished(&self) -> bool {
        !self.commits || self.start.cursor.done >= self.total
    }

    fn progress(&self) -> String {
        let (done, total) = (self.start.cursor.done, self.total);
        format!("{done} of the {total} rows that were found are done and committed")
    }

    fn early_stop(&self, progress: &str) -> String {
        format!(
            "The job has stopped early: {progress}, and the rest are untouched. To go on, repeat the call with \
             nextCursor as cursor."
        )
    }
}

impl BulkBatches<'_> {
    /// Gives `None` where the batch has to be tried again with fewer rows.
    async fn try_batch(
        &mut self,
        transactor: &mut Transactor<'_>,
        is_first: bool,
    ) -> Result<Option<Outcome>> {
        let Self { bulk, start: Start { name, found, cursor, next_part, .. }, pace, .. } = self;
        unfinished::refuse_if_given_up(&transactor.journal, name).await?;
        let batch = bulk.batch(found, self.offset, pace.rows);
        let (began, deadline) = (Instant::now(), self.target.deadline.clone());
        let write_rows = self.target.limits.bulk_rows.saturating_sub(cursor.touched);
        let limits = Limits { write_rows, ..self.target.limits };
        let target = Target { limits, deadline: &deadline, ..self.target };
        let can_shrink = batch.len() > 1;
        let planned = PlannedWrite {
            target,
            expected_rows: None,
            batch_settings: Some(&SETTINGS[..if can_shrink { 2 } else { 1 }]),
            is_shown: is_first,
            earlier: self.recording.clone(),
            ..transactor.plan(bulk.write(&batch))
        };
        // A smaller batch may fit into a record where this one does not.
        let may_fit = can_shrink && self.recording.as_ref().and_then(Recording::reason).is_none();
        let mut checked = match transactor.check(&planned).await {
            Err(error) if error.refusal == Some(Refusal::LockTimeout) && can_shrink => {
                pace.shrink(batch.len());
                return Ok(None);
            }
            Err(error) if error.refusal == Some(Refusal::Irreversible) && may_fit => {
                pace.shrink_for_good(batch.len());
                return Ok(None);
            }
            Ok(checked) if may_fit && checked.recording.reason().is_some() => {
                checked.open.settled.end().await;
                pace.shrink_for_good(batch.len());
                return Ok(None);
            }
            checked => checked?,
        };
        // An approval stands for the first batch's rows and for the keys of all.
        let keys = (transactor.policy.needs_approval && is_first).then(|| bulk.digest(found));
        let with_keys = |digest: Approved| digest.and(keys.as_deref().unwrap_or_default());
        if keys.is_some() {
            checked = transactor.if_approved(checked, with_keys).await?;
        }

        let mut after = cursor.clone();
        after.done += batch.len();
        after.touched +=
            checked.open.settled.effect.all_changes.iter().map(Change::total).sum::<u64>();
        after.range[0] = batch.last_key();
        let summary = format!("{}: {} of {} rows done", self.table, after.done, self.total);
        let filing = Filing {
            id: name,
            part: *next_part,
            // A job that goes on and finds no more rows needs a record of its end.
            summary: (!batch.is_empty() || *next_part > 0).then_some(summary),
            cursor: (after.done < self.total).then(|| after.encode()),
            statement: Some(bulk.as_one().as_str().into()),
            undoes: Vec::new(),
        };
        let mut outcome = transactor.finish(checked, filing).await?;
        outcome.approved = keys.is_some().then(|| with_keys(outcome.digest()));
        self.recording = Some(outcome.recording.clone());
        pace.after(began.elapsed());
        let changed = outcome.effect.rows_affected;
        if self.commits && changed < batch.len() {
            let deadline = self.target.deadline.for_next_statement();
            let gone =
                bulk.count_gone(&Target { deadline: &deadline, ..target }, &batch, changed).await;
            self.skipped.add(batch.len() - changed, gone);
        }
        (*cursor, *next_part, self.offset) = (after, *next_part + 1, batch.end);
        Ok(Some(outcome))
    }
}
