//! Makes the undo of a write that is still open. That shows which columns belong to the database.

use super::converge::{Halt, converge};
use super::rules::goals::{self, Recorded};
use super::rules::ledger::{Goal, Ledger, TableRows};
use super::rules::names;
use super::rules::obstacle::Obstacles;
use super::rules::roles::{self, Role, Roles};
use super::stamps::probe;
use super::statements;
use crate::base::error::Result;
use crate::db::{Author, CapturedTable, Cell, RowChange, Settled, Steps, Trials, WriterState};

/// So many columns of a table are tried for whether a trigger computes them from the others.
const MOST_COLUMNS_TRIED: usize = 16;

/// Finds the times that a trigger has touched, such as a post's `last_comment_at`.
pub fn mark_touched_times(captured: &[CapturedTable], settled: &Settled, roles: &mut Roles) {
    for table in captured.iter().filter(|_| settled.has_met_triggers()) {
        let known = roles.of(&table.table);
        for (at, column) in
            table.table.columns.iter().enumerate().filter(|(at, _)| known[*at] == Role::Plain)
        {
            let is_for_updates = names::is_named_for_updates(column);
            if !is_for_updates && !names::is_named_for_activity(column) {
                continue;
            }
            let is_touched = |change: &RowChange| {
                change
                    .new_row()
                    .is_some_and(|row| roles::is_now(column, row.cell(at), settled.state()))
                    && (change.author != Author::Statement
                        || is_for_updates && table.table.triggers.before_update)
            };
            let mut updates =
                table.real_changes().filter(|it| it.updated_columns().contains(&at)).peekable();
            if updates.peek().is_some() && updates.all(is_touched) {
                roles.set(&table.table, at, Role::Touch);
            }
        }
    }
}

/// Undoes the `captured` changes from an empty `ledger`, with the `roles` that are known so far.
pub async fn rehearse(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    captured: &[CapturedTable],
    roles: &Roles,
) -> Result<Vec<Recorded>, Halt> {
    ledger.roles = roles.clone();
    let mut recorded = Vec::new();
    for captured in captured {
        let (Ok(changes), table) =
            (&captured.changes, ledger.table(&captured.table, &captured.shown_as))
        else {
            continue;
        };
        let rows = &mut ledger.tables[table];
        rows.replaced_earlier =
            changes.iter().filter_map(|change| Some(change.before.as_ref()?.ctid)).collect();
        let entries =
            changes.iter().map(|change| Some(rows.track(change.after.clone()?))).collect();
        recorded.push(Recorded {
            table,
            key: captured.table.key.clone(),
            changes: changes.clone(),
            entries,
            key_holders: Vec::new(),
        });
    }
    let mut obstacles = Obstacles::default();
    goals::set(ledger, &recorded, &|_| false, &mut obstacles);
    obstacles.into_result()?;
    note_kept_values(ledger, &recorded, steps.state());
    try_other_rows(steps, ledger).await?;
    try_future_times(steps, ledger).await?;
    withhold_computed_columns(steps, ledger).await?;
    converge(steps, ledger, &|_, _| false).await?;
    Ok(recorded)
}

/// A stamp is set by every update. So a column is none if the write has left another value in any row.
fn note_kept_values(ledger: &mut Ledger, recorded: &[Recorded], state: &WriterState) {
    for table in recorded {
        let rows = &mut ledger.tables[table.table];
        let updates = table.changes.iter().filter_map(|it| it.old_row().zip(it.new_row()));
        for (before, after) in updates.filter(|(before, after)| before != after) {
            for (at, history) in rows.columns.iter_mut().enumerate() {
                let (column, values) = (&rows.table.columns[at], [before.cell(at), after.cell(at)]);
                history.has_kept_value =
                    history.has_kept_value || !roles::may_be_stamped(column, values, state);
            }
        }
    }
}

/// In the write's own rows, a time that a trigger sets only with a new password looks like a stamp. In a row that
/// still has its old time, an update that changes nothing tells the two apart.
async fn try_other_rows(steps: &mut Steps<'_, '_>, ledger: &mut Ledger) -> Result<(), Halt> {
    for table in 0..ledger.tables.len() {
        let (about, rows) = (ledger.tables[table].table.clone(), &ledger.tables[table]);
        let is_in_doubt = |&at: &usize| {
            let history = rows.columns[at];
            history.is_updated_by_write
                && !history.has_kept_value
                && !names::is_named_for_stamps(&about.columns[at])
        };
        let columns = Vec::from_iter((0..about.columns.len()).filter(is_in_doubt));
        if columns.is_empty() || !about.triggers.before_update {
            continue;
        }
        let known = rows.rows.iter().filter_map(|row| Some(row.now.as_ref()?.ctid));
        let condition = |_, sql: &mut _| {
            statements::any_other_row(sql, known.clone());
            Ok(())
        };
        let found = steps.find(std::slice::from_ref(&about), condition, false).await?;
        let Some(other) = found.into_iter().flatten().flatten().next() else { continue };
        let (before, entry) = (other.row.clone(), ledger.tables[table].track(other));
        let Some(after) = probe(steps, ledger, table, (entry, columns[0]), &before).await? else {
            continue;
        };
        for at in columns {
            let values = [before.cell(at), after.cell(at)];
            ledger.tables[table].columns[at].has_kept_value =
                !roles::may_be_stamped(&about.columns[at], values, steps.state());
        }
    }
    Ok(())
}

