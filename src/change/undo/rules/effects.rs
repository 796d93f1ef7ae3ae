//! Takes in what a step has changed, and learns from the rows that have not done as they were told.

use std::collections::{BTreeSet, HashMap};

use super::ledger::{ColumnHistory, Goal, Ledger, Loss, RowId, TableRows};
use super::names;
use super::obstacle::{Cause, Obstacles};
use super::plan::{Action, Step};
use super::review::adopt;
use super::roles::{self, Override, Role};
use crate::db::{Applied, Author, Cell, Row, RowVersion, Unseen, WriterState};

/// Whether the caller lets this column keep what a trigger makes of it.
pub type Accepts<'a> = &'a (dyn Fn(&TableRows, usize) -> bool + Sync);

/// `applied` is what the statements of the `parts` have done together.
pub fn take_in(
    ledger: &mut Ledger,
    parts: &[&Step],
    applied: Applied,
    state: &WriterState,
    accepts: Accepts,
) -> Result<(), Obstacles> {
    let Applied { mut tables, hits } = applied;
    let is_hit = |oid: u32, version: &RowVersion| hits.contains(&(oid, version.ctid));
    let versions = |step: &&Step| {
        Vec::from_iter(step.entries().map(|at| ledger.tables[step.table].rows[at].now.clone()))
    };
    let priors = Vec::from_iter(parts.iter().map(versions));
    let is_move = parts.iter().any(|step| step.action == Action::Move);
    let has_left = |from: RowId| {
        ledger
            .row(from)
            .now
            .as_ref()
            .is_some_and(|it| is_hit(ledger.tables[from.table].table.oid, it))
    };
    let arrivals = Vec::from_iter(
        ledger.moves.iter().filter(|[from, _]| is_move && has_left(*from)).map(|[_, to]| *to),
    );

    // The undo's own record tells by these numbers which table came first.
    let order = HashMap::<_, _>::from_iter(
        parts.iter().map(|it| ledger.tables[it.table].table.oid).zip(0..),
    );
    tables.sort_by_key(|it| order.get(&it.table.oid).copied().unwrap_or(u32::MAX));
    for captured in tables {
        ledger.steps += 1;
        let table = ledger.table(&captured.table, &captured.shown_as);
        let rows = &mut ledger.tables[table];
        match captured.changes {
            Ok(changes) => {
                let inserted = ledger.absorb(table, changes, &hits);
                let inserts =
                    parts.iter().filter(|it| it.table == table && it.action == Action::Insert);
                let moved = arrivals.iter().filter(|to| to.table == table).map(|to| to.row);
                let offered = Vec::from_iter(inserts.flat_map(|step| step.entries()).chain(moved));
                let rows = &mut ledger.tables[table];
                let first_new = inserted.first().copied().unwrap_or(usize::MAX);
                adopt(rows, inserted, &offered, state);
                // An adopted row has left its new entry empty, and nothing refers to that.
                while rows.rows.len() > first_new
                    && rows.rows.pop_if(|row| row.goal == Goal::Gone).is_some()
                {}
            }
            // A table that the login cannot read, and that only gains rows from a trigger, is a log.
            Err(unseen) if unseen.has_only_gained_rows() && rows.rows.is_empty() => {
                rows.unseen.get_or_insert(Unseen { counts: [0; 3], ..unseen }).counts[0] +=
                    unseen.counts[0];
                rows.unseen_log_rows += unseen.counts[0];
            }
            Err(unseen) => return Err(Obstacles::one(rows, Cause::Unseen(unseen.why))),
        }
    }

    for (step, priors) in parts.iter().zip(priors) {
        let table = ledger.tables[step.table].table.clone();
        let mut reset_times = BTreeSet::new();
        if step.action == Action::Update && table.triggers.before_update {
            note_taken_values(&mut ledger.tables[step.table], step, state);
        }
        for ((columns, at), prior) in step.entries_with_columns().zip(priors) {
            let id = RowId { table: step.table, row: at };
            let is_untouched = ledger.row(id).now == prior;
            match (step.action, prior) {
                // Another row's trigger may have changed it first, so that the statement did not find it.
                (Action::Update, Some(prior)) if is_untouched || is_hit(table.oid, &prior) => {
                    let was_now = |at: &&usize| {
                        roles::is_now(&table.columns[**at], prior.row.cell(**at), state)
                    };
                    reset_times.extend(columns.iter().filter(was_now));
                    note_update(ledger, id, columns, &prior.row, state, accepts);
                }
                (Action::Move, _) if is_untouched => _ = ledger.row_mut(id).attempts(),
                (Action::Insert, _) => {
                    let rows = &mut ledger.tables[step.table];
                    rows.has_written_rows = true;
                    rows.has_regained_rows |=
                        matches!(rows.rows[at].goal, Goal::Insert(_, Loss::ByUndo));
                    if is_untouched {
                        rows.rows[at].attempts().misses += 1;
                    }
                }
                (Action::Delete, _) if ledger.row(id).now.is_some() => {
                    ledger.row_mut(id).attempts().misses += 1
                }
                _ => {}
            }
        }
        reset_times.into_iter().for_each(|column| note_time_reset(ledger, step.table, column));
    }
    Ok(())
}

