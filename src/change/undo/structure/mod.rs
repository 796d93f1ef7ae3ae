//! Takes a change of structure back, with the data that it has changed or destroyed. docs/migrations.md has the model.
//!
//! It reads the definitions, runs the `statements` that the `goals` ask for, and reads again, until they are the
//! recorded ones. The rows come back in between, when their tables are there and their constraints are not.

mod goals;
mod statements;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use self::goals::{Goals, Obstacle, Stage};
use self::statements::{Refill, Task};
use super::rules::differences::Differences;
use crate::base::error::{Result, ToolError};
use crate::base::names::TableName;
use crate::change::journal::records::refused;
use crate::db::{
    CapturedTable, Definitions, Facts, Kind, NO_DATA, Object, ObjectChange, Param, Rejection, Sql,
    Steps, StructureRecord, Table, Unseen, Wanted, schema_diff, unquoted,
};

/// Each round takes at least one level of dependencies.
const MOST_ROUNDS: usize = 60;
const MOST_NAMED: usize = 10;
const LATER_CHILDREN: &str = include_str!("later_children.sql");
const TRIGGERS: &str = include_str!("triggers.sql");

/// What the undo of one record has done.
#[derive(Default)]
pub struct Restored {
    /// The tables whose rows it has changed, with their counts.
    pub rows: Vec<CapturedTable>,
    /// The tables that it has put back or changed, with their OIDs now.
    pub tables: BTreeMap<TableName, u32>,
    pub script: Vec<String>,
}

struct Run<'r, 's, 'a> {
    steps: &'r mut Steps<'s, 'a>,
    record: &'r StructureRecord,
    goals: Goals<'r>,
    wanted: Wanted,
    now: Definitions,
    /// Why the first task of the last round has failed.
    rejection: Option<(String, Rejection)>,
    restored: Restored,
}

pub async fn undo(
    steps: &mut Steps<'_, '_>,
    record: &StructureRecord,
    differences: &mut Differences,
) -> Result<Restored> {
    let restoration = steps.begin_restoration().await?;
    lock(steps, record).await?;
    let mut wanted = record.objects.clone();
    let first = steps.definitions(&wanted).await?;
    // A partition or a sequence that has come since would go with its table unnoticed, unless it is read too.
    let dependents = steps.dependents(&Goals::made(record, &first)).await?;
    wanted.addresses.extend(dependents.into_iter().flatten().map(|(address, _)| address));
    let now = steps.definitions(&wanted).await?;
    let goals = Goals::new(record, &now).map_err(refusal)?;
    check_children(steps, record).await?;
    check_data(steps, record, &now).await?;
    wanted.addresses.extend(now.iter().filter(|it| it.kind.is_top()).map(|it| it.address().0));

    let mut run =
        Run { steps, record, goals, wanted, now, rejection: None, restored: Restored::default() };
    run.converge(Stage::BeforeData).await?;
    if !run.goals.can_take_rows(&run.now) {
        return Err(run.stuck());
    }
    run.advance_sequences().await?;
    run.refill(differences).await?;
    run.converge(Stage::AfterData).await?;
    if !run.goals.unmet(&run.now).is_empty() {
        return Err(run.stuck());
    }
    // An identity's sequence has only just come back.
    run.advance_sequences().await?;
    run.note_tables(differences);
    let reversed = Vec::from_iter(
        record
            .changes
            .iter()
            .cloned()
            .map(|it| ObjectChange { before: it.after, after: it.before }),
    );
    run.steps.end_restoration(restoration, schema_diff(&reversed)).await?;
    Ok(run.restored)
}

fn refusal(mut obstacles: Vec<Obstacle>) -> ToolError {
    let more = obstacles
        .len()
        .checked_sub(MOST_NAMED)
        .filter(|it| *it > 0)
        .map(|it| format!("there are {it} more obstacles"));
    obstacles.truncate(MOST_NAMED);
    obstacles.extend(more);
    refused(&format!("cannot undo: {}.", obstacles.join("; ")))
}