/// The write may have set a time to the present itself, and a trigger that raises past times would then pass for
/// one that stamps. Unlike that, it lets a future time stand.
async fn try_future_times(steps: &mut Steps<'_, '_>, ledger: &mut Ledger) -> Result<(), Halt> {
    for table in 0..ledger.tables.len() {
        let (about, rows) = (ledger.tables[table].table.clone(), &ledger.tables[table].rows);
        let entry = rows.iter().position(|row| matches!(row.goal, Goal::Restore(_)));
        let Some(entry) = entry.filter(|_| about.triggers.before_update) else { continue };
        for (at, column) in about.columns.iter().enumerate() {
            if roles::is_time(column)
                && !names::is_named_for_updates(column)
                && !ledger.tables[table].columns[at].has_kept_value
                && let Some(now) = ledger.tables[table].rows[entry].current()
            {
                let future = now.cells().map(|_| Cell::Text("2999-01-01")).collect();
                let values = now.with_cells_of(&future, &[at]);
                let stored = probe(steps, ledger, table, (entry, at), &values).await?;
                ledger.tables[table].columns[at].has_kept_value =
                    stored.is_some_and(|row| !roles::is_now(column, row.cell(at), steps.state()));
            }
        }
    }
    Ok(())
}

/// A `BEFORE` trigger may compute a column from others of its row, as it does a total or a search vector. To
/// find such columns, one row is put back on trial without each column in turn.
async fn withhold_computed_columns(steps: &mut Steps<'_, '_>, ledger: &mut Ledger) -> Result<()> {
    let (mut tried, mut statements) = (Vec::new(), Vec::new());
    for (table, rows) in
        ledger.tables.iter().enumerate().filter(|(_, it)| it.table.triggers.before_update)
    {
        let plain = |at: usize| {
            let mut columns = rows.remaining(&rows.rows[at]);
            columns.retain(|&column| rows.roles[column] == Role::Plain);
            columns
        };
        let is_own = |at: &usize| {
            matches!(rows.rows[*at].goal, Goal::Restore(_))
                && rows.rows[*at].origin.0 != Author::Trigger
        };
        let Some((entry, columns)) =
            (0..rows.rows.len()).filter(is_own).map(|at| (at, plain(at))).find(|it| it.1.len() > 1)
        else {
            continue;
        };
        for &omitted in columns.iter().rev().take(MOST_COLUMNS_TRIED) {
            let others =
                Vec::from_iter(columns.iter().copied().filter(|&column| column != omitted));
            statements.push(statements::omitting(rows, entry, &others, omitted)?);
            tried.push((table, omitted));
        }
    }
    if !statements.is_empty() {
        for ((table, column), is_back) in
            tried.into_iter().zip(steps.try_each(statements, Trials::Apart).await?)
        {
            ledger.tables[table].columns[column].is_withheld = is_back;
        }
    }
    Ok(())
}

/// The roles that a rehearsal has shown, once it has converged.
pub fn roles(ledger: &mut Ledger) -> Roles {
    for table in 0..ledger.tables.len() {
        for column in derived_columns(&ledger.tables[table]) {
            ledger.set_role(table, column, Role::Derived);
        }
    }
    let mut found = ledger.roles.clone();
    for rows in &ledger.tables {
        let is_repaired =
            |at: &usize| rows.columns[*at].is_repaired && rows.roles[*at] == Role::Plain;
        (0..rows.roles.len())
            .filter(is_repaired)
            .for_each(|at| found.set(&rows.table, at, Role::Repaired));
        if rows.has_regained_rows {
            found.set_for_rows(&rows.table, Role::Repaired);
        } else if !rows.has_written_rows
            && rows.rows.iter().any(|row| matches!(row.goal, Goal::Insert(..)))
        {
            found.set_for_rows(&rows.table, Role::Derived);
        }
    }
    found
}

/// Settles for each row whose author was in doubt whether it is a log.
pub fn name_logs(ledger: &Ledger, captured: &mut [CapturedTable], recorded: &[Recorded]) {
    for (captured, recorded) in captured.iter_mut().filter(|it| it.changes.is_ok()).zip(recorded) {
        let inserts = captured.changes.iter_mut().flatten().zip(&recorded.entries);
        for (change, entry) in
            inserts.filter(|(change, _)| change.before.is_none() && change.author == Author::Either)
        {
            let is_log = entry.is_some_and(|at| {
                matches!(ledger.tables[recorded.table].rows[at].goal, Goal::Log(..))
            });
            change.author = if is_log { Author::Trigger } else { Author::Statement };
        }
    }
}

/// The columns that the write has updated, and that have come back in every row without being written. A key
/// or a foreign key says which row is meant, and is never left to the triggers.
fn derived_columns(rows: &TableRows) -> Vec<usize> {
    let table = &rows.table;
    let is_derived = |at: &usize| {
        let history = rows.columns[*at];
        history.is_updated_by_write
            && !history.is_written
            && rows.roles[*at] != Role::Stamp
            && !roles::is_reference(table, *at)
    };
    (0..table.columns.len()).filter(is_derived).collect()
}
