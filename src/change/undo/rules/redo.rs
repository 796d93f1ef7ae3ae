//! Later work can make an undo's triggers do more than they did in the rehearsal. Sometimes that has to stand:
//! once a draft has been booked, putting its amount back has to change the balance. Sometimes it must not: a
//! trigger that clears `verified` with each change of an address would wipe a later verification out.
//!
//! The test is the one for any derived value. The write is made again on trial, and what the triggers then
//! bring back by themselves is theirs to keep. It also tells a counter that later work has moved from a slug that
//! somebody has edited since: only the counter comes back to where the undo has found it.

use std::collections::HashSet;

use super::goal::Conflict;
use super::ledger::{Goal, Ledger, Loss, RowId, Source, TableRows, TrackedRow};
use super::obstacle::{Cause, Obstacles};
use super::roles::{self, Role, Roles};
use crate::db::{Author, Cell, Row, WriterState};

/// Whether triggers have changed anything that neither the write nor its rehearsal has.
pub fn is_needed(ledger: &Ledger) -> bool {
    ledger.tables.iter().any(|rows| {
        let is_unforeseen = |row| {
            is_lost(rows, row, &ledger.roles) || !disturbed(rows, row, &ledger.roles).is_empty()
        };
        rows.rows.iter().any(is_unforeseen)
    })
}

/// The ledger of the trial. Its rows have the same positions, and only the write's own have a way to go.
pub fn ledger_of(ledger: &Ledger) -> Ledger {
    let mut redo = Ledger { moves: Vec::new(), may_try_redo: false, ..ledger.clone() };
    for row in redo.tables.iter_mut().flat_map(|rows| &mut rows.rows) {
        let is_own = row.origin.0 != Author::Trigger;
        let now = row.current().cloned();
        row.goal = match (row.start.clone(), now.clone(), &row.goal) {
            (Some(start), Some(now), Goal::Restore(goal)) if is_own => {
                let written = goal.differences(&start);
                Goal::Restore(now.with_cells_of(&start, &written))
            }
            (None, Some(now), Goal::Insert(..)) if is_own => Goal::Remove(now, Conflict::new()),
            (Some(start), None, Goal::Remove(..)) if is_own => Goal::Insert(start, Loss::ByWrite),
            (Some(start), None, _) => Goal::Insert(start, Loss::ByUndo),
            (Some(_), Some(now), _) => Goal::Keep(now),
            (None, Some(_), _) => Goal::Log(Source::Newer, Conflict::new()),
            (None, None, _) => Goal::Gone,
        };
        row.origin.0 = if is_own { Author::Statement } else { Author::Trigger };
        (row.start, row.undone_by, row.attempts) = (now, None, None);
    }
    redo
}

/// Lets each change stand that the `redo` has reversed.
pub fn follow_triggers(ledger: &mut Ledger, redo: &Ledger, state: &WriterState) {
    for (rows, redone) in ledger.tables.iter_mut().zip(&redo.tables) {
        for (at, redone) in redone.rows.iter().enumerate().take(rows.rows.len()) {
            let row = &rows.rows[at];
            let (Some(start), Some(back)) = (&row.start, redone.current()) else { continue };
            let different = start.differences(back);
            if is_lost(rows, row, &ledger.roles) {
                let is_same = |&at: &usize| {
                    rows.roles[at] == Role::Stamp
                        || roles::is_drawn_anew(&rows.table, at, back.cell(at), state)
                };
                if different.iter().all(is_same) {
                    rows.rows[at].goal = Goal::Gone;
                }
                continue;
            }
            let mut reversed = disturbed(rows, row, &ledger.roles);
            reversed.retain(|column| !different.contains(column));
            reversed.iter().for_each(|&column| rows.columns[column].follows_triggers = true);
            if let TrackedRow {
                now: Some(now), goal: Goal::Keep(goal) | Goal::Restore(goal), ..
            } = &mut rows.rows[at]
                && !reversed.is_empty()
            {
                *goal = goal.with_cells_of(&now.row, &reversed);
            }
        }
    }
}

/// The rows that triggers have deleted, and in whose place the `redo` has made others. Later work has changed a row
/// that the triggers keep, and it would come back beside the ones that they have made for it.
pub fn edited_rows(ledger: &Ledger, redo: &Ledger) -> Obstacles {
    let mut obstacles = Obstacles::default();
    let tables = ledger.tables.iter().zip(&redo.tables);
    for (rows, _) in tables.filter(|(_, redone)| redone.has_log_from(Source::Undo)) {
        let has_lost_originals = rows.rows.iter().any(|row| {
            matches!(row.goal, Goal::Insert(_, Loss::ByWrite)) && row.origin.0 == Author::Trigger
        });
        // A log that is pruned keeps its newest rows.
        if has_lost_originals && !rows.has_log_from(Source::Write) {
            for row in rows.rows.iter().filter(|row| is_lost(rows, row, &ledger.roles)) {
                obstacles.add(rows, Cause::ChangedSince, row.start.as_ref(), &[]);
            }
        }
    }
    obstacles
}

