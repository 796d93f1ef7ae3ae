//! Enters a write's rows into the ledger, each with its goal, or finds the later work that is in the way.

use std::collections::{HashMap, HashSet};

use super::goal::{self, Conflict};
use super::ledger::{Goal, Ledger, Loss, RowId, Source, TableRows, rows_at_once};
use super::names;
use super::obstacle::{Cause, Obstacles};
use super::roles::{self, Role};
use crate::db::{Author, Cell, Row, RowChange, RowVersion, Table, pair_for_certain, pair_nearest};

/// One table's changes, in the columns that the table has now.
pub struct Recorded {
    /// Its position in the ledger.
    pub table: usize,
    /// The key that it had at the write.
    pub key: Vec<usize>,
    pub changes: Vec<RowChange>,
    /// For each change, the entry of the row that the write has left, if that is still there.
    pub entries: Vec<Option<usize>>,
    /// The entries of the rows that have the key of one that the write has deleted.
    pub key_holders: Vec<usize>,
}

/// The position that each recorded column has `now`, or `None` for one that has been dropped or changed.
/// `write_xid` tells how old a column's definition is where the record does not.
pub fn match_columns(recorded: &Table, now: &Table, write_xid: u32) -> Vec<Option<usize>> {
    // `ALTER … TYPE int USING v * 100` keeps the type. It shows as a new file and a new row in `pg_attribute`.
    let is_rewritten =
        now.filenode != if recorded.filenode == 0 { now.oid } else { recorded.filenode };
    let matched = recorded.columns.iter().map(|old| {
        let at = now.position(&old.name)?;
        let new = &now.columns[at];
        let is_redefined = match old.xmin {
            0 => (new.xmin.wrapping_sub(write_xid) as i32) > 0,
            xmin => new.xmin != xmin,
        };
        let is_same = (old.type_oid, old.type_modifier, old.is_generated)
            == (new.type_oid, new.type_modifier, new.is_generated)
            && [0, new.number].contains(&old.number)
            && (old.is_hidden || !new.is_hidden);
        (is_same && !(is_rewritten && is_redefined)).then_some(at)
    });
    matched.collect()
}

/// Puts recorded changes into the columns that the table has now. `None` if they need one that is gone.
pub fn into_current_columns(
    mut changes: Vec<RowChange>,
    positions: &[Option<usize>],
    width: usize,
) -> Option<Vec<RowChange>> {
    if positions.iter().copied().eq((0..width).map(Some)) {
        return Some(changes);
    }
    let sources =
        Vec::from_iter((0..width).map(|at| positions.iter().position(|it| *it == Some(at))));
    for change in &mut changes {
        let is_lost = |column: usize| positions[column].is_none();
        if change.updated_columns().into_iter().any(is_lost)
            || change.after.is_none() && positions.contains(&None)
        {
            return None;
        }
        for version in change.before.iter_mut().chain(&mut change.after) {
            version.row = sources
                .iter()
                .map(|it| it.map_or(Cell::Unknown, |at| version.row.cell(at)))
                .collect();
        }
    }
    Some(changes)
}

impl Recorded {
    /// The columns by which a row is found again: its key, or else all that the database does not own.
    pub fn identity(&self, rows: &TableRows) -> Vec<usize> {
        let sample = self.changes.iter().find_map(RowChange::new_row);
        let is_fixed = |&column: &usize| {
            rows.roles[column] == Role::Plain
                && sample.is_none_or(|row| row.cell(column) != Cell::Unknown)
        };
        if self.key.is_empty() {
            (0..rows.roles.len()).filter(is_fixed).collect()
        } else {
            self.key.clone()
        }
    }

    /// The changes whose rows are to be located next. Without a key each search is a scan, so one has to do.
    fn next_changes(&self) -> &[RowChange] {
        let rest = &self.changes[self.entries.len()..];
        if self.key.is_empty() {
            rest
        } else {
            &rest[..rest.len().min(rows_at_once(self.changes.len()))]
        }
    }

    /// The rows to look for next: those that the write has left, and any that has the key of one that it deleted.
    pub fn wanted(&self) -> impl Iterator<Item = &Row> + Clone {
        self.next_changes()
            .iter()
            .filter_map(|it| it.new_row().or(it.old_row().filter(|_| !self.key.is_empty())))
    }

