//! The steps that would bring the ledger's rows nearer to their goals, in the order in which to try them.
//!
//! The order only makes the way short, and lets triggers bring back what they can before it is written by
//! hand. What makes the undo right is that it looks again after each step.

use std::collections::{BTreeMap, HashSet};

use super::ledger::{Goal, Ledger, Loss, RowId, TableRows, TrackedRow};
use super::roles::Role;
use crate::db::Author;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Insert,
    /// An update that takes a row back to its partition.
    Move,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Removes what the undo's triggers have made a second time.
    Duplicates,
    Moves,
    /// Inserts what the write's statements have deleted.
    Inserts,
    /// Takes their updates and inserts back.
    Statements,
    /// Deletes rows that others had to stop referring to first.
    FreedRows,
    /// Inserts what the write's triggers and cascades have deleted.
    Cascades,
    /// Takes back the updates of the write's triggers, unless the undo's have done that.
    Triggers,
    /// Puts right what the undo's own triggers have changed.
    Repairs,
    /// Deletes rows that may be a log, once it is clear that no trigger of the undo inserts there.
    DoubtfulRows,
    /// Nothing is left that has to be written.
    End,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub phase: Phase,
    pub action: Action,
    pub table: usize,
    /// The rows, by the columns that an update writes in them, or that an insert has no value for.
    pub rows: BTreeMap<Vec<usize>, Vec<usize>>,
}

impl Step {
    pub fn entries(&self) -> impl Iterator<Item = usize> + '_ {
        self.rows.values().flatten().copied()
    }

    pub fn entries_with_columns(&self) -> impl Iterator<Item = (&Vec<usize>, usize)> {
        self.rows.iter().flat_map(|(columns, entries)| entries.iter().map(move |&at| (columns, at)))
    }

    /// The same step for some of its rows, each with its columns.
    pub fn only<'c>(&self, rows: impl IntoIterator<Item = (&'c Vec<usize>, usize)>) -> Self {
        let mut step = Self { rows: BTreeMap::new(), ..*self };
        rows.into_iter()
            .for_each(|(columns, row)| step.rows.entry(columns.clone()).or_default().push(row));
        step
    }
}

/// None are left exactly when every row has met its goal, or is stuck.
pub fn steps(ledger: &Ledger) -> Vec<Step> {
    let still_referred = still_referred(ledger);
    let doubtful = doubtful_tables(ledger);
    let mut steps = BTreeMap::<_, (u32, Step)>::new();
    let mut add = |phase, action, id: RowId, columns: Vec<usize>| {
        let empty = || (u32::MAX, Step { phase, action, table: id.table, rows: BTreeMap::new() });
        let (command, step) = steps.entry((phase, action, id.table)).or_insert_with(empty);
        *command = ledger.row(id).origin.1.min(*command);
        step.rows.entry(columns).or_default().push(id.row);
    };
    for &[from, to] in ledger.moves.iter().filter(|[from, to]| from.table != to.table) {
        if ledger.row(from).now.is_some()
            && ledger.row(to).now.is_none()
            && ledger.row(from).attempts.is_none()
        {
            add(Phase::Moves, Action::Move, from, Vec::new());
        }
    }
    for (table, rows) in ledger.tables.iter().enumerate() {
        let is_rebuilt = rows.is_rebuilt(&ledger.roles);
        for (at, row) in rows.rows.iter().enumerate() {
            let id = RowId { table, row: at };
            match (&row.goal, &row.now) {
                (Goal::Insert(values, loss), None) => {
                    let phase = match (loss, row.origin.0) {
                        (Loss::ByUndo, _) => Phase::Repairs,
                        (Loss::ByWrite, Author::Trigger) if is_rebuilt => continue,
                        (Loss::ByWrite, Author::Trigger) => Phase::Cascades,
                        (Loss::ByWrite, _) => Phase::Inserts,
                    };
                    add(phase, Action::Insert, id, values.unknown_columns());
                }
                (Goal::Remove(..), Some(_)) => {
                    let phase = match () {
                        () if row.first.is_none() && row.origin.1 == u32::MAX => Phase::Duplicates,
                        () if doubtful.contains(&table) => Phase::DoubtfulRows,
                        () if still_referred.contains(&table) => Phase::FreedRows,
                        () => Phase::Statements,
                    };
                    add(phase, Action::Delete, id, Vec::new());
                }
                _ => update_of(rows, row)
                    .into_iter()
                    .for_each(|(phase, columns)| add(phase, Action::Update, id, columns)),
            }
        }
    }

    // Parents are inserted first. Otherwise children go first, since it is mostly their triggers that keep a
    // parent's counters, unless a parent's key has to change and takes its children along. Among tables that do
    // not refer to each other, a cause has triggers, and a lower command than its effect.
    let depths = depths(ledger);
    let mut steps = Vec::from_iter(steps.into_values());
    steps.sort_by_key(|(command, step)| {
        let (depth, table) = (depths[step.table], &ledger.tables[step.table].table);
        let is_referred = |&at: &usize| {
            table.referred_to.iter().flatten().any(|name| *name == table.columns[at].name)
        };
        let is_parents_first =
            step.action == Action::Insert || step.rows.keys().flatten().any(is_referred);
        (
            step.phase,
            if is_parents_first { depth } else { u32::MAX - depth },
            !table.triggers.any,
            *command,
        )
    });
    steps.into_iter().map(|(_, step)| step).collect()
}

