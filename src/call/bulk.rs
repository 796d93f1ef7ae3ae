//! Runs a bulk change: batch after batch, each an ordinary write with all its guards.

use std::time::{Duration, Instant};

use crate::base::error::{Category, Result};
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::call::approval::Approved;
use crate::call::audit::Record;
use crate::call::commit::Filing;
use crate::call::ended::{Aim, Ended, end};
use crate::call::request::Request;
use crate::call::trial::{self, Step};
use crate::config::Undo;
use crate::db::{Change, Job, Rows, Target};
use crate::tools::Context;
use crate::tools::history::UNDO;
use crate::tools::jobs::bulk::{self, Bulk, Skipped};
use crate::tools::jobs::resuming::{self, Start};
use crate::tools::jobs::unfinished;

/// The first batch is the one whose rows are shown.
const FIRST_BATCH: u64 = 100;
const LARGEST_BATCH: u64 = 20_000;
/// As many as one record holds.
const LARGEST_RECORDED_BATCH: u64 = 2000;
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
    fn after(&mut self, time: Duration, limit: u64) {
        self.quickest = self.quickest.min(time);
        let growth = (self.quickest + TIME_OF_A_BATCH).div_duration_f64(time).clamp(0.5, 2.0);
        self.most = (self.most + self.most.div_ceil(10)).min(limit);
        self.rows = ((self.rows as f64 * growth).ceil() as u64).min(self.most);
    }

    fn shrink(&mut self, tried: u64) {
        self.rows = (tried / 4).max(1);
    }
}

struct Run<'r> {
    request: &'r Request<'r>,
    context: &'r Context<'r>,
    target: Target<'r>,
    aim: Aim,
    bulk: Bulk,
    start: Start,
    total: u64,
    /// The byte of the found rows at which the next batch starts.
    offset: usize,
    pace: Pace,
    irreversible: Option<&'static str>,
    skipped: Skipped,
    ended: Option<Ended>,
}

pub async fn run(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    aim: Aim,
    expected: Option<u64>,
) -> Result<Ended> {
    let job = Job::new(context.target.pool);
    let target = Target { job: Some(&job), ..context.target };
    // A timeout that is stored in Postgres shortens a deadline, and is meant for each transaction alone.
    let deadline = target.deadline.clone();
    let first = Target { deadline: &deadline, ..target };
    let planning = Context { target: first, ..*context };
    let bulk = Bulk::new(&planning, &first, &request.arguments).await?;
    record.entry.sql = Some(bulk.as_one().as_str().into());
    let opened = resuming::open(&planning, &bulk, &request.arguments, aim.commits()).await?;
    let (name, is_new) = (opened.name.clone(), opened.is_new);
    let outcome = async {
        let deadline = target.deadline.for_next_statement();
        let start = opened.start(&Target { deadline: &deadline, ..target }, &bulk).await?;
        run_batches(request, context, record, (aim, expected), target, (bulk, start)).await
    };
    let outcome = outcome.await;
    if is_new || aim.commits() && outcome.is_ok() {
        unfinished::note_return(context, &name).await;
    }
    outcome
}

async fn run_batches(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    (aim, expected): (Aim, Option<u64>),
    target: Target<'_>,
    (bulk, start): (Bulk, Start),
) -> Result<Ended> {
    let total = bulk.count(&start.found);
    let (done_before, note) = (start.place.done.min(total), start.note);
    // A call that goes on repeats the first one, whose expect_rows has been met and was about all rows.
    if !resuming::resumes(&request.arguments) {
        trial::meets(expected, total)?;
    }
    let Request { snapshot, caller, .. } = request;
    let keeps_rows = snapshot.undo == Undo::Required
        || snapshot.builtins_of(caller).any(|tool| tool.name == UNDO);
    let irreversible = match () {
        () if !keeps_rows => Some("its caller has no tool to undo it"),
        () if !context.shelf.is_folder() => {
            Some("a bulk change is recorded only in an undo folder")
        }
        () => start.is_irreversible.then_some("one of its earlier batches could not be recorded"),
    };
    let keys = start.name.part(0);
    if aim.commits() && context.shelf.is_folder() && start.next_part == 0 {
        keys.store_keys(context, &start.found.0).await?;
    }

    target.announce("Changing rows");
    let offset = bulk.batch(&start.found, 0, done_before).end;
    let pace = Pace { rows: FIRST_BATCH, most: LARGEST_RECORDED_BATCH, quickest: Duration::MAX };
    let mut run = Run {
        request,
        context,
        target,
        aim,
        bulk,
        start,
        total,
        offset,
        pace,
        irreversible,
        skipped: Skipped::default(),
        ended: None,
    };
    let mut outcome = Ok(());
    while outcome.is_ok() && (run.ended.is_none() || aim.commits() && run.start.place.done < total)
    {
        target.status.inspect(|status| status.rows(run.start.place.done, Some(total)));
        outcome = run
            .next_batch(record)
            .await
            .map_err(|error| bulk::explained(error, target.limits.bulk_rows));
    }

    let Run { bulk, start: Start { place, found, .. }, skipped, ended, .. } = run;
    let Some(mut ended) = ended else {
        return Err(outcome.expect_err("a batch has run or failed"));
    };
    record.note(&ended.effect);
    let remarks = &mut ended.effect.remarks;
    if let Err(error) = outcome {
        let so_far =
            format!("{} of the {total} rows that were found are done and committed", place.done);
        let _ = keys.store_keys(context, &found.0).await;
        if !error.is_unapplied && error.category == Category::ConnectionFailed {
            return Err(error.and(&format!("That was one batch. Before it, {so_far}.")));
        }
        let why = match error.category {
            Category::InternalError => "the server failed.",
            _ => error.for_strangers.filter(|_| request.origin.is_some()).unwrap_or(&error.message),
        };
        remarks.push(format!(
            "The job has stopped early: {so_far}, and the rest are untouched. To go on, repeat the call with \
             nextCursor as cursor. The cause: {}.", why.trim_end_matches('.')
        ));
        (record.entry.reason, ended.next_cursor) = (error.refusal, Some(place.cursor()));
    }
    remarks.extend(note.map(String::from));
    remarks.extend(skipped.note());
    if !aim.commits() {
        let (matching, tried) = (total - done_before, place.done - done_before);
        remarks.push(format!(
            "{matching} rows match. The changes and the diff are those of the first {tried}."
        ));
        let in_sample: u64 = ended.effect.all_changes.iter().map(Change::total).sum();
        let (estimate, cap) = (in_sample * matching / tried.max(1), target.limits.bulk_rows);
        remarks.extend((estimate > cap).then(|| format!(
            "At their rate of triggers and cascades the job would change about {estimate} rows, and so stop part of the way, at the bulk_rows limit of {cap}. Narrow where, or have the operator raise bulk_rows."
        )));
        (ended.effect.rows_affected, ended.statements) = (matching, vec![bulk.as_one()]);
    } else if place.done - done_before > FIRST_BATCH && !ended.trial.captured.is_empty() {
        remarks.push("The diff is that of the first batch alone.".into());
    }
    ended.returned.rows = Rows::new(1, target.limits.bytes);
    ended.skipped = aim.commits().then_some(skipped.total());
    Ok(ended)
}

