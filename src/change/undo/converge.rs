//! Writes what differs from the ledger's goals, looks again, and goes on until nothing is left.

use std::collections::{HashMap, HashSet};

use adaptive_pg_wire::SqlState;

use super::rules::effects::{self, Accepts};
use super::rules::goals::cause_of;
use super::rules::ledger::{Goal, Ledger, Loss, RowId, TableRows, rows_at_once};
use super::rules::obstacle::{Cause, Obstacles};
use super::rules::plan::{self, Action, Phase, Step};
use super::rules::redo;
use super::rules::review::{abandoned_rows, review};
use super::rules::roles::Role;
use super::statements::{self, Parking};
use crate::base::error::ToolError;
use crate::db::{Rejection, Row, Sql, Steps, Trials};

/// A table that needs more steps than this has triggers that undo the undo.
const MOST_STEPS_IN_A_TABLE: usize = 40;
/// Parking shows triggers odd values, but takes two statements where this many rows take hundreds.
const MOST_ROWS_BEFORE_PARKING: usize = 100;

/// Why an undo has not reached its end.
pub enum Halt {
    Obstacles(Obstacles),
    /// The transaction cannot go on, as after a timeout.
    Failed(ToolError),
}

impl From<Obstacles> for Halt {
    fn from(obstacles: Obstacles) -> Self {
        Self::Obstacles(obstacles)
    }
}

impl From<ToolError> for Halt {
    fn from(error: ToolError) -> Self {
        Self::Failed(error)
    }
}

struct Run<'r, 's, 'a> {
    steps: &'r mut Steps<'s, 'a>,
    ledger: &'r mut Ledger,
    accepts: Accepts<'r>,
    /// How many steps each table has had.
    taken: HashMap<usize, usize>,
    parked: HashSet<usize>,
    has_rejected_a_part: bool,
    has_rejected_quiet_steps: bool,
}

/// Afterwards every row meets its goal, but for the columns that are stuck.
pub async fn converge(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    accepts: Accepts<'_>,
) -> Result<(), Halt> {
    let mut run = Run::new(steps, ledger, accepts);
    run.until(Phase::Repairs, Phase::End).await?;
    let mut judged = HashSet::new();
    if run.ledger.may_try_redo {
        judged = redo::derived_values(run.ledger);
        if !judged.is_empty() || redo::is_needed(run.ledger) {
            run.try_redo().await?;
        }
    }
    run.until(Phase::End, Phase::End).await?;
    // A repair fires triggers too.
    if run.ledger.may_try_redo && !redo::derived_values(run.ledger).is_subset(&judged) {
        run.try_redo().await?;
        run.until(Phase::End, Phase::End).await?;
    }
    abandoned_rows(run.ledger).into_result()?;
    match run.steps.deferred_rejection().cloned().zip(run.ledger.tables.first()) {
        Some((rejection, first)) => {
            Err(rejected(run.ledger.tables.iter(), first, rejection).into())
        }
        None => Ok(()),
    }
}

/// Names the table that Postgres has named, if it is among the `tables`.
fn rejected<'t>(
    mut tables: impl Iterator<Item = &'t TableRows>,
    tried: &'t TableRows,
    rejection: Rejection,
) -> Obstacles {
    let named = tables.find(|rows| rejection.table.as_ref() == Some(&rows.table.name));
    Obstacles::one(named.unwrap_or(tried), Cause::Rejected(rejection))
}

impl<'r, 's, 'a> Run<'r, 's, 'a> {
    fn new(steps: &'r mut Steps<'s, 'a>, ledger: &'r mut Ledger, accepts: Accepts<'r>) -> Self {
        let (taken, parked) = Default::default();
        Self {
            steps,
            ledger,
            accepts,
            taken,
            parked,
            has_rejected_a_part: false,
            has_rejected_quiet_steps: false,
        }
    }

    /// Takes steps as long as there is one before the `phase`. Steps before the phase `helpers` may be taken to
    /// make way for those.
    async fn until(&mut self, phase: Phase, helpers: Phase) -> Result<(), Halt> {
        loop {
            review(self.ledger)?;
            let mut planned = plan::steps(self.ledger);
            planned.retain(|step| step.phase < helpers);
            if planned.first().is_none_or(|step| step.phase >= phase) {
                return Ok(());
            }
            Box::pin(self.advance(&planned)).await?;
        }
    }