/// A column that has taken its value in one row is no stamp in another.
fn note_taken_values(rows: &mut TableRows, step: &Step, state: &WriterState) {
    for (columns, at) in step.entries_with_columns() {
        let Some((now, goal)) = rows.rows[at].current().zip(rows.rows[at].goal.values()) else {
            continue;
        };
        for &column in columns.iter().filter(|&&it| now.cell(it) == goal.cell(it)) {
            let (about, values) = (&rows.table.columns[column], [now.cell(column); 2]);
            let history = &mut rows.columns[column];
            history.has_kept_value =
                history.has_kept_value || !roles::may_be_stamped(about, values, state);
        }
    }
}

/// Many an `updated_at` lets itself be written, and is set to the time by any update that does not. If it
/// has to be put back again and again, then putting it back disturbs another column, so it is a stamp.
fn note_time_reset(ledger: &mut Ledger, table: usize, column: usize) {
    let rows = &mut ledger.tables[table];
    let is_for_updates = rows.roles[column] == Role::Touch
        || names::is_named_for_updates(&rows.table.columns[column]);
    if std::mem::replace(&mut rows.columns[column].has_had_time_reset, true) && is_for_updates {
        ledger.set_role(table, column, Role::Stamp);
    }
}

/// Learns from the `columns` that have not taken the values that were written.
fn note_update(
    ledger: &mut Ledger,
    id: RowId,
    columns: &[usize],
    prior: &Row,
    state: &WriterState,
    accepts: Accepts,
) {
    columns.iter().for_each(|&column| note_written(ledger, id, column));
    let rows = &mut ledger.tables[id.table];
    rows.has_written_rows |= matches!(rows.rows[id.row].goal, Goal::Insert(..))
        && columns
            .iter()
            .any(|&column| !roles::is_drawn_anew(&rows.table, column, prior.cell(column), state));
    let remaining = ledger.tables[id.table].remaining(ledger.row(id));
    for column in remaining.into_iter().filter(|it| columns.contains(it)) {
        let rows = &ledger.tables[id.table];
        let (row, about) = (&rows.rows[id.row], &rows.table.columns[column]);
        let [written, stored] = [row.goal.values(), row.current()]
            .map(|it| it.map_or(Cell::Unknown, |it| it.cell(column)));
        let ColumnHistory { has_moved, has_kept_value, .. } = rows.columns[column];
        let seen = Override {
            column: about,
            prior: prior.cell(column),
            written,
            stored,
            has_moved,
            has_kept_value,
        };
        // Beside other columns, a trigger may only have reacted to those. The name then has to agree.
        let is_alone = columns.len() == 1;
        if (is_alone || names::is_named_for_updates(about)) && seen.shows_stamp(state) {
            ledger.set_role(id.table, column, Role::Stamp);
        } else {
            note_resistance(ledger, id, column, is_alone, accepts);
        }
    }
}

pub fn note_written(ledger: &mut Ledger, id: RowId, column: usize) {
    let TableRows { rows, columns, .. } = &mut ledger.tables[id.table];
    columns[column].is_written |= !matches!(rows[id.row].goal, Goal::Insert(..));
    columns[column].is_repaired |= rows[id.row].needs_no_change_in(column);
}

pub fn note_resistance(
    ledger: &mut Ledger,
    id: RowId,
    column: usize,
    is_alone: bool,
    accepts: Accepts,
) {
    let is_final = is_alone || accepts(&ledger.tables[id.table], column);
    let attempts = ledger.row_mut(id).attempts();
    if is_final { &mut attempts.stuck } else { &mut attempts.resisting }.push(column);
}

/// The columns that have not come back, other than those that the caller `accepts`.
pub fn stuck_columns(ledger: &Ledger, accepts: Accepts) -> Obstacles {
    let mut obstacles = Obstacles::default();
    for rows in &ledger.tables {
        for row in rows.rows.iter().filter(|row| row.attempts.is_some()) {
            let mut columns = rows.remaining(row);
            // A parent's `updated_at` is a stamp in all but the way in which it is set.
            let is_stamp = |column: usize| {
                rows.roles[column] == Role::Touch
                    && names::is_named_for_updates(&rows.table.columns[column])
            };
            columns.retain(|&column| !is_stamp(column) && !accepts(rows, column));
            // A number that the write's statements have not set, and that refers to no row, is a count or a total.
            let is_counter = |column: &usize| {
                roles::is_quantity(&rows.table, *column)
                    && row.origin.0 != Author::Statement
                    && !matches!(row.goal, Goal::Insert(_, Loss::ByWrite))
            };
            let (counters, others): (Vec<_>, Vec<_>) = columns.into_iter().partition(is_counter);
            for (cause, columns) in [(Cause::Miscounted, counters), (Cause::Overridden, others)] {
                if !columns.is_empty() {
                    obstacles.add(rows, cause, row.goal.values(), &columns);
                }
            }
        }
    }
    obstacles
}
