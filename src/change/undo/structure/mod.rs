//! Takes a change of structure back, with the data that it has changed or destroyed. docs/migrations.md has the model.
//!
//! It looks for `later_work`, reads the definitions, runs the `statements` that the `goals` ask for, and reads again,
//! until they are the recorded ones. The `refill` comes in between, when the tables are there and their constraints are not.

mod goals;
mod later_work;
mod refill;
mod restored;
mod statements;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use self::goals::{Goals, Stage, refusal};
pub use self::restored::Restored;
use self::statements::Task;
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::db::{
    Definitions, Ending, Facts, Kind, Object, ObjectChange, Param, Reach, Rejection, Sql, Steps,
    StructureRecord, Wanted, unquoted,
};

/// Each round takes at least one level of dependencies.
const MOST_ROUNDS: usize = 60;
const OWNED_SEQUENCES: &str = include_str!("owned_sequences.sql");

struct Run<'r, 's, 'a> {
    steps: &'r mut Steps<'s, 'a>,
    record: &'r StructureRecord,
    goals: Goals<'r>,
    wanted: Wanted,
    now: Definitions,
    /// Why the first task of the last round has failed.
    rejection: Option<(String, Rejection)>,
    /// How many more rows the statements may update or delete, as an event trigger might.
    spare_rows: u64,
    restored: Restored,
}

/// Adds what it does to `all`. Like a migration it runs a second time if it reaches more than it has read beforehand.
pub async fn undo(
    steps: &mut Steps<'_, '_>,
    record: &StructureRecord,
    limits: &Limits,
    all: &mut Restored,
) -> Result<()> {
    let mut reach = Reach { objects: &record.neighbours | &all.touched, ..Reach::default() };
    for may_repeat in [true, false] {
        let trial = steps.begin_trial();
        let (restored, ending) = run_once(steps, record, limits, &reach, may_repeat).await?;
        match ending {
            Ending::Done(touched) => {
                steps.keep_trial(trial);
                all.absorb(Restored { touched, ..restored });
                break;
            }
            Ending::Again(Reach { objects, tables }) => {
                steps.end_trial(trial).await?;
                reach.objects.extend(objects);
                reach.tables.extend(tables);
            }
        }
    }
    Ok(())
}

async fn run_once(
    steps: &mut Steps<'_, '_>,
    record: &StructureRecord,
    limits: &Limits,
    reach: &Reach,
    may_repeat: bool,
) -> Result<(Restored, Ending)> {
    let restoration = steps.begin_restoration(record.time_zone.as_deref()).await?;
    later_work::lock(steps, record).await?;
    let (wanted, now) = read_first(steps, record, reach).await?;
    let goals = Goals::new(record, &now).map_err(refusal)?;
    let doomed = later_work::check_data(steps, record, &now, &goals.doomed_data(&now)).await?;
    let tables = reach
        .tables
        .iter()
        .copied()
        .chain(goals.converted_tables(&now))
        .chain(goals.refilled_tables(&now));
    let watch = steps.watch(now.clone(), doomed, tables.collect()).await?;

    let (spare_rows, restored) = (limits.write_rows, Restored::default());
    let mut run = Run { steps, record, goals, wanted, now, rejection: None, spare_rows, restored };
    run.converge(Stage::BeforeData).await?;
    let mut data = Cow::Borrowed(&record.data[..]);
    if !run.goals.can_take_rows(&run.now) && data.iter().any(|it| !it.deletes.is_empty()) {
        data = refill::delete_early(run.steps, &data, &run.now, &mut run.restored).await?.into();
        run.converge(Stage::BeforeData).await?;
    }
    if !run.goals.can_take_rows(&run.now) {
        return Err(run.stuck());
    }
    run.advance_sequences(&[]).await?;
    refill::refill(run.steps, &data, &run.now, &mut run.restored).await?;
    run.converge(Stage::AfterData).await?;
    if !run.goals.unmet(&run.now).is_empty() {
        return Err(run.stuck());
    }
    // An identity's sequence has only just come back.
    let owned = run.sequences_of_restored_rows().await?;
    run.advance_sequences(&owned).await?;
    run.note_tables();
    Ok((run.restored, run.steps.end_restoration(restoration, watch, may_repeat).await?))
}

