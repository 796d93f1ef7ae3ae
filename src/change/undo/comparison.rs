//! Compares what an undo has done with what it was meant to do. Nothing here talks to Postgres.

use std::collections::BTreeMap;

use super::reversal::{Reversal, TableReversal};
use crate::base::names::TableName;
use crate::db::oid;
use crate::db::{CapturedTable, Cell, Row, Versions};

/// Why an undo must not commit.
pub struct Objection<'a> {
    pub table: &'a CapturedTable,
    pub why: &'static str,
    /// The rows and the columns that it is about, where that is known.
    pub rows: Vec<&'a Row>,
    pub columns: Vec<&'a str>,
}

/// Something that is not as it was before the write, although the undo may commit.
pub struct Difference {
    pub name: TableName,
    pub column: Option<String>,
    pub rows: usize,
    pub why: &'static str,
}

impl Difference {
    /// Adds it to the differences of earlier batches.
    pub fn add_to(self, known: &mut Vec<Self>) {
        let is_same =
            |it: &&mut Self| (&it.name, &it.column, it.why) == (&self.name, &self.column, self.why);
        match known.iter_mut().find(is_same) {
            Some(same) => same.rows += self.rows,
            None => known.push(self),
        }
    }
}

const RESHAPED: &str = "its structure has changed since the write";
const CHANGED_SINCE: &str = "rows have changed or gone since the write";
const UNTOUCHED: &str = "it would change rows that the write did not touch";
const SPOILT: &str = "rows would not get their old values back, as where a trigger changes them. \
    Naming such a column in accept keeps its wrong value, such as a balance that is reversed twice";

/// `done` are the undo's own rows. `accepts` says whether a column of a table may differ.
pub fn compare<'a>(
    reversal: &Reversal<'a>,
    done: &'a [CapturedTable],
    accepts: &dyn Fn(&TableName, &str) -> bool,
) -> Result<Vec<Difference>, Objection<'a>> {
    let mut differences = Vec::new();
    if let Some(table) = done.iter().find(|table| table.versions.is_err()) {
        return Err(objection(
            table,
            "its rows could not be captured, and so not compared",
            Vec::new(),
        ));
    }
    for step in &reversal.0 {
        let done = done.iter().find(|table| table.oid == step.table.oid);
        // The rows would go back into a partition that has been detached, and its parent would lack them.
        if done.is_some_and(|done| done.root != step.table.root) {
            return Err(objection(step.table, RESHAPED, Vec::new()));
        }
        compare_table(
            step,
            done.and_then(|it| it.versions.as_ref().ok()),
            accepts,
            &mut differences,
        )?;
    }
    for table in
        done.iter().filter(|table| reversal.0.iter().all(|step| step.table.oid != table.oid))
    {
        let changes = Vec::from_iter(table.versions.iter().flat_map(Versions::changes));
        let touched = Vec::from_iter(changes.iter().filter_map(|change| change.before));
        if !touched.is_empty() {
            return Err(objection(table, UNTOUCHED, touched));
        }
        differences.extend(difference(table, None, changes.len(), ADDED));
    }
    Ok(differences)
}

const ADDED: &str = "inserted by a trigger during the undo";