/// The step that would write the values of a table that the undo has left to the triggers, and that are not as they
/// should be. Those are the stamps and, with `copies`, the derived values of the statement's own rows that nobody has
/// touched since.
pub fn given_up(ledger: &Ledger, table: usize, copies: bool) -> Option<Step> {
    let rows = &ledger.tables[table];
    let mut step = Step { phase: Phase::End, action: Action::Update, table, rows: BTreeMap::new() };
    // After a function, a row may have been changed by another table's trigger, as a total is.
    let has_only_triggers =
        ledger.tables.iter().enumerate().all(|(at, it)| at == table || !it.table.triggers.any);
    let is_own = |row: &TrackedRow| {
        row.origin.0 == Author::Statement || row.origin.0 == Author::Either && has_only_triggers
    };
    let owned = (0..rows.roles.len()).filter(|&at| !rows.table.columns[at].is_generated);
    let owned =
        Vec::from_iter(owned.filter(|&at| matches!(rows.roles[at], Role::Stamp | Role::Derived)));
    for (at, row) in rows.rows.iter().enumerate().filter(|_| !owned.is_empty()) {
        let Some((now, goal)) = row.current().zip(row.goal.values()) else { continue };
        let is_untouched = matches!(row.goal, Goal::Restore(_)) && is_own(row) && row.xmin != 0;
        let is_off = |&column: &usize| {
            (rows.roles[column] == Role::Stamp
                || copies && is_untouched && !row.needs_no_change_in(column))
                && goal.cell(column).is_whole()
                && now.cell(column) != goal.cell(column)
        };
        let columns = Vec::from_iter(owned.iter().copied().filter(is_off));
        if !columns.is_empty() {
            step.rows.entry(columns).or_default().push(at);
        }
    }
    (!step.rows.is_empty()).then_some(step)
}

/// Columns are written together at first. One that does not take its value is then written alone, which gets
/// past a trigger that reacts to another column, such as one that sets `paid_at` when the status changes.
fn update_of(rows: &TableRows, row: &TrackedRow) -> Option<(Phase, Vec<usize>)> {
    let mut columns = rows.remaining(row);
    let (mut resisting, is_first) =
        (&[][..], row.undone_by.is_none_or(|(author, _)| author == Author::Trigger));
    if let Some(attempts) = &row.attempts {
        columns.retain(|column| !attempts.stuck.contains(column));
        resisting = &attempts.resisting;
    }
    let alone = *columns.first()?;
    columns.retain(|column| !resisting.contains(column));
    let withholds =
        |column: &usize| rows.columns[*column].is_withheld || row.needs_no_change_in(*column);
    if columns.is_empty() {
        return Some((Phase::Repairs, vec![alone]));
    }
    if !matches!(row.goal, Goal::Restore(_))
        || columns.iter().all(withholds)
        || !is_first && row.attempts.is_some()
    {
        return Some((Phase::Repairs, columns));
    }
    columns.retain(|column| !withholds(column));
    Some((
        if row.origin.0 == Author::Trigger { Phase::Triggers } else { Phase::Statements },
        columns,
    ))
}

/// The tables whose rows must not be deleted yet, since a cascade would take a row that is still to be updated.
fn still_referred(ledger: &Ledger) -> HashSet<usize> {
    let has_deletes = |table: &usize| ledger.tables[*table].rows.iter().any(is_to_delete);
    let is_referred = |table: &usize| {
        let referring = ledger.referring(
            |row| row.current().filter(|_| matches!(row.goal, Goal::Restore(_))),
            |id, row| row.current().filter(|_| id.table == *table && is_to_delete(row)),
        );
        !referring.is_empty()
    };
    (0..ledger.tables.len()).filter(has_deletes).filter(is_referred).collect()
}

fn is_to_delete(row: &TrackedRow) -> bool {
    row.now.is_some() && matches!(row.goal, Goal::Remove(..))
}

/// The tables whose inserted rows may be a log, and whose removal could set nothing off and is needed by no other.
fn doubtful_tables(ledger: &Ledger) -> HashSet<usize> {
    let has_deletes = |table: &usize| ledger.tables[*table].rows.iter().any(is_to_delete);
    let may_be_log = |table: &usize| {
        let rows = &ledger.tables[*table];
        !rows.table.triggers.any
            && rows
                .rows
                .iter()
                .filter(|row| is_to_delete(row))
                .all(|row| row.origin.0 == Author::Either)
    };
    let (mut doubtful, mut certain): (Vec<_>, Vec<_>) =
        (0..ledger.tables.len()).filter(has_deletes).partition(may_be_log);
    while let Some(parent) = certain.pop() {
        certain.extend(doubtful.extract_if(.., |child| refers(ledger, *child, parent)));
    }
    doubtful.into_iter().collect()
}

fn refers(ledger: &Ledger, child: usize, parent: usize) -> bool {
    ledger.tables[child]
        .table
        .foreign_keys
        .iter()
        .any(|key| ledger.tables[parent].table.is_parent_in(key))
}

/// For each table, how many of the others it refers to, directly or not. A parent has fewer than its child.
fn depths(ledger: &Ledger) -> Vec<u32> {
    let count = ledger.tables.len();
    let parents = Vec::from_iter(
        (0..count).map(|child| Vec::from_iter((0..count).filter(|&it| refers(ledger, child, it)))),
    );
    let depth = |table: usize| {
        let (mut reached, mut next) = (HashSet::from([table]), vec![table]);
        while let Some(child) = next.pop() {
            next.extend(parents[child].iter().filter(|parent| reached.insert(**parent)));
        }
        reached.len() as u32
    };
    (0..count).map(depth).collect()
}
