//! A history closes the current period whenever it opens the next. To open an old one again would make two overlap,
//! so the end of a period stays as the triggers have set it.
//!
//! That gives up a value, so each period that stays closed needs one that the undo's triggers have opened for the same
//! subject. A trigger that ends three of a user's sessions and starts one keeps no history.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::ledger::{Goal, Ledger, Source, TableRows, TrackedRow};
use super::names;
use super::roles::{self, Role};
use crate::db::{Author, Cell, Row};

pub fn keep_closed(ledger: &mut Ledger) {
    for table in 0..ledger.tables.len() {
        let rows = &ledger.tables[table];
        if !rows.has_log_from(Source::Undo) {
            continue;
        }
        let logs = rows.rows.iter().filter(|row| matches!(row.goal, Goal::Log(Source::Write, _)));
        let logged =
            HashSet::from_iter(logs.filter_map(|row| row.start.as_ref()).flat_map(Row::cells));
        let closed = Vec::from_iter(rows.rows.iter().map(|row| closed_periods(rows, row, &logged)));
        for column in BTreeSet::from_iter(closed.iter().flatten().copied()) {
            let entries =
                Vec::from_iter((0..closed.len()).filter(|&at| closed[at].contains(&column)));
            let staying = with_successor(ledger, table, column, entries);
            let TableRows { rows, columns, .. } = &mut ledger.tables[table];
            for at in staying {
                let row = &mut rows[at];
                // The triggers have not brought it back, so it is not derived.
                columns[column].is_written = true;
                columns[column].periods_left_closed += u64::from(!row.needs_no_change_in(column));
                if let Some((goal, now)) = row.goal.values().zip(row.current()) {
                    row.goal = Goal::Keep(goal.with_cells_of(now, &[column]));
                }
            }
        }
    }
}

/// Those of the `closed` entries whose subject has as many new periods as the write has closed, or as the undo has.
fn with_successor(ledger: &Ledger, table: usize, column: usize, closed: Vec<usize>) -> Vec<usize> {
    let rows = &ledger.tables[table];
    let is_open = |row: &Row| roles::is_open(&rows.table.columns[column], row.cell(column));
    let logs = |source| {
        rows.rows.iter().filter(move |row| matches!(row.goal, Goal::Log(its, _) if its == source))
    };
    let opened = Vec::from_iter(
        logs(Source::Undo).filter_map(TrackedRow::current).filter(|row| is_open(row)),
    );
    let now = |&at: &usize| rows.rows[at].current();
    let subject = subject_column(
        ledger,
        table,
        &Vec::from_iter(opened.iter().copied().chain(closed.iter().filter_map(now))),
    );
    let subject_of = |row| subject.map(|at| Row::cell(row, at));

    // By subject: the periods that the undo has opened, that the write has closed, and that the undo has closed.
    let mut counts = HashMap::<_, [usize; 3]>::new();
    let closer = |at: usize| 1 + usize::from(rows.rows[at].needs_no_change_in(column));
    let ended_logs = logs(Source::Write).filter(|row| row.start.as_ref().is_some_and(is_open));
    let ended_logs =
        ended_logs.filter_map(TrackedRow::current).filter(|row| !is_open(row)).map(|row| (row, 2));
    let ended = closed.iter().filter_map(|at| Some((now(at)?, closer(*at))));
    for (row, kind) in opened.iter().map(|row| (*row, 0)).chain(ended).chain(ended_logs) {
        counts.entry(subject_of(row)).or_default()[kind] += 1;
    }
    let has_successor = |at: &usize| {
        now(at).map(|row| counts[&subject_of(row)]).is_some_and(|it| it[closer(*at)] <= it[0])
    };
    closed.iter().copied().filter(has_successor).collect()
}

/// The column that says whose `periods` these are. It holds the key of a row that the undo has reached in another
/// table. Many a history has no foreign key, and there the column that tells most periods apart is the likeliest.
fn subject_column(ledger: &Ledger, table: usize, periods: &[&Row]) -> Option<usize> {
    let mut keys = HashSet::new();
    for (_, rows) in ledger.tables.iter().enumerate().filter(|(at, _)| *at != table) {
        let subjects = rows.rows.iter().filter(|row| !matches!(row.goal, Goal::Log(..)));
        for row in subjects.flat_map(|row| row.start.iter().chain(row.current())) {
            keys.extend(rows.table.key.iter().map(|&at| row.cell(at)));
        }
    }
    let about = &ledger.tables[table].table;
    let holds_keys =
        |at: &usize| about.key != [*at] && periods.iter().all(|row| keys.contains(&row.cell(*at)));
    let likelihood = |at: &usize| {
        let different = HashSet::<_>::from_iter(periods.iter().map(|row| row.cell(*at))).len();
        (roles::is_reference(about, *at), different)
    };
    (0..about.columns.len()).rev().filter(holds_keys).max_by_key(likelihood)
}

/// The columns in which triggers have ended this row's period. `logged` are the values that the write's have logged.
fn closed_periods(rows: &TableRows, row: &TrackedRow, logged: &HashSet<Cell>) -> Vec<usize> {
    let (Some(now), Goal::Keep(goal) | Goal::Restore(goal)) = (row.current(), &row.goal) else {
        return Vec::new();
    };
    let (mut closed, columns) = (rows.remaining(row), &rows.table.columns);
    closed.retain(|&at| {
        rows.roles[at] == Role::Plain
            && names::is_named_for_periods(&columns[at])
            && roles::is_open(&columns[at], goal.cell(at))
    });
    // Where the statement may have set the end itself, the next period has to start there.
    let has_successor =
        |&at: &usize| roles::is_range(&columns[at]) || logged.contains(&now.cell(at));
    let is_by_trigger = matches!(row.goal, Goal::Keep(_))
        || match row.origin.0 {
            Author::Statement => false,
            Author::Trigger => true,
            Author::Either => closed.iter().any(has_successor),
        };
    let is_unwritten = row.undone_by.is_none_or(|(author, _)| author == Author::Trigger);
    closed.retain(|_| is_by_trigger && is_unwritten);
    closed
}
