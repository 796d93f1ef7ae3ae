//! Tries stamps out in the rows themselves.
//!
//! A column passes for a stamp after a look at a few rows, and sometimes by its name. But a trigger may set
//! `edited_at` only when the text changes, or `settled` only in a paid order. So no value is given up as a stamp
//! until its own row has refused to take it. The same goes for a price that has passed for derived.

use std::collections::HashMap;

use super::converge::{Halt, converge};
use super::rules::effects::{self, Accepts, stuck_columns};
use super::rules::goals::Recorded;
use super::rules::ledger::{Ledger, TableRows};
use super::rules::names;
use super::rules::obstacle::{Cause, Obstacles};
use super::rules::plan::{self, Step};
use super::rules::roles::{self, Override, Role};
use super::statements;
use crate::db::{Applied, Row, Steps, Table};

/// A column such as `updated_at` that none of so many rows lets be written is not tried in the others.
const SAMPLE: usize = 100;

/// Settles which of the columns that have changed since the write are no conflict.
pub async fn find(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    recorded: &Recorded,
) -> Result<(), Halt> {
    // An inserted row goes with all that has been written into it since, so there a guess is not enough.
    let table = ledger.tables[recorded.table].table.clone();
    for column in 0..table.columns.len() {
        let rows = &ledger.tables[recorded.table];
        if rows.roles[column] == Role::Touch
            && !recorded.inserted_and_changed(rows, column).is_empty()
        {
            ledger.set_role(recorded.table, column, Role::Plain);
        }
    }
    discover(steps, ledger, recorded).await?;
    for (column, about) in table.columns.iter().enumerate() {
        let rows = &ledger.tables[recorded.table];
        if rows.roles[column] != Role::Stamp || names::is_named_for_updates(about) {
            continue;
        }
        let changed = recorded.inserted_and_changed(rows, column);
        if changed.is_empty() {
            continue;
        }
        let stored = probe_all(steps, ledger, recorded.table, column, &changed).await?;
        let is_stamped = |((_, written), stored): (&(usize, &Row), Option<Row>)| {
            stored.is_some_and(|it| it.cell(column) != written.cell(column))
        };
        if !changed.iter().zip(stored).all(is_stamped) {
            ledger.set_role(recorded.table, column, Role::Plain);
        }
    }
    Ok(())
}

/// A record marks only the stamps that its rehearsal has met. So where a column has changed since, the write's
/// value is written there on trial, and then its present one, to see whether a trigger stamps it.
async fn discover(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    recorded: &Recorded,
) -> Result<(), Halt> {
    let table = ledger.tables[recorded.table].table.clone();
    if !table.triggers.on_update {
        return Ok(());
    }
    for (column, entry, values) in recorded.changed_since(&ledger.tables[recorded.table]) {
        let (rows, about) = (&ledger.tables[recorded.table], &table.columns[column]);
        let Some(prior) = rows.rows[entry].now.clone().filter(|_| values.cell(column).is_whole())
        else {
            continue;
        };
        let cell = (entry, column);
        let (Some(stored), Some(unwritten)) = (
            probe(steps, ledger, recorded.table, cell, values).await?,
            probe(steps, ledger, recorded.table, cell, &prior.row).await?,
        ) else {
            continue;
        };
        let [prior, written, stored, unwritten] =
            [&prior.row, values, &stored, &unwritten].map(|row| row.cell(column));
        let (has_moved, has_kept_value) = (stored != prior, unwritten == prior);
        let seen = Override { column: about, prior, written, stored, has_moved, has_kept_value };
        // Many an `updated_at` takes any value that it is given, and is otherwise set to the time.
        let is_touched = roles::is_now(about, unwritten, steps.state())
            && (!has_kept_value || rows.rows[entry].undone_by.is_some());
        let seen_again = Override { prior: unwritten, ..seen };
        if stored != written && [seen, seen_again].iter().any(|it| it.shows_stamp(steps.state())) {
            ledger.set_role(recorded.table, column, Role::Stamp);
        } else if is_touched && names::is_named_for_updates(about) {
            ledger.set_role(recorded.table, column, Role::Touch);
        }
    }
    Ok(())
}

/// Writes one of the `values` into a row on trial. Returns what the triggers have made of that row.
pub async fn probe(
    steps: &mut Steps<'_, '_>,
    ledger: &Ledger,
    table: usize,
    (entry, column): (usize, usize),
    values: &Row,
) -> Result<Option<Row>, Halt> {
    Ok(probe_all(steps, ledger, table, column, &[(entry, values)]).await?.pop().flatten())
}

async fn probe_all(
    steps: &mut Steps<'_, '_>,
    ledger: &Ledger,
    table: usize,
    column: usize,
    writes: &[(usize, &Row)],
) -> Result<Vec<Option<Row>>, Halt> {
    let rows = &ledger.tables[table];
    let Ok(applied) = steps.attempt(vec![statements::probe(rows, column, writes)?], ledger).await?
    else {
        return Ok(vec![None; writes.len()]);
    };
    steps.discard().await?;
    Ok(stored(rows, &applied, writes.iter().map(|it| it.0)).map(|row| row.cloned()).collect())
}