fn compare_table<'a>(
    step: &TableReversal<'a>,
    done: Option<&'a Versions>,
    accepts: &dyn Fn(&TableName, &str) -> bool,
    differences: &mut Vec<Difference>,
) -> Result<(), Objection<'a>> {
    let TableReversal { table, versions, changes, staying } = step;
    if done.is_some_and(|done| done.columns != versions.columns) {
        return Err(objection(table, RESHAPED, Vec::new()));
    }
    let mut taken = Vec::from_iter(done.iter().flat_map(|it| &it.old));
    let mut written = Vec::from_iter(done.iter().flat_map(|it| &it.new));

    // Each row that the write left must be among those that the undo has replaced, unchanged.
    let missing = Vec::from_iter(
        changes.iter().filter_map(|it| it.after).filter(|row| !take(&mut taken, row)),
    );
    if !missing.is_empty() {
        return Err(objection(table, CHANGED_SINCE, missing));
    }
    // Any other row that it has replaced must be back as it was, or have been the write's own.
    taken.retain(|row| !take(&mut written, row));
    let mut staying = staying.clone();
    taken.retain(|row| !take(&mut staying, row));
    if !taken.is_empty() {
        return Err(objection(table, UNTOUCHED, taken));
    }

    let inexact = changes.iter().filter_map(|it| it.before).filter(|row| !take(&mut written, row));
    let (mut excused, mut spoilt) =
        (BTreeMap::<_, usize>::new(), objection(table, SPOILT, Vec::new()));
    for wanted in Vec::from_iter(inexact) {
        let differing =
            |row: &Row| Vec::from_iter((0..row.len()).filter(|&at| row[at] != wanted[at]));
        let has_key = |row: &Row| versions.key.iter().all(|&at| row[at] == wanted[at]);
        let nearest = (0..written.len())
            .filter(|&at| has_key(written[at]))
            .min_by_key(|&at| differing(written[at]).len());
        let Some(row) = nearest.map(|at| written.swap_remove(at)) else {
            return Err(objection(table, "rows would not come back", vec![wanted]));
        };
        for at in differing(row) {
            let column = &versions.columns[at];
            if done.is_some_and(|done| is_own_time(done, column.type_oid, row[at].as_ref())) {
                *excused.entry((&column.name, "holds the time of the undo")).or_default() += 1;
            } else if accepts(&table.name, &column.name) {
                *excused.entry((&column.name, "accepted as it came")).or_default() += 1;
            } else {
                spoilt.columns.push(&column.name);
                spoilt.rows.push(wanted);
            }
        }
    }
    if !spoilt.rows.is_empty() {
        return Err(spoilt);
    }
    // A trigger can turn a delete into an update.
    let is_left = |row: &&Row| {
        written.iter().any(|other| versions.key.iter().all(|&at| other[at] == row[at]))
    };
    let left = changes
        .iter()
        .filter_map(|it| it.after)
        .filter(|_| !versions.key.is_empty())
        .filter(is_left);
    let left = Vec::from_iter(left);
    if !left.is_empty() {
        return Err(objection(table, "a trigger keeps rows that would have to go", left));
    }
    differences.extend(
        excused
            .into_iter()
            .filter_map(|((column, why), rows)| difference(table, Some(column), rows, why)),
    );
    differences.extend(difference(
        table,
        None,
        staying.len(),
        "inserted by the write or its triggers, and kept",
    ));
    differences.extend(difference(table, None, written.len(), ADDED));
    Ok(())
}

/// Takes one row that equals `row` out of `rows`, if there is one.
fn take(rows: &mut Vec<&Row>, row: &Row) -> bool {
    rows.iter().position(|other| *other == row).map(|at| rows.swap_remove(at)).is_some()
}

/// Such as a trigger puts into `updated_at`.
fn is_own_time(done: &Versions, type_oid: u32, cell: Option<&Cell>) -> bool {
    let zones = match type_oid {
        oid::TIMESTAMPTZ => 1,
        oid::TIMESTAMP => 2,
        _ => 0,
    };
    let second = cell.and_then(|cell| cell.start().get(..19));
    done.seconds
        .iter()
        .take(zones)
        .any(|[first, last]| second.is_some_and(|it| **first <= *it && *it <= **last))
}

fn objection<'a>(table: &'a CapturedTable, why: &'static str, rows: Vec<&'a Row>) -> Objection<'a> {
    Objection { table, why, rows, columns: Vec::new() }
}

fn difference(
    table: &CapturedTable,
    column: Option<&String>,
    rows: usize,
    why: &'static str,
) -> Option<Difference> {
    (rows > 0).then(|| Difference { name: table.name.clone(), column: column.cloned(), rows, why })
}
