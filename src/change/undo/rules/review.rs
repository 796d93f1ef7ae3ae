//! After each step, decides what becomes of the rows that triggers have inserted or changed.

use std::collections::{HashMap, HashSet};

use super::ledger::{Goal, Ledger, Loss, RowId, Source, TableRows, TrackedRow};
use super::obstacle::{Cause, Obstacles};
use super::{periods, roles};
use crate::db::{Author, Row, WriterState, pair_nearest};

/// Tells which of the rows that a step has `inserted` are the ones that had to come back. `offered` are the
/// entries that the step itself has tried to insert. A trigger can bring a row back too, as one does that
/// makes a profile for each user, and that row is then put right in place of a second one.
pub fn adopt(
    rows: &mut TableRows,
    mut inserted: Vec<usize>,
    offered: &[usize],
    state: &WriterState,
) {
    let is_missing = |row: &TrackedRow| row.now.is_none() && matches!(row.goal, Goal::Insert(..));
    let table = rows.table.clone();
    if !table.key.is_empty() {
        pair_up(rows, &mut inserted, offered, &table.key, take_over);
    }
    let Some(sample) = inserted.first().and_then(|&at| rows.rows[at].current()) else { return };
    // A row that a trigger makes again has a new id and the time of the undo, and is otherwise the same.
    let is_content = |at: &usize| {
        !table.key.contains(at) && !roles::is_now(&table.columns[*at], sample.cell(*at), state)
    };
    let content = Vec::from_iter((0..table.columns.len()).filter(is_content));
    let missing = Vec::from_iter((0..rows.rows.len()).filter(|&at| is_missing(&rows.rows[at])));
    if !table.key.is_empty() {
        pair_up(rows, &mut inserted, &missing, &table.key, take_over);
    }
    if !content.is_empty() {
        pair_up(rows, &mut inserted, offered, &content, take_over);
        // No update can give a row its old identity, so there the trigger's row has to make way for the old one.
        let has_fixed_id = table.columns.iter().any(|column| column.is_always_identity);
        let make_way = |rows: &mut TableRows, _, inserted: usize| rows.rows[inserted].condemn();
        pair_up(
            rows,
            &mut inserted,
            &missing,
            &content,
            if has_fixed_id { make_way } else { take_over },
        );
    }
    // A trigger has changed these beyond recognition, as one does that always draws a new id.
    let left = Vec::from_iter(offered.iter().copied().filter(|&at| is_missing(&rows.rows[at])));
    let wanted = Vec::from_iter(left.iter().filter_map(|&at| rows.rows[at].goal.values()));
    let new = Vec::from_iter(inserted.iter().filter_map(|&at| rows.rows[at].current()));
    for (old, new) in pair_nearest(&wanted, &new) {
        take_over(rows, left[old], inserted[new]);
    }
}

/// Calls `join` with each of the `missing` entries and an `inserted` one that has its values in `identity`.
fn pair_up(
    rows: &mut TableRows,
    inserted: &mut Vec<usize>,
    missing: &[usize],
    identity: &[usize],
    join: fn(&mut TableRows, usize, usize),
) {
    let mut waiting = HashMap::<_, Vec<_>>::new();
    for &at in
        missing.iter().rev().filter(|&&at| !inserted.is_empty() && rows.rows[at].now.is_none())
    {
        waiting
            .entry(rows.rows[at].goal.values().map(|it| it.pick(identity)))
            .or_default()
            .push(at);
    }
    inserted.retain(|&new| {
        let twins = waiting.get_mut(&rows.rows[new].current().map(|it| it.pick(identity)));
        twins.and_then(Vec::pop).map(|old| join(rows, old, new)).is_none()
    });
}

fn take_over(rows: &mut TableRows, missing: usize, inserted: usize) {
    let version = rows.set_version(inserted, None);
    rows.set_version(missing, version);
    rows.rows[inserted].goal = Goal::Gone;
    rows.rows[missing].undone_by =
        rows.rows[inserted].undone_by.map(|(_, step)| (Author::Statement, step));
}