impl Run<'_> {
    /// Returns without progress where the batch has to be tried again with fewer rows.
    async fn next_batch(&mut self, record: &mut Record) -> Result<()> {
        let Self {
            request,
            context,
            aim,
            bulk,
            start: Start { name, found, place, next_part, .. },
            pace,
            ..
        } = self;
        unfinished::refuse_if_given_up(context, name).await?;
        let (batch, began, deadline) = (
            bulk.batch(found, self.offset, pace.rows),
            Instant::now(),
            self.target.deadline.clone(),
        );
        let write_rows = self.target.limits.bulk_rows.saturating_sub(place.touched);
        let target = Target {
            limits: Limits { write_rows, ..self.target.limits },
            deadline: &deadline,
            ..self.target
        };
        let can_shrink = batch.len() > 1;
        let step = Step {
            batch_settings: Some(&SETTINGS[..if can_shrink { 2 } else { 1 }]),
            is_shown: self.ended.is_none(),
            irreversible: self.irreversible,
            ..Step::new(bulk.write(&batch), target)
        };
        let may_fit = can_shrink && self.irreversible.is_none();
        let (settled, trial) = match trial::run(request, context, &step).await {
            Err(error) if error.refusal == Some(Refusal::LockTimeout) && can_shrink => {
                pace.shrink(batch.len());
                return Ok(());
            }
            Err(error) if error.refusal == Some(Refusal::Irreversible) && may_fit => {
                pace.shrink(batch.len());
                pace.most = pace.rows;
                return Ok(());
            }
            Ok((settled, trial))
                if may_fit && trial.is_recorded && trial.irreversible.is_some() =>
            {
                settled.end().await;
                pace.shrink(batch.len());
                pace.most = pace.rows;
                return Ok(());
            }
            tried => tried?,
        };
        let is_approved = request.caller.approve_writes && self.ended.is_none();
        let digest = is_approved
            .then(|| Approved::of(&settled.effect, &trial.captured).and(&bulk.digest(found)));
        if let Some(Err(error)) = digest.map(|digest| aim.check(request, || digest)) {
            return Err(settled.refuse(error).await);
        }

        let mut after = place.clone();
        after.done += batch.len();
        after.touched += settled.effect.all_changes.iter().map(Change::total).sum::<u64>();
        after.range[0] = batch.last_key();
        let table = request.resolved_table.get().unwrap_or_default();
        // A job that goes on and finds no more rows needs a record of its end.
        let filing = (!batch.is_empty() || *next_part > 0).then(|| Filing {
            name,
            part: *next_part,
            summary: format!("{table}: {} of {} rows done", after.done, self.total),
            cursor: (after.done < self.total).then(|| after.cursor()),
        });
        let ended = end(request, context, record, (settled, &step, trial), (*aim, filing)).await?;
        self.irreversible =
            ended.trial.irreversible.filter(|_| ended.trial.is_recorded).or(self.irreversible);
        let is_captured = !ended.trial.captured.is_empty() && self.irreversible.is_none();
        pace.after(
            began.elapsed(),
            if is_captured { LARGEST_RECORDED_BATCH } else { LARGEST_BATCH },
        );
        let changed = ended.effect.rows_affected;
        if aim.commits() && changed < batch.len() {
            let deadline = self.target.deadline.for_next_statement();
            let gone =
                bulk.count_gone(&Target { deadline: &deadline, ..target }, &batch, changed).await;
            self.skipped.add(batch.len() - changed, gone);
        }
        (*place, *next_part, self.offset) = (after, *next_part + 1, batch.end);
        let whole = ended.join(&mut self.ended);
        whole.approved = whole.approved.or(digest);
        Ok(())
    }
}