    /// Makes the write again on trial, and learns from that which of the triggers' changes may stand.
    async fn try_redo(&mut self) -> Result<(), Halt> {
        let mut redone = redo::ledger_of(self.ledger);
        let trial = self.steps.begin_trial();
        // No later step may help, so what comes back is the triggers' work. An obstacle ends the trial early.
        let mut run = Run::new(self.steps, &mut redone, self.accepts);
        let outcome = run.until(Phase::Cascades, Phase::Cascades).await;
        if let Err(Halt::Failed(error)) = outcome {
            return Err(error.into());
        }
        self.steps.end_trial(trial).await?;
        redo::follow_triggers(self.ledger, &redone, self.steps.state());
        redo::edited_rows(self.ledger, &redone).into_result()?;
        if outcome.is_err() {
            redo::doubtful_totals(self.ledger).into_result()?;
        }
        Ok(redo::protect_edited_values(self.ledger, &redone, outcome.is_ok()).into_result()?)
    }

    /// Takes the first step that Postgres accepts. The steps of the write's own statements come first, in
    /// whatever way they can be made to pass, since their triggers may make the others needless.
    async fn advance(&mut self, planned: &[Step]) -> Result<(), Halt> {
        if self.take_in_parts(&planned[0]).await? || self.take_quiet_steps(planned).await? {
            return Ok(());
        }
        let (early, late) =
            planned.split_at(planned.partition_point(|step| step.phase < Phase::Triggers));
        let mut refused = Vec::new();
        for group in [early, late] {
            let start = refused.len();
            for step in group {
                self.check(step)?;
                let Err(rejection) =
                    self.take(&[step], statements::of_step(self.ledger, step)?).await?
                else {
                    return Ok(());
                };
                if refused.is_empty() && self.yields_to(step, &rejection) {
                    return Ok(());
                }
                refused.push((step, rejection));
            }
            if self.take_together(&refused[start..]).await? {
                return Ok(());
            }
            for (step, rejection) in &refused[start..] {
                if self.take_row_by_row(step, rejection).await? {
                    return Ok(());
                }
            }
        }
        for (step, rejection) in refused.iter().filter(|(_, rejection)| rejection.is_clash()) {
            if self.condemn_blocking_logs(step, rejection).await?
                || self.park(planned, step.table).await?
            {
                return Ok(());
            }
        }
        // The other steps may have failed only because the first has.
        let (step, rejection) = refused.swap_remove(0);
        let rows = &self.ledger.tables[step.table];
        match step.action == Action::Delete && rejection.is_by_foreign_key() {
            true => Err(self.referred(step, rejection).into()),
            false => Err(rejected(self.ledger.tables.iter(), rows, rejection).into()),
        }
    }

    /// Takes a large step a part at a time, unless its rows need each other, as those of a tree do.
    async fn take_in_parts(&mut self, step: &Step) -> Result<bool, Halt> {
        let most = rows_at_once(self.ledger.tables[step.table].rows.len());
        if step.entries().nth(most).is_none() || self.has_rejected_a_part {
            return Ok(false);
        }
        let all = Vec::from_iter(step.entries_with_columns());
        for (number, part) in all.chunks(most).enumerate() {
            // The parts before it may have inserted or deleted some of its rows, by a trigger or a cascade.
            let rows = &self.ledger.tables[step.table].rows;
            let is_left =
                |&&(_, at): &&(_, usize)| rows[at].now.is_none() == (step.action == Action::Insert);
            let part = step.only(part.iter().filter(is_left).copied());
            self.check(&part)?;
            if self.take(&[&part], statements::of_step(self.ledger, &part)?).await?.is_err() {
                self.has_rejected_a_part = true;
                return Ok(number > 0);
            }
        }
        Ok(true)
    }

    /// Where no trigger could do another step's work, steps of one kind need not wait for each other. That
    /// saves many round trips for a cascade, or for a table with many partitions.
    async fn take_quiet_steps(&mut self, planned: &[Step]) -> Result<bool, Halt> {
        let is_quiet = |step: &&Step| {
            (step.phase, step.action) == (planned[0].phase, planned[0].action)
                && step.action != Action::Move
                && !self.ledger.tables[step.table].table.triggers.any
        };
        let parts = Vec::from_iter(planned.iter().take_while(is_quiet));
        if parts.len() < 2 || self.has_rejected_quiet_steps {
            return Ok(false);
        }
        let mut all = Vec::new();
        for step in &parts {
            self.check(step)?;
            all.extend(statements::of_step(self.ledger, step)?);
        }
        self.has_rejected_quiet_steps = self.take(&parts, all).await?.is_err();
        Ok(!self.has_rejected_quiet_steps)
    }

    fn referred(&self, step: &Step, rejection: Rejection) -> Obstacles {
        let (rows, mut obstacles) = (&self.ledger.tables[step.table], Obstacles::default());
        let cause = Cause::StillReferred(rejection.table);
        step.entries()
            .for_each(|at| obstacles.add(rows, cause.clone(), rows.rows[at].current(), &[]));
        obstacles
    }