/// A partition or a sequence that has come since would go with its table unnoticed, so whatever depends on the objects
/// that the change has made is read too. Those have other OIDs than the record's only if they were made again.
async fn read_first(
    steps: &mut Steps<'_, '_>,
    record: &StructureRecord,
    reach: &Reach,
) -> Result<(Wanted, Definitions)> {
    let (mut wanted, mut made) = (record.objects.clone(), Goals::made(record, None));
    wanted.addresses.extend(&reach.objects);
    loop {
        if !made.is_empty() {
            wanted.addresses.extend(
                steps.dependents(&made).await?.into_iter().flatten().map(|(address, _)| address),
            );
        }
        let now = steps.definitions(&wanted).await?;
        let (found, asked) = (Goals::made(record, Some(&now)), HashSet::<_>::from_iter(made));
        if found.iter().all(|it| asked.contains(it)) {
            wanted
                .addresses
                .extend(now.iter().filter(|it| it.kind.is_top()).map(|it| it.address().0));
            return Ok((wanted, now));
        }
        made = found;
    }
}

impl Run<'_, '_, '_> {
    async fn read(&mut self) -> Result<()> {
        self.now = self.steps.definitions(&self.wanted).await?;
        self.goals.bind(&self.now).map_err(|it| refusal(vec![it]))
    }

    /// Goes on until nothing is left of this stage, or nothing more can be done.
    async fn converge(&mut self, stage: Stage) -> Result<()> {
        self.goals.bind(&self.now).map_err(|it| refusal(vec![it]))?;
        let mut last = Vec::new();
        for _ in 0..MOST_ROUNDS {
            let tasks = self.goals.plan(&self.now, stage);
            let script = Vec::from_iter(tasks.iter().map(|it| it.script.clone()));
            // The same plan again means that whatever has passed has changed nothing.
            if !tasks.is_empty()
                && std::mem::replace(&mut last, script) != last
                && self.run(tasks).await?
            {
                continue;
            }
            last.clear();
            if !self.remedy().await? {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether any of the `tasks` has passed.
    async fn run(&mut self, tasks: Vec<Task>) -> Result<bool> {
        let (mut outcomes, mut changed) = self
            .steps
            .run_tasks(&Vec::from_iter(tasks.iter().map(|it| &it.statements[..])))
            .await?;
        for (task, outcome) in tasks.iter().zip(&mut outcomes) {
            for fallback in &task.fallbacks {
                if outcome.is_err() {
                    let (mut second, more) = self.steps.run_tasks(&[fallback]).await?;
                    *outcome = second.remove(0);
                    changed.extend(more);
                }
            }
        }
        for table in changed.into_iter().filter(|it| it.kind == "table") {
            let excess = || {
                refusal(vec![format!(
                    "its statements would change more rows than write_rows allows, in {}",
                    table.name
                )])
            };
            self.spare_rows = self
                .spare_rows
                .checked_sub(table.counts[1] + table.counts[2])
                .ok_or_else(excess)?;
            self.restored.add_rows(table.oid, table.name, table.counts);
        }
        let passed = self.restored.script.len();
        self.rejection = None;
        for (task, outcome) in tasks.into_iter().zip(outcomes) {
            match outcome {
                Ok(_) => self.restored.script.extend(task.script),
                Err(rejection) => _ = self.rejection.get_or_insert((task.subject, rejection)),
            }
        }
        let has_passed = self.restored.script.len() > passed;
        if has_passed {
            self.read().await?;
        }
        Ok(has_passed)
    }

    /// Returns whether there is something new to try.
    async fn remedy(&mut self) -> Result<bool> {
        if self.goals.drop_parts_first() {
            return Ok(true);
        }
        let roots = Vec::from_iter(self.goals.to_rebuild(&self.now).into_iter().cloned());
        if !roots.is_empty() {
            let dependents =
                self.steps.dependents(&Vec::from_iter(roots.iter().map(Object::address))).await?;
            let (addresses, keys): (Vec<_>, HashSet<_>) = dependents.into_iter().flatten().unzip();
            self.wanted.addresses.extend(addresses);
            self.now = self.steps.definitions(&self.wanted).await?;
            let tops = self.now.iter().filter(|it| it.kind.is_top());
            tops.for_each(|it| {
                _ = (self.wanted.add(it), self.wanted.addresses.insert(it.address().0))
            });
            self.goals.rebuild(&self.now, &roots, &keys);
            return Ok(true);
        }
        let (tasks, rejection) = (self.goals.make_way(&self.now), self.rejection.clone());
        let has_made_way = !tasks.is_empty() && self.run(tasks).await?;
        self.rejection = rejection;
        Ok(has_made_way)
    }

    fn stuck(&self) -> ToolError {
        match &self.rejection {
            Some((subject, rejection)) => refusal(vec![format!(
                "Postgres refuses to put back or drop {subject} ({})",
                rejection.words(None)
            )]),
            None => refusal(self.goals.unmet(&self.now)),
        }
    }

    /// A `setval` leaves no trace in the catalogs, so these may be behind the keys that have come back.
    async fn sequences_of_restored_rows(&mut self) -> Result<Vec<(String, Option<i64>)>> {
        let tables =
            self.record.data.iter().filter(|it| !it.inserts.is_empty()).map(|it| &it.table);
        if tables.clone().next().is_none() {
            return Ok(Vec::new());
        }
        let question = Sql::with(OWNED_SEQUENCES, [Param::array(tables)]);
        let owned = Vec::from_iter(
            self.steps
                .ask::<(u32, u32, String)>(&[question])
                .await?
                .into_iter()
                .flatten()
                .flatten(),
        );
        if owned.iter().filter(|it| self.wanted.addresses.insert((it.0, it.1))).count() > 0 {
            self.read().await?;
        }
        Ok(owned.into_iter().map(|(.., name)| (name, None)).collect())
    }

    /// Moves the recorded sequences and the `others` ahead of their last values and of their columns' keys.
    async fn advance_sequences(&mut self, others: &[(String, Option<i64>)]) -> Result<()> {
        let mut tasks = Vec::new();
        let named = self.now.by_name();
        let positions = BTreeMap::from_iter(
            others.iter().chain(&self.record.positions).map(|it| (&it.0, &it.1)),
        );
        for (name, last) in positions {
            let sequence = named.get(&(Kind::Sequence, name.as_str())).copied();
            let Some(sequence @ Object { facts: Some(Facts::Sequence(now)), .. }) = sequence else {
                continue;
            };
            // Rows may have got further keys from another source while the sequence was gone.
            let keys = Vec::from_iter(statements::outermost_keys(sequence, &self.now));
            let keys =
                self.steps.ask::<(Option<i64>,)>(&keys).await?.into_iter().flatten().flatten();
            let further = |last, key| if sequence.is_behind(last, key) { key } else { last };
            let Some(last) = keys.filter_map(|(key,)| key).chain(*last).reduce(further) else {
                continue;
            };
            let now = now.as_ref().and_then(|it| it.parse::<i64>().ok());
            if now.is_none_or(|now| sequence.is_behind(now, last)) {
                tasks.push(statements::advancing(name, last));
            }
        }
        if !tasks.is_empty() {
            self.run(tasks).await?;
            return self.rejection.as_ref().map_or(Ok(()), |_| Err(self.stuck()));
        }
        Ok(())
    }

    fn note_tables(&mut self) {
        let tables = self.now.iter().filter(|it| it.table().is_some());
        let is_recorded = |name: &TableName| {
            self.record.objects.names.contains(&(name.table.clone(), Some(name.schema.clone())))
        };
        self.restored.tables.extend(
            tables
                .map(|it| (it.plain_name(), it.address().0.1))
                .filter(|(name, _)| is_recorded(name)),
        );
        let dropped = Vec::from_iter(
            self.record.changes.iter().filter(|it| it.after.is_none()).map(ObjectChange::object),
        );
        let whole =
            HashSet::<_>::from_iter(dropped.iter().filter(|it| it.kind.is_top()).map(|it| &it.key));
        let columns = dropped.iter().filter(|it| {
            it.column().is_some() && it.parent.as_ref().is_none_or(|it| !whole.contains(it))
        });
        let names = HashSet::<_>::from_iter(columns.map(|it| &it.name));
        for column in
            self.now.iter().filter(|it| it.kind == Kind::Column && names.contains(&it.name))
        {
            self.restored.differences.add(
                self.now.top(column).plain_name(),
                Some(unquoted(&column.own)),
                "it comes last in its table",
                0,
            );
        }
    }
}