/// No row may arrive between the check of a table's data and its drop. A table that is gone shows in the definitions.
async fn lock(steps: &mut Steps<'_, '_>, record: &StructureRecord) -> Result<()> {
    let mut tables = BTreeMap::<_, bool>::new();
    record.checks.iter().for_each(|it| *tables.entry(&it.table).or_default() |= it.rows.is_none());
    let mode = |is_altered| if is_altered { "ACCESS EXCLUSIVE" } else { "SHARE ROW EXCLUSIVE" };
    let lock = |(table, is_altered)| {
        [Sql::by_postgres(format!("LOCK ONLY {table} IN {} MODE", mode(is_altered)), Vec::new())]
    };
    let locks = Vec::from_iter(tables.into_iter().map(lock));
    steps.run_tasks(&Vec::from_iter(locks.iter().map(|it| &it[..]))).await.map(drop)
}

/// A column that is dropped goes from later partitions and children too, whose data no check covers.
async fn check_children(steps: &mut Steps<'_, '_>, record: &StructureRecord) -> Result<()> {
    let made = record.changes.iter().filter(|it| it.before.is_none()).map(ObjectChange::object);
    let keys = HashSet::<_>::from_iter(made.clone().map(|it| &it.key));
    let tables = made.clone().filter_map(|it| Some(&it.column()?.table));
    let added = made.filter(|it| it.parent.as_ref().is_some_and(|table| !keys.contains(table)));
    let parents = added.filter_map(|it| Some(&it.column()?.table));
    let question = Sql::with(LATER_CHILDREN, [Param::array(parents), Param::array(tables)]);
    let children = steps.ask::<(String,)>(&[question]).await?.pop().flatten();
    let children = children.ok_or_else(|| refused("cannot undo without reading pg_inherits."))?;
    let obstacle =
        |(name,)| format!("table {name} has been attached or made since, and would lose a column");
    if children.is_empty() {
        Ok(())
    } else {
        Err(refusal(children.into_iter().map(obstacle).collect()))
    }
}