    /// Refuses a step that would lose later work or a value, or that has been tried too often.
    fn check(&self, step: &Step) -> Result<(), Obstacles> {
        let (rows, mut obstacles) = (&self.ledger.tables[step.table], Obstacles::default());
        let parts = rows.rows.len().div_ceil(rows_at_once(rows.rows.len()));
        if self.taken.get(&step.table)
            > Some(&((MOST_STEPS_IN_A_TABLE + rows.columns.len()) * parts))
        {
            return Err(Obstacles::one(rows, Cause::NeverSettles));
        }
        let is_derived =
            |&at: &usize| rows.roles[at] == Role::Derived && !rows.table.columns[at].is_generated;
        for (columns, row) in
            step.entries_with_columns().map(|(columns, at)| (columns, &rows.rows[at]))
        {
            // A delete can miss a row once, where another row's trigger has just changed it.
            let misses = row.attempts.as_ref().map_or(0, |it| it.misses);
            let lacks = |values: &Row, at: usize| !values.cell(at).is_whole();
            match (&row.goal, step.action) {
                (Goal::Remove(values, conflict), _) if !conflict.is_empty() => {
                    obstacles.add(rows, cause_of(conflict, values), Some(values), conflict);
                }
                (Goal::Remove(values, _), Action::Delete) if misses > 1 => {
                    obstacles.add(rows, Cause::KeptByTrigger, Some(values), &[]);
                }
                (Goal::Insert(values, _), Action::Insert) if misses > 0 => {
                    obstacles.add(rows, Cause::NotInserted, Some(values), &[]);
                }
                (Goal::Insert(values, _), Action::Insert)
                    if !rows.table.can_insert_whole(values) =>
                {
                    obstacles.add(rows, Cause::ValueUnknown, Some(values), &[]);
                }
                (Goal::Insert(values, _), Action::Insert) if columns.iter().any(is_derived) => {
                    obstacles.add(rows, Cause::Miscounted, Some(values), columns);
                }
                (goal, Action::Update)
                    if goal.values().is_some_and(|it| columns.iter().any(|&at| lacks(it, at))) =>
                {
                    obstacles.add(rows, Cause::ValueUnknown, goal.values(), &[]);
                }
                _ => {}
            }
        }
        obstacles.into_result()
    }

    /// Runs the `statements` of the `parts`, and takes in what they have changed.
    async fn take(
        &mut self,
        parts: &[&Step],
        statements: Vec<Sql>,
    ) -> Result<Result<(), Rejection>, Halt> {
        let applied = match self.steps.attempt(statements, &*self.ledger).await? {
            Ok(applied) => applied,
            Err(rejection) => return Ok(Err(rejection)),
        };
        parts.iter().for_each(|step| *self.taken.entry(step.table).or_default() += 1);
        effects::take_in(self.ledger, parts, applied, self.steps.state(), self.accepts)?;
        Ok(Ok(()))
    }

    /// A trigger that raises an error to protect a column is like one that keeps its value, and so is a missing
    /// privilege. Returns whether the step was one that could yield to that.
    fn yields_to(&mut self, step: &Step, rejection: &Rejection) -> bool {
        let yields = step.action == Action::Update
            && step.phase >= Phase::Triggers
            && !rejection.code.is_violation();
        for (columns, entries) in step.rows.iter().filter(|_| yields) {
            for (&row, &column) in
                entries.iter().flat_map(|row| columns.iter().map(move |it| (row, it)))
            {
                let id = RowId { table: step.table, row };
                effects::note_written(self.ledger, id, column);
                effects::note_resistance(self.ledger, id, column, columns.len() == 1, self.accepts);
            }
        }
        yields
    }

    /// For rows of several tables whose foreign keys refer to each other.
    async fn take_together(&mut self, refused: &[(&Step, Rejection)]) -> Result<bool, Halt> {
        let is_blocked = |(_, rejection): &&(_, Rejection)| rejection.is_by_foreign_key();
        let parts = Vec::from_iter(refused.iter().filter(is_blocked).map(|(step, _)| *step));
        let parts = Vec::from_iter(parts.into_iter().filter(|step| step.action != Action::Move));
        Ok(parts.len() > 1
            && self.take(&parts, vec![statements::together(self.ledger, &parts)?]).await?.is_ok())
    }