    /// Tells which of the `found` rows is which of the [`Recorded::wanted`].
    pub fn locate(&mut self, rows: &mut TableRows, found: Vec<RowVersion>) {
        let identity = self.identity(rows);
        let mut candidates = HashMap::<_, Vec<_>>::with_capacity(found.len());
        // Without a key, a row that is older than the write can only be a twin of the write's own.
        let written = self.changes.iter().filter_map(|it| Some(it.after.as_ref()?.xmin));
        let first = self.key.is_empty().then(|| written.min()).flatten().filter(|xid| *xid != 0);
        found
            .into_iter()
            .filter(|it| first.is_none_or(|first| it.xmin.wrapping_sub(first) as i32 >= 0))
            .for_each(|it| candidates.entry(it.row.pick(&identity)).or_default().push(it));
        let mut entry = |change: &RowChange| {
            let after = change.after.as_ref()?;
            let twins = candidates.get_mut(&after.row.pick(&identity))?;
            // Among rows that are alike, the write's own is the one with its transaction id.
            let own =
                twins.iter().rev().take(100).position(|it| it.xmin == after.xmin).unwrap_or(0);
            let mut version = twins.swap_remove(twins.len().checked_sub(own + 1)?);
            if version.row == after.row {
                version.row = after.row.clone();
            }
            Some(rows.track(version))
        };
        let entries = Vec::from_iter(self.next_changes().iter().map(&mut entry));
        let deleted =
            self.next_changes().iter().filter(|it| it.after.is_none() && !self.key.is_empty());
        let holders =
            deleted.filter_map(|it| candidates.remove(&it.old_row()?.pick(&identity))).flatten();
        let holders = Vec::from_iter(holders.map(|holder| rows.track(holder)));
        self.entries.extend(entries);
        self.key_holders.extend(holders);
    }

    /// A deleted row's key may be held by a log, or by a row to which the write itself has given it.
    pub fn check_keys(&self, rows: &TableRows, obstacles: &mut Obstacles) {
        if self.key_holders.is_empty() {
            return;
        }
        let own = HashSet::<_>::from_iter(self.entries.iter().flatten());
        let others =
            self.key_holders.iter().filter(|at| !own.contains(at)).map(|&at| &rows.rows[at]);
        for holder in others.filter(|it| !matches!(it.goal, Goal::Log(..))) {
            obstacles.add(rows, Cause::KeyTaken, holder.current(), &[]);
        }
    }

    /// For each column that has changed since the write, a row in which it has and the write's value there.
    /// Such a column is no conflict if it turns out to be a stamp.
    pub fn changed_since(&self, rows: &TableRows) -> Vec<(usize, usize, &Row)> {
        let mut changed = Vec::<(_, _, _)>::new();
        for (change, entry) in self.changes.iter().zip(&self.entries) {
            let (Some(after), &Some(at)) = (change.new_row(), entry) else { continue };
            let Some(now) = rows.rows[at].current().filter(|now| *now != after) else { continue };
            let conflict = match change.old_row() {
                Some(before) => {
                    goal::of_updated(before, after, now, &rows.roles).err().unwrap_or_default()
                }
                None if change.is_logged() && rows.table.foreign_keys.is_empty() => {
                    continue;
                }
                None => goal::conflict_of_inserted(after, now, &rows.roles),
            };
            for column in conflict {
                if changed.iter().all(|known| known.0 != column) {
                    changed.push((column, at, after));
                }
            }
        }
        changed
    }

    /// The entries of the inserted rows in which the `column` has changed since, each with the write's values.
    pub fn inserted_and_changed(&self, rows: &TableRows, column: usize) -> Vec<(usize, &Row)> {
        let inserts = self.changes.iter().zip(&self.entries).filter(|it| it.0.before.is_none());
        let found = inserts.filter_map(|(change, entry)| entry.zip(change.new_row()));
        let has_changed = |&(at, after): &(usize, &Row)| {
            rows.rows[at].current().is_some_and(|now| now.cell(column) != after.cell(column))
        };
        found.filter(has_changed).collect()
    }
}

/// An inserted row goes with whatever somebody has written into a derived column since, and no trial could tell that
/// from the triggers' work. So only a number that the triggers of other rows keep, such as a counter, may have changed.
pub fn distrust_derived(ledger: &mut Ledger, recorded: &Recorded) {
    let table = ledger.tables[recorded.table].table.clone();
    for column in (0..table.columns.len()).filter(|&at| !table.columns[at].is_generated) {
        let rows = &ledger.tables[recorded.table];
        let is_counter = || {
            let mut own = recorded.changes.iter().filter(|it| it.author != Author::Trigger);
            roles::is_quantity(&table, column)
                && own.all(|it| !it.updated_columns().contains(&column))
        };
        if rows.roles[column] == Role::Derived
            && !recorded.inserted_and_changed(rows, column).is_empty()
            && !is_counter()
        {
            ledger.set_role(recorded.table, column, Role::Plain);
        }
    }
}