/// What a step has made of the rows with these `entries`.
fn stored<'a>(
    rows: &TableRows,
    applied: &'a Applied,
    entries: impl Iterator<Item = usize>,
) -> impl Iterator<Item = Option<&'a Row>> {
    let tables = applied.tables.iter().filter(|it| it.table.oid == rows.table.oid);
    let changes = tables.flat_map(|it| it.changes.iter().flatten());
    let successors = HashMap::<_, _>::from_iter(
        changes.filter_map(|it| Some((it.before.as_ref()?.ctid, it.new_row()?))),
    );
    entries.map(move |at| successors.get(&rows.rows[at].now.as_ref()?.ctid).copied())
}

/// A stamp that has changed again since the write is no conflict. But that is known only once its row is back: a
/// trigger may set `last_login` in the state that the write had left, and not in the old one.
pub async fn confirm(steps: &mut Steps<'_, '_>, ledger: &Ledger) -> Result<(), Halt> {
    let mut obstacles = Obstacles::default();
    for (table, rows) in ledger.tables.iter().enumerate() {
        for (&column, waived) in &rows.waived_stamps {
            let present = waived.iter().filter(|(at, _)| rows.rows[*at].now.is_some());
            let writes = Vec::from_iter(present.map(|(at, before)| (*at, before)));
            let stored = probe_all(steps, ledger, table, column, &writes).await?;
            for ((_, before), stored) in writes.into_iter().zip(stored) {
                if stored.is_some_and(|it| it.cell(column) == before.cell(column)) {
                    obstacles.add(rows, Cause::ChangedSince, Some(before), &[column]);
                }
            }
        }
    }
    Ok(obstacles.into_result()?)
}

/// After an undo has converged, writes the values that it has left to the triggers and that are not as they should
/// be. That stays only if some of them are taken, and everything else then converges again.
pub async fn put_back(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    accepts: Accepts<'_>,
) -> Result<(), Halt> {
    for table in 0..ledger.tables.len() {
        let Some(all) = plan::given_up(ledger, table, true).filter(|_| ledger.may_try_redo) else {
            continue;
        };
        let stamps = plan::given_up(ledger, table, false);
        let copies = stamps.as_ref() != Some(&all)
            && copies_once(steps, &ledger.tables[table].table).await?;
        let Some(step) = (if copies { Some(all) } else { stamps }) else { continue };
        let columns = &ledger.tables[table].table.columns;
        let are_usual =
            step.rows.keys().flatten().all(|&at| names::is_named_for_stamps(&columns[at]));
        if are_usual && step.entries().nth(SAMPLE).is_some() {
            let sample = step.only(step.entries_with_columns().take(SAMPLE));
            if write(steps, ledger, &sample).await?.is_none() {
                continue;
            }
            steps.discard().await?;
        }
        let trial = steps.begin_trial();
        let mut better = None;
        if let Some(applied) = write(steps, ledger, &step).await? {
            let mut tried = Ledger { may_try_redo: false, ..ledger.clone() };
            let outcome = match effects::take_in(&mut tried, &[], applied, steps.state(), accepts) {
                Ok(()) => converge(steps, &mut tried, accepts).await,
                Err(obstacles) => Err(obstacles.into()),
            };
            if let Err(Halt::Failed(error)) = outcome {
                return Err(error.into());
            }
            let values =
                |step: &Step| step.entries_with_columns().map(|it| it.0.len()).sum::<usize>();
            let is_better = outcome.is_ok()
                && stuck_columns(&tried, accepts).0.is_empty()
                && plan::given_up(&tried, table, copies).as_ref().map_or(0, values) < values(&step);
            better = is_better.then_some(tried);
        }
        match better {
            Some(tried) => {
                steps.keep_trial(trial);
                *ledger = Ledger { may_try_redo: true, ..tried };
            }
            None => steps.end_trial(trial).await?,
        }
    }
    Ok(())
}

/// A trigger that takes an order's price from its product looks like one that keeps a copy of a name up to date. But
/// that needs a trigger after each update of the source. Without one, later work on the source would not have reached the row.
async fn copies_once(steps: &mut Steps<'_, '_>, table: &Table) -> Result<bool, Halt> {
    let sources =
        Vec::from_iter(table.foreign_keys.iter().map(|key| key.parent).chain([table.oid]));
    let sources = steps.tables(&sources).await?;
    Ok(sources.iter().all(|it| it.as_ref().is_some_and(|it| !it.triggers.after_update)))
}

/// Takes the `step` only if some row takes a value from it.
async fn write(
    steps: &mut Steps<'_, '_>,
    ledger: &Ledger,
    step: &Step,
) -> Result<Option<Applied>, Halt> {
    let Ok(applied) = steps.attempt(statements::of_step(ledger, step)?, ledger).await? else {
        return Ok(None);
    };
    let rows = &ledger.tables[step.table];
    let has_taken = |((columns, at), stored): ((&Vec<usize>, usize), Option<&Row>)| {
        let both = stored.zip(rows.rows[at].goal.values());
        both.is_some_and(|(stored, goal)| {
            columns.iter().any(|&it| stored.cell(it) == goal.cell(it))
        })
    };
    if step.entries_with_columns().zip(stored(rows, &applied, step.entries())).any(has_taken) {
        return Ok(Some(applied));
    }
    steps.discard().await?;
    Ok(None)
}