    /// Takes as many rows as pass one at a time, backwards or forwards. After `SET position = position + 1`
    /// under a unique index, each row frees the value that the next one needs.
    async fn take_row_by_row(&mut self, step: &Step, rejection: &Rejection) -> Result<bool, Halt> {
        let mut rows = Vec::from_iter(step.entries_with_columns());
        if rows.len() < 2 || rejection.code == SqlState::INSUFFICIENT_PRIVILEGE {
            return Ok(false);
        }
        let may_park = rejection.is_clash() && step.action == Action::Update;
        if may_park
            && rows.len() > MOST_ROWS_BEFORE_PARKING
            && self.park(std::slice::from_ref(step), step.table).await?
        {
            return Ok(true);
        }
        rows.sort_by_key(|&(_, at)| (self.ledger.tables[step.table].rows[at].origin.1, at));
        let statements = |rows: &[(&Vec<usize>, usize)], ledger: &Ledger| {
            let each = rows.iter().map(|row| statements::of_step(ledger, &step.only([*row])));
            Ok::<_, ToolError>(each.collect::<Result<Vec<_>, _>>()?.concat())
        };
        let mut best = Vec::new();
        for _direction in 0..2 {
            rows.reverse();
            let passed =
                self.steps.try_each(statements(&rows, self.ledger)?, Trials::InTurn).await?;
            let passed = Vec::from_iter(
                rows.iter().zip(passed).filter(|(_, passed)| *passed).map(|(row, _)| *row),
            );
            if passed.len() > best.len() {
                best = passed;
            }
            if best.len() == rows.len() {
                break;
            }
        }
        // Where rows block each other in no simple order, this would take a round for every few of them.
        let is_slow = may_park && best.len() * 4 < rows.len();
        if is_slow && self.park(std::slice::from_ref(step), step.table).await? {
            return Ok(true);
        }
        let taken = step.only(best.iter().copied());
        Ok(!best.is_empty() && self.take(&[&taken], statements(&best, self.ledger)?).await?.is_ok())
    }

    /// Rows that have swapped their values under a unique index each block the other. So they first get
    /// values that nobody has, in the first way that the table's constraints allow.
    async fn park(&mut self, planned: &[Step], table: usize) -> Result<bool, Halt> {
        if !self.parked.insert(table) {
            return Ok(false);
        }
        let updates =
            planned.iter().filter(|step| step.table == table && step.action == Action::Update);
        let updates = Vec::from_iter(updates.flat_map(|step| &step.rows));
        let about = self.ledger.tables[table].table.clone();
        for column in (0..about.columns.len()).filter(|&at| about.columns[at].is_unique) {
            let entries = updates.iter().filter(|(columns, _)| columns.contains(&column));
            let entries = Vec::from_iter(entries.flat_map(|(_, entries)| entries.iter().copied()));
            for way in [Parking::AboveAll, Parking::BelowAll, Parking::Null, Parking::Random] {
                if !entries.is_empty()
                    && let Some(sql) =
                        statements::parked(&self.ledger.tables[table], &entries, column, way)?
                    && self.take(&[], vec![sql]).await?.is_ok()
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// A row that a trigger has inserted goes if it holds a value that a restored row needs. To find those in the
    /// table that Postgres has named, all are deleted on trial, and inserted again after the step. Returns
    /// whether any was in the way.
    async fn condemn_blocking_logs(
        &mut self,
        step: &Step,
        rejection: &Rejection,
    ) -> Result<bool, Halt> {
        let named = self
            .ledger
            .tables
            .iter()
            .position(|rows| rejection.table.as_ref() == Some(&rows.table.name));
        let (table, mut trial, mut logs) =
            (named.unwrap_or(step.table), self.ledger.clone(), Vec::new());
        for (at, row) in trial.tables[table].rows.iter_mut().enumerate() {
            if let (Goal::Log(..), Some(now)) = (&row.goal, row.current()) {
                logs.push((now.unknown_columns(), at));
                row.goal = Goal::Insert(now.clone(), Loss::ByUndo);
            }
        }
        if logs.is_empty() {
            return Ok(false);
        }
        let [deletion, insertion] =
            [Action::Delete, Action::Insert].map(|action| Step { action, table, ..step.only([]) });
        let each = || logs.iter().map(|(columns, at)| (columns, *at));
        let mut all = statements::of_step(&trial, &deletion.only(each()))?;
        all.extend(statements::of_step(self.ledger, step)?);
        let first = all.len();
        for log in each() {
            all.extend(statements::of_step(&trial, &insertion.only([log]))?);
        }
        let passed = self.steps.try_each(all, Trials::InTurn).await?;
        let (made_way, is_back) = passed.split_at(first);
        let blocking = each().zip(is_back).filter(|(_, is_back)| !**is_back);
        let blocking = Vec::from_iter(blocking.filter(|_| !made_way.contains(&false)));
        blocking.iter().for_each(|&((_, at), _)| self.ledger.tables[table].rows[at].condemn());
        Ok(!blocking.is_empty())
    }
}