/// Gives each row its goal. `removes_log` says whether the caller wants a table's log rows removed.
pub fn set(
    ledger: &mut Ledger,
    recorded: &[Recorded],
    removes_log: &dyn Fn(&TableRows) -> bool,
    obstacles: &mut Obstacles,
) {
    let moved = find_moves(ledger, recorded);
    for (index, table) in recorded.iter().enumerate() {
        let removes_log = removes_log(&ledger.tables[table.table]);
        for (at, (change, entry)) in table.changes.iter().zip(&table.entries).enumerate() {
            match moved.get(&(index, at)) {
                None => set_one(ledger, table.table, change, *entry, removes_log, obstacles),
                Some(None) => {}
                Some(&Some(Move { deleted: (other, deleted), is_certain })) => {
                    let (rows, after) = (&ledger.tables[table.table], change.after.as_ref());
                    if let Some((at, after)) = entry.zip(after).filter(|_| !is_certain)
                        && let conflict = later_work_in(rows, at, after)
                        && !conflict.is_empty()
                    {
                        let cause = cause_of(&conflict, &after.row);
                        obstacles.add(rows, cause, Some(&after.row), &conflict);
                        continue;
                    }
                    let from = (recorded[other].table, &recorded[other].changes[deleted]);
                    set_moved(ledger, from, (table.table, change, *entry), obstacles);
                }
            }
        }
    }
}

fn set_one(
    ledger: &mut Ledger,
    table: usize,
    change: &RowChange,
    entry: Option<usize>,
    removes_log: bool,
    obstacles: &mut Obstacles,
) {
    let rows = &mut ledger.tables[table];
    let is_log = change.is_logged();
    let at = match (&change.before, &change.after, entry) {
        (Some(before), None, _) => {
            let at = rows.add(Goal::Insert(before.row.clone(), Loss::ByWrite));
            rows.rows[at].xmin = before.xmin;
            at
        }
        (_, _, None) if is_log => return,
        (_, after, None) => {
            return obstacles.add(rows, Cause::RowGone, after.as_ref().map(|it| &it.row), &[]);
        }
        (None, None, _) => return,
        (None, Some(after), Some(at)) => {
            let conflict = later_work_in(rows, at, after);
            if change.author == Author::Statement && !conflict.is_empty() {
                return obstacles.add(
                    rows,
                    cause_of(&conflict, &after.row),
                    Some(&after.row),
                    &conflict,
                );
            }
            rows.rows[at].goal = Goal::Log(Source::Write, conflict);
            if !is_log || removes_log {
                rows.rows[at].condemn();
            }
            at
        }
        (Some(before), Some(after), Some(at)) => {
            let now = rows.rows[at].current().unwrap_or(&after.row);
            let values = match goal::of_updated(&before.row, &after.row, now, &rows.roles) {
                Ok(values) => values,
                Err(conflict) => {
                    return obstacles.add(rows, Cause::ChangedSince, Some(&after.row), &conflict);
                }
            };
            let updated = change.updated_columns();
            for &column in &updated {
                let history = &mut rows.columns[column];
                (history.is_updated_by_write, history.has_moved) = (true, true);
                if rows.roles[column] == Role::Stamp
                    && values.cell(column) != before.row.cell(column)
                    && !names::is_named_for_updates(&rows.table.columns[column])
                {
                    rows.waived_stamps.entry(column).or_default().push((at, before.row.clone()));
                }
                if values.cell(column) == Cell::Unknown {
                    let moved = roles::difference(before.row.cell(column), after.row.cell(column));
                    rows.moved_by_write.extend(moved.map(|it| ((at, column), it)));
                }
            }
            let row = &mut rows.rows[at];
            row.xmin = if row.xmin == after.xmin { before.xmin } else { 0 };
            row.goal = Goal::Restore(values.clone());
            // No update can set an identity that is GENERATED ALWAYS, so this row is deleted and inserted.
            if updated.iter().any(|&column| rows.table.columns[column].is_always_identity) {
                row.goal = Goal::Remove(after.row.clone(), Conflict::new());
                let again = rows.add(Goal::Insert(values, Loss::ByWrite));
                rows.rows[again].origin = (change.author, change.command);
                ledger.moves.push([RowId { table, row: at }, RowId { table, row: again }]);
            }
            at
        }
    };
    // What the caller has named for removal is no longer in doubt.
    let author =
        if removes_log && change.before.is_none() { Author::Statement } else { change.author };
    rows.rows[at].origin = (author, change.command);
}

/// The columns that forbid the removal of an inserted row. Only its `xmin` can tell whether a column has
/// changed that the record does not have, such as a password that the login may not read.
fn later_work_in(rows: &TableRows, at: usize, after: &RowVersion) -> Conflict {
    let row = &rows.rows[at];
    let Some(now) = row.current() else { return Conflict::new() };
    let mut conflict = goal::conflict_of_inserted(&after.row, now, &rows.roles);
    if row.xmin != after.xmin {
        let cells = after.row.cells().zip(now.cells()).zip(&rows.table.columns).enumerate();
        let unknown = cells.filter(|(_, ((recorded, current), column))| {
            *recorded == Cell::Unknown && *current != Cell::Null && !column.is_generated
        });
        conflict.extend(unknown.map(|(column, _)| column));
    }
    conflict
}