async fn check_data(
    steps: &mut Steps<'_, '_>,
    record: &StructureRecord,
    now: &Definitions,
) -> Result<()> {
    // The owner has to see all rows, also where it has bound itself to the policies.
    let forced = now.iter().filter(|it| it.key.ends_with("/forced row security"));
    let lifting = Task::new(String::new(), forced.flat_map(|it| it.remove.clone()).collect());
    let trial = steps.begin_trial();
    steps.run_tasks(&Vec::from_iter(lifting.statements.chunks(1))).await?;
    let questions = Vec::from_iter(record.checks.iter().map(|it| it.question()));
    let answers = steps.ask::<(String,)>(&questions).await?;
    steps.end_trial(trial).await?;
    let mut obstacles = Vec::new();
    for (check, answer) in record.checks.iter().zip(answers) {
        obstacles.extend(match answer.and_then(|mut rows| rows.pop()) {
            Some((digest,)) if digest == check.digest || check.is_dropped && digest == NO_DATA => None,
            Some(_) => Some(format!("the {} would lose what has been written since", check.what)),
            None => Some(format!("the {} cannot be checked for later work: the login cannot read all of it, or its columns have changed", check.what)),
        });
    }
    if obstacles.is_empty() { Ok(()) } else { Err(refusal(obstacles)) }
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
        let (mut outcomes, _) = self
            .steps
            .run_tasks(&Vec::from_iter(tasks.iter().map(|it| &it.statements[..])))
            .await?;
        for (task, outcome) in tasks.iter().zip(&mut outcomes) {
            for fallback in task.fallbacks.chunks(1) {
                if outcome.is_err() {
                    *outcome = self.steps.run_tasks(&[fallback]).await?.0.remove(0);
                }
            }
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

    async fn advance_sequences(&mut self) -> Result<()> {
        let mut tasks = Vec::new();
        for (name, last) in &self.record.positions {
            let sequence = self.now.iter().find(|it| it.kind == Kind::Sequence && it.name == *name);
            let Some(sequence @ Object { facts: Some(Facts::Sequence(now)), .. }) = sequence else {
                continue;
            };
            // Rows may have got further keys from another source while the sequence was gone.
            let keys = Vec::from_iter(statements::outermost_keys(sequence, &self.now));
            let keys =
                self.steps.ask::<(Option<i64>,)>(&keys).await?.into_iter().flatten().flatten();
            let further = |last, key| if sequence.is_behind(last, key) { key } else { last };
            let last = keys.filter_map(|(key,)| key).fold(*last, further);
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

    /// Puts the rows back, with the application's triggers switched off meanwhile.
    async fn refill(&mut self, differences: &mut Differences) -> Result<()> {
        let data = &self.record.data;
        if data.is_empty() {
            return Ok(());
        }
        let tables = data.iter().map(|it| {
            Refill::new(it, &self.now)
                .ok_or_else(|| refusal(vec![format!("table {} has changed since", it.table)]))
        });
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let question = Sql::with(TRIGGERS, [Param::array(data.iter().map(|it| &it.table))]);
        let triggers = self.steps.ask::<(String, String)>(&[question]).await?.pop().flatten();
        let (off, on): (Vec<_>, Vec<_>) = triggers
            .ok_or_else(|| refused("cannot undo without reading pg_trigger."))?
            .into_iter()
            .unzip();
        let [off, on] = [off, on].map(|it| Task::new(String::new(), it));
        let (defaults, refilled): (Vec<_>, Vec<_>) =
            tables.iter().zip(data).filter_map(|(it, data)| Some((it.defaults()?, data))).unzip();
        let main = [statements::refilling(&tables), Sql::new("SET CONSTRAINTS ALL IMMEDIATE")];
        self.steps.pin_printing();
        let (mut outcomes, changed) = self
            .steps
            .run_tasks(&[&[&off.statements[..], &defaults, &main, &on.statements].concat()])
            .await?;
        let counts = outcomes.remove(0).map_err(|it| {
            refusal(vec![format!("Postgres refuses to put the rows back ({})", it.words(None))])
        })?;
        let counts = Vec::from_iter(counts.iter().filter_map(|it| it.parse::<u64>().ok()));
        if changed.iter().map(|it| it.total()).sum::<u64>() != counts.iter().sum::<u64>() {
            return Err(refusal(vec![
                "a foreign key would change or delete rows that have come since".into(),
            ]));
        }
        let name = |table: &str| {
            self.now
                .iter()
                .find(|it| it.kind == Kind::Table && it.name == table)
                .map(|it| (it.address().0.1, it.plain_name()))
        };
        for (data, rows) in refilled.into_iter().zip(counts).filter(|(_, rows)| *rows > 0) {
            for (column, (_, table)) in
                data.refilled.iter().filter_map(|it| Some((it, name(&data.table)?)))
            {
                differences.add(
                    table,
                    Some(unquoted(column)),
                    "rows that came since have its default or null",
                    rows,
                );
            }
        }
        self.restored.script.extend(off.script);
        for (data, (oid, name)) in data.iter().filter_map(|it| Some((it, name(&it.table)?))) {
            let counts =
                [data.inserts.len(), data.updates.len(), data.deletes.len()].map(|it| it as u64);
            self.restored.script.push(format!(
                "/* {} rows of {} are put back from the record */",
                data.rows(),
                data.table
            ));
            let (table, changes) = (
                Arc::new(Table::named(oid, name.clone(), name.clone())),
                Err(Unseen { why: "they come back with its structure", counts }),
            );
            self.restored.rows.push(CapturedTable { shown_as: name, table, changes, hazard: None });
        }
        self.restored.script.extend(on.script);
        Ok(())
    }

    fn note_tables(&mut self, differences: &mut Differences) {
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
            differences.add(
                self.now.top(column).plain_name(),
                Some(unquoted(&column.own)),
                "it comes last in its table",
                0,
            );
        }
    }
}