/// A derived value that the `redo` has not brought back may have been somebody's own. It is put back where that
/// is surely right: the write had left it alone, the trial was whole, and it is no number that later work may
/// have moved. Any other is a conflict.
pub fn protect_edited_values(ledger: &mut Ledger, redo: &Ledger, has_ended: bool) -> Obstacles {
    let is_whole = has_ended && redo.tables.iter().all(has_redone_updates);
    let mut obstacles = Obstacles::default();
    for (rows, redone) in ledger.tables.iter_mut().zip(&redo.tables) {
        for (at, redone) in redone.rows.iter().enumerate().take(rows.rows.len()) {
            let row = &rows.rows[at];
            let Some(start) = &row.start else { continue };
            let mut edited = derived_anew(rows, at);
            edited
                .retain(|&it| redone.current().is_none_or(|back| start.cell(it) != back.cell(it)));
            let can_be_kept = |&it: &usize| {
                is_whole && row.needs_no_change_in(it) && !roles::is_quantity(&rows.table, it)
            };
            let (kept, conflict): (Vec<_>, Conflict) = edited.into_iter().partition(can_be_kept);
            if !conflict.is_empty() {
                obstacles.add(rows, Cause::ChangedSince, Some(start), &conflict);
            } else if !kept.is_empty() {
                rows.rows[at].attempts().overwritten.extend(kept);
            }
        }
    }
    obstacles
}

fn has_redone_updates(rows: &TableRows) -> bool {
    let mut own = rows.rows.iter().filter(|row| matches!(row.goal, Goal::Restore(_)));
    own.all(|row| rows.remaining(row).into_iter().all(|column| row.needs_no_change_in(column)))
}

/// Each value that [`protect_edited_values`] would have to judge, with its place.
pub fn derived_values(ledger: &Ledger) -> HashSet<(RowId, Row)> {
    let mut values = HashSet::new();
    for (table, rows) in ledger.tables.iter().enumerate() {
        for (at, row) in rows.rows.iter().enumerate() {
            let columns = derived_anew(rows, at);
            let now = row.current().filter(|_| !columns.is_empty());
            values.extend(now.map(|now| (RowId { table, row: at }, now.pick(&columns))));
        }
    }
    values
}

/// The derived columns in which the undo's triggers have replaced a value that was not the write's own. A counter
/// that they have moved by as much as the write had is beyond doubt.
fn derived_anew(rows: &TableRows, entry: usize) -> Vec<usize> {
    let row = &rows.rows[entry];
    let (Some(start), Some(now), Goal::Keep(goal) | Goal::Restore(goal)) =
        (&row.start, row.current(), &row.goal)
    else {
        return Vec::new();
    };
    let is_counted_back = |at: usize| {
        let moved = roles::difference(now.cell(at), start.cell(at));
        moved.is_some() && moved == rows.moved_by_write.get(&(entry, at)).copied()
    };
    let is_doubtful = |&at: &usize| {
        rows.roles[at] == Role::Derived
            && !rows.table.columns[at].is_generated
            && start.cell(at) != now.cell(at)
            && (goal.cell(at) == Cell::Unknown || row.needs_no_change_in(at))
            && !is_counted_back(at)
    };
    (0..rows.roles.len()).filter(is_doubtful).collect()
}

/// The counters and totals that triggers have moved. Without a whole trial, nobody knows whether that is right.
pub fn doubtful_totals(ledger: &Ledger) -> Obstacles {
    let mut obstacles = Obstacles::default();
    for (rows, row) in ledger.tables.iter().flat_map(|it| it.rows.iter().map(move |row| (it, row)))
    {
        let mut columns = disturbed(rows, row, &ledger.roles);
        columns.retain(|&column| roles::is_quantity(&rows.table, column));
        if !columns.is_empty() {
            obstacles.add(rows, Cause::Miscounted, row.current(), &columns);
        }
    }
    obstacles
}

/// Whether a trigger has deleted this row, and had deleted no such row in the rehearsal.
fn is_lost(rows: &TableRows, row: &TrackedRow, roles: &Roles) -> bool {
    row.now.is_none()
        && matches!(row.goal, Goal::Insert(_, Loss::ByUndo))
        && roles.of_rows(&rows.table) != Role::Repaired
}

/// The columns that a trigger has changed in this row, and that needed no repair in the rehearsal.
fn disturbed(rows: &TableRows, row: &TrackedRow, roles: &Roles) -> Vec<usize> {
    let mut columns = rows.remaining(row);
    columns.retain(|&column| {
        row.needs_no_change_in(column)
            && rows.roles[column] == Role::Plain
            && !roles.is_repaired(&rows.table, column)
    });
    columns
}