/// Settles which logs stay, and finds the later rows that forbid a removal.
pub fn review(ledger: &mut Ledger) -> Result<(), Obstacles> {
    for rows in &mut ledger.tables {
        if !rows.is_rebuilt(&ledger.roles) {
            condemn_substitutes(rows);
        }
    }
    condemn_dependent_logs(ledger);
    for rows in &mut ledger.tables {
        let undo_logs_here = rows.has_log_from(Source::Undo);
        for row in
            rows.rows.iter_mut().filter(|row| undo_logs_here && row.origin.0 == Author::Either)
        {
            // It was not known who had inserted this row, and the undo's triggers insert here too.
            if let (Goal::Remove(_, conflict), Some(_)) = (&row.goal, &row.now) {
                (row.goal, row.origin.0) =
                    (Goal::Log(Source::Write, conflict.clone()), Author::Trigger);
            }
        }
    }
    condemn_dependent_logs(ledger);
    if ledger.may_try_redo {
        ledger.tables.iter_mut().for_each(keep_later_work_in_logs);
    }
    periods::keep_closed(ledger);

    let mut obstacles = Obstacles::default();
    let moved = moved_rows(ledger);
    let referring = ledger.referring(
        |row| row.goal.values().filter(|_| !matches!(row.goal, Goal::Insert(_, Loss::ByWrite))),
        |id, row| {
            removed(row)
                .filter(|_| row.first.is_some() && row.now.is_none() && !moved.contains(&id))
        },
    );
    for id in referring {
        obstacles.add(&ledger.tables[id.table], Cause::Referred, ledger.row(id).goal.values(), &[]);
    }
    // A cascade can take a row before its turn has come, and with it the later work in that row.
    for rows in &ledger.tables {
        for row in rows.rows.iter().filter(|row| row.now.is_none()) {
            if let Goal::Remove(_, conflict) | Goal::Log(_, conflict) = &row.goal
                && !conflict.is_empty()
            {
                obstacles.add(
                    rows,
                    Cause::ChangedSince,
                    row.first.as_ref().map(|it| &it.row),
                    conflict,
                );
            }
        }
    }
    obstacles.into_result()
}

/// Where the write's triggers have deleted rows and left no log, what the undo's make is meant to stand for those, as
/// new instalments of a loan do. If it is something else, it has to make way for the old rows.
fn condemn_substitutes(rows: &mut TableRows) {
    let is_missing_original = |row: &TrackedRow| {
        row.now.is_none()
            && matches!(row.goal, Goal::Insert(_, Loss::ByWrite))
            && row.origin.0 == Author::Trigger
    };
    let has_log = rows.has_log_from(Source::Write)
        || rows.unlocated_log_rows.values().any(|count| *count > 0);
    if !has_log && rows.rows.iter().any(is_missing_original) {
        rows.has_dropped_substitutes |= rows.has_log_from(Source::Undo);
        let substitutes =
            rows.rows.iter_mut().filter(|row| matches!(row.goal, Goal::Log(Source::Undo, _)));
        substitutes.for_each(TrackedRow::condemn);
    }
}

/// In the end, each old row that was left to the triggers needs one that later work had put in its place. Otherwise
/// some belong to another parent, which later work has not reached. And where the old rows are back in place of what the
/// triggers have made, they must not have displaced rows that count later work.
pub fn abandoned_rows(ledger: &Ledger) -> Obstacles {
    let mut obstacles = Obstacles::default();
    for rows in &ledger.tables {
        let missing = rows
            .rows
            .iter()
            .filter(|row| row.now.is_none() && matches!(row.goal, Goal::Insert(_, Loss::ByWrite)));
        if rows.has_dropped_substitutes && rows.replaced_rows() > 0 {
            obstacles.add(rows, Cause::ChangedSince, None, &[]);
        }
        if missing.clone().count() > rows.replaced_rows() {
            missing
                .for_each(|row| obstacles.add(rows, Cause::ChangedSince, row.goal.values(), &[]));
        }
    }
    obstacles
}

/// A log's row that later work has changed is no longer the triggers' alone. If they change the same columns, it
/// is treated like any row that the write has left alone.
fn keep_later_work_in_logs(rows: &mut TableRows) {
    for row in &mut rows.rows {
        if let (Goal::Log(Source::Write, conflict), Some(start), Some(now)) =
            (&row.goal, &row.start, row.current())
            && conflict.iter().any(|&column| start.cell(column) != now.cell(column))
        {
            row.goal = Goal::Keep(start.clone());
        }
    }
}

/// A log's row goes if it refers to a row that the undo removes. So does one that the undo's triggers have
/// made for a row that it inserts, such as a second welcome credit. Each can take further rows with it.
fn condemn_dependent_logs(ledger: &mut Ledger) {
    let moved = moved_rows(ledger);
    loop {
        let log = |row: &TrackedRow| matches!(row.goal, Goal::Log(..));
        let mut doomed = ledger.referring(
            |row| row.current().filter(|_| log(row)),
            |id, row| removed(row).filter(|_| !moved.contains(&id)),
        );
        doomed.extend(ledger.referring(
            |row| row.current().filter(|_| matches!(row.goal, Goal::Log(Source::Undo, _))),
            |id, row| {
                row.current()
                    .filter(|_| matches!(row.goal, Goal::Insert(..)) && !moved.contains(&id))
            },
        ));
        if doomed.is_empty() {
            return;
        }
        doomed.into_iter().for_each(|id| ledger.row_mut(id).condemn());
    }
}

fn removed(row: &TrackedRow) -> Option<&Row> {
    if let Goal::Remove(values, _) = &row.goal { Some(values) } else { None }
}

fn moved_rows(ledger: &Ledger) -> HashSet<RowId> {
    ledger.moves.iter().flatten().copied().collect()
}