pub fn cause_of(conflict: &Conflict, recorded: &Row) -> Cause {
    match conflict.iter().all(|&column| recorded.cell(column) == Cell::Unknown) {
        true => Cause::MayHaveChanged,
        false => Cause::ChangedSince,
    }
}

/// A change, by the positions of its table and of itself.
type ChangeId = (usize, usize);

/// Where a row has come from.
#[derive(Clone, Copy)]
struct Move {
    deleted: ChangeId,
    /// A guess will do only while the row is as the write left it. Later work could land on another row.
    is_certain: bool,
}

/// An update that moves a row to another partition shows as a delete and an insert by one command. Gives
/// for each such insert its delete, and for each such delete `None`.
fn find_moves(ledger: &Ledger, recorded: &[Recorded]) -> HashMap<ChangeId, Option<Move>> {
    let table = |index: usize| &*ledger.tables[recorded[index].table].table;
    let mut by_command = HashMap::<_, [Vec<(ChangeId, Row)>; 2]>::new();
    for index in (0..recorded.len()).filter(|&index| table(index).is_partition()) {
        let first =
            (0..index).find(|&other| table(other).root == table(index).root).unwrap_or(index);
        for (at, change) in recorded[index].changes.iter().enumerate() {
            if let (Some(row), None) | (None, Some(row)) = (change.old_row(), change.new_row()) {
                let sides = by_command.entry((first, change.command)).or_default();
                let row = by_names(row, table(index), table(first));
                sides[usize::from(change.before.is_none())].push(((index, at), row));
            }
        }
    }
    let mut moved = HashMap::new();
    for [deleted, inserted] in by_command.into_values() {
        let [old, new] =
            [&deleted, &inserted].map(|side| Vec::from_iter(side.iter().map(|(_, row)| row)));
        let certain = pair_for_certain(&old, &new);
        let (paired_old, paired_new): (HashSet<_>, HashSet<_>) = certain.iter().copied().unzip();
        let [rest_old, rest_new] =
            [(&old, paired_old), (&new, paired_new)].map(|(rows, paired)| {
                Vec::from_iter((0..rows.len()).filter(|at| !paired.contains(at)))
            });
        let guessed = pair_nearest(
            &Vec::from_iter(rest_old.iter().map(|&at| old[at])),
            &Vec::from_iter(rest_new.iter().map(|&at| new[at])),
        );
        let guessed = guessed.into_iter().map(|(from, to)| (rest_old[from], rest_new[to], false));
        for (from, to, is_certain) in
            certain.into_iter().map(|(from, to)| (from, to, ledger.only_updates)).chain(guessed)
        {
            let (deleted, to) = (deleted[from].0, inserted[to].0);
            if deleted.0 != to.0 {
                moved.extend([(deleted, None), (to, Some(Move { deleted, is_certain }))]);
            }
        }
    }
    moved
}

fn set_moved(
    ledger: &mut Ledger,
    (source, deleted): (usize, &RowChange),
    (table, inserted, entry): (usize, &RowChange, Option<usize>),
    obstacles: &mut Obstacles,
) {
    let (old_table, rows) = (ledger.tables[source].table.clone(), &mut ledger.tables[table]);
    let (Some(before), Some(after)) = (deleted.old_row(), inserted.new_row()) else { return };
    let Some((at, now)) = entry.and_then(|at| Some((at, rows.rows[at].current()?.clone()))) else {
        return obstacles.add(rows, Cause::RowGone, Some(after), &[]);
    };
    let values = match goal::of_updated(
        &by_names(before, &old_table, &rows.table),
        after,
        &now,
        &rows.roles,
    ) {
        Ok(values) => by_names(&values, &rows.table, &old_table),
        Err(conflict) => return obstacles.add(rows, Cause::ChangedSince, Some(after), &conflict),
    };
    let origin = (Author::Statement, inserted.command);
    (rows.rows[at].goal, rows.rows[at].origin) = (Goal::Remove(now, Conflict::new()), origin);
    let again = ledger.tables[source].add(Goal::Insert(values, Loss::ByWrite));
    ledger.tables[source].rows[again].origin = origin;
    ledger.moves.push([RowId { table, row: at }, RowId { table: source, row: again }]);
}

/// A row of one partition in the columns of another, which can stand in another order.
pub fn by_names(row: &Row, from: &Table, to: &Table) -> Row {
    to.columns
        .iter()
        .map(|it| from.position(&it.name).map_or(Cell::Unknown, |at| row.cell(at)))
        .collect()
}
