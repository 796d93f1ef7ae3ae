//! Which of a write's changes an undo takes back, and which of the rows that it inserted stay.

use std::collections::HashSet;

use crate::base::names::TableName;
use crate::db::{Author, CapturedTable, Cell, Row, RowChange, Versions};

/// A row may take a part of one statement, and each value takes one of its 65,535 parameters.
const MOST_ROWS: usize = 2000;
const MOST_VALUES: usize = 60_000;

pub struct Reversal<'r>(pub(super) Vec<TableReversal<'r>>);

pub(super) struct TableReversal<'r> {
    pub table: &'r CapturedTable,
    pub versions: &'r Versions,
    /// Those to take back.
    pub changes: Vec<RowChange<'r>>,
    /// Rows that a trigger has inserted, such as a history.
    pub staying: Vec<&'r Row>,
}

/// `None` if a write with these rows can be undone.
pub fn why_irreversible(tables: &[CapturedTable]) -> Option<&'static str> {
    let Ok(all) = tables.iter().map(|table| table.versions.as_ref()).collect::<Result<Vec<_>, _>>()
    else {
        return Some("some of its rows could not be captured");
    };
    if tables.iter().any(|table| table.has_rule) {
        return Some("one of its tables has a rule, which would change what an undo does");
    }
    // Rows pair by their key. After `SET id = id - 1` an undo would move values between rows and leave
    // the keys, so a row that has since come to refer to one would then refer to another.
    if all.iter().any(|versions| versions.has_shifted_keys) {
        return Some("rows have taken over each other's keys");
    }
    let has_hidden = |versions: &Versions| versions.columns.iter().any(|it| it.is_hidden);
    if all.iter().any(|it| has_hidden(it) && (it.risks_hidden_values || it.key.is_empty())) {
        return Some("its rows have values in hidden columns, which no undo could put back");
    }
    let cells = || all.iter().flat_map(|versions| versions.cells());
    let rows: usize = all.iter().map(|it| it.old.len().max(it.new.len())).sum();
    if cells().any(|cell| matches!(cell, Some(Cell::Long { .. }))) {
        return Some("a value in its rows has over 1 MB");
    }
    (rows > MOST_ROWS || cells().count() > MOST_VALUES)
        .then_some("it has changed over 2,000 rows or 60,000 values")
}

impl<'r> Reversal<'r> {
    /// `remove` tells the tables that the caller has named, if it has said which. Where it has to say,
    /// the error lists those to choose from.
    pub fn new(
        tables: &'r [CapturedTable],
        remove: Option<&dyn Fn(&CapturedTable) -> bool>,
    ) -> Result<Self, Vec<&'r TableName>> {
        let step = |table: &'r CapturedTable| {
            let versions = table.versions.as_ref().ok()?;
            Some(TableReversal {
                table,
                versions,
                changes: without_updated_identities(versions, changes(table, versions)),
                staying: Vec::new(),
            })
        };
        let mut steps = Vec::from_iter(tables.iter().filter_map(step));
        // A row that has moved to another key or partition shows as deleted and inserted, and must not
        // stay beside its old self.
        let with_deletes =
            steps.iter().filter(|step| step.changes.iter().any(|it| it.after.is_none()));
        let with_deletes = Vec::from_iter(with_deletes.map(|step| &step.table.root));
        let is_doubtful =
            |change: &RowChange| change.before.is_none() && change.author != Author::Statement;
        let may_stay = |step: &TableReversal| {
            !with_deletes.contains(&&step.table.root)
                && !remove.is_some_and(|is_named| is_named(step.table))
        };
        let undecided = steps.iter().filter(|step| {
            may_stay(step)
                && step.changes.iter().any(|it| it.before.is_none() && it.author == Author::Either)
        });
        let undecided = Vec::from_iter(undecided.map(|step| &step.table.name));
        if remove.is_none() && !undecided.is_empty() {
            return Err(undecided);
        }

        // A row that refers to a removed one cannot stay, and takes those with it that refer to it.
        let mut keeping: HashSet<_> =
            steps.iter().filter(|step| may_stay(step)).map(|step| step.table.oid).collect();
        loop {
            let loses_rows = |step: &&TableReversal| {
                let mut inserts = step.changes.iter().filter(|it| it.before.is_none());
                inserts.any(|it| !is_doubtful(it) || !keeping.contains(&step.table.oid))
            };
            let losing: HashSet<_> =
                steps.iter().filter(loses_rows).map(|step| step.table.oid).collect();
            let count = keeping.len();
            for step in steps
                .iter()
                .filter(|step| step.versions.references.iter().any(|it| losing.contains(it)))
            {
                keeping.remove(&step.table.oid);
            }
            if keeping.len() == count {
                break;
            }
        }
        for step in steps.iter_mut().filter(|step| keeping.contains(&step.table.oid)) {
            step.staying = step
                .changes
                .extract_if(.., |it| is_doubtful(it))
                .filter_map(|it| it.after)
                .collect();
        }
        Ok(Self(steps))
    }
}

/// A row whose key has changed, or that has none, shows as deleted and inserted. Where all were
/// updated, each is paired with the one that is most like it. Undoing that as an update takes half as
/// many rows, and sets off nothing that a delete would.
fn changes<'r>(table: &CapturedTable, versions: &'r Versions) -> Vec<RowChange<'r>> {
    let mut changes = versions.changes();
    let count = |is_it: fn(&RowChange) -> bool| changes.iter().filter(|it| is_it(it)).count();
    if !table.is_only_updated || count(|it| it.before.is_none()) != count(|it| it.after.is_none()) {
        return changes;
    }
    let mut new =
        Vec::from_iter(changes.extract_if(.., |it| it.before.is_none()).filter_map(|it| it.after));
    for change in changes.iter_mut().filter(|it| it.after.is_none()) {
        let distance = |row: &Row| {
            row.iter().zip(change.before.into_iter().flatten()).filter(|(a, b)| a != b).count()
        };
        let nearest = (0..new.len()).min_by_key(|&at| distance(new[at]));
        change.after = nearest.map(|at| new.remove(at));
    }
    changes
}

/// No update can set an identity that is `GENERATED ALWAYS`, so such a row is deleted and inserted.
fn without_updated_identities<'r>(
    versions: &Versions,
    changes: Vec<RowChange<'r>>,
) -> Vec<RowChange<'r>> {
    let split = |change: RowChange<'r>| {
        let is_moved = change.before.zip(change.after).is_some_and(|(old, new)| {
            versions
                .columns
                .iter()
                .zip(old.iter().zip(new))
                .any(|(it, (a, b))| it.is_always_identity && a != b)
        });
        match is_moved {
            true => vec![RowChange { after: None, ..change }, RowChange { before: None, ..change }],
            false => vec![change],
        }
    };
    changes.into_iter().flat_map(split).collect()
}
