//! What is not as it was before the write, although its undo may commit.

use std::collections::{BTreeMap, HashMap};

use super::goals::Recorded;
use super::ledger::{Goal, Ledger, RowId, Source, TrackedRow};
use super::roles::Role;
use crate::base::names::TableName;
use crate::db::Row;

const CLOSED: &str = "a history's period stays closed";
const DERIVED: &str = "derived, so later work counts too";

/// How many rows differ, by table, column and cause.
#[derive(Default)]
pub struct Differences(pub BTreeMap<(TableName, Option<String>, &'static str), u64>);

/// What the updated rows were before the write, as far as their goals do not say that.
pub struct Originals(HashMap<RowId, Row>);

impl Originals {
    pub fn of(ledger: &Ledger, recorded: Vec<Recorded>) -> Self {
        let mut originals = HashMap::new();
        for Recorded { table, changes, entries, .. } in recorded {
            let updated = changes
                .into_iter()
                .zip(entries)
                .filter_map(|(change, row)| Some((RowId { table, row: row? }, change.before?.row)));
            originals.extend(
                updated.filter(|(id, before)| ledger.row(*id).goal.values() != Some(before)),
            );
        }
        Self(originals)
    }
}

impl Differences {
    /// Adds those of one record whose undo has converged.
    pub fn add_record(&mut self, ledger: &Ledger, Originals(originals): &Originals) {
        for (table, rows) in ledger.tables.iter().enumerate() {
            let mut counts = BTreeMap::<_, u64>::new();
            let mut compare = |row: &TrackedRow, was: &Row| {
                let stuck = rows.remaining(row);
                for column in row
                    .current()
                    .filter(|now| *now != was)
                    .map(|now| now.differences(was))
                    .unwrap_or_default()
                {
                    let why = match (rows.roles[column], &row.goal) {
                        (Role::Stamp, _) => "a stamp, which triggers set on every update",
                        (Role::Touch, _) => "a time that a trigger has set",
                        _ if stuck.contains(&column) => "accepted as a trigger made it",
                        (Role::Derived, _) => DERIVED,
                        _ if rows.columns[column].follows_triggers => DERIVED,
                        (_, Goal::Keep(_)) => CLOSED,
                        _ => "changed since the write, and kept",
                    };
                    *counts.entry((Some(column), why)).or_default() += 1;
                }
            };
            for (at, row) in rows.rows.iter().enumerate() {
                let usual = if matches!(row.goal, Goal::Keep(_)) {
                    row.start.as_ref()
                } else {
                    row.goal.values()
                };
                originals
                    .get(&RowId { table, row: at })
                    .or(usual)
                    .into_iter()
                    .for_each(|was| compare(row, was));
            }
            for (column, history) in rows.columns.iter().enumerate() {
                *counts.entry((Some(column), CLOSED)).or_default() += history.periods_left_closed;
            }
            let is_left_out = |row: &&TrackedRow| match row.goal {
                Goal::Insert(..) => row.now.is_none(),
                Goal::Gone => row.start.is_some(),
                _ => false,
            };
            let left_out = rows.rows.iter().filter(is_left_out).count() as u64;
            counts.insert(
                (None, "gone, since triggers keep these rows and later work counts too"),
                left_out,
            );
            let logs = |source| {
                let is_log = |row: &&TrackedRow| {
                    matches!(row.goal, Goal::Log(its, _) if its == source) && row.now.is_some()
                };
                rows.rows.iter().filter(is_log).count() as u64
            };
            counts.insert(
                (None, "inserted by the write's triggers, and kept"),
                logs(Source::Write) + rows.unlocated_log_rows.values().sum::<usize>() as u64,
            );
            let is_pruned = |row: &&TrackedRow| {
                matches!(row.goal, Goal::Log(Source::Write, _)) && row.now.is_none()
            };
            let pruned = rows.rows.iter().filter(is_pruned).count() as u64;
            counts.insert(
                (None, "inserted by the write's triggers, and deleted by the undo's"),
                if logs(Source::Undo) > 0 { pruned } else { 0 },
            );
            counts.insert(
                (None, "inserted by a trigger during the undo"),
                logs(Source::Undo) + rows.unseen_log_rows,
            );
            for ((column, why), count) in counts.into_iter().filter(|(_, count)| *count > 0) {
                let column = column.map(|at: usize| rows.table.columns[at].name.clone());
                *self.0.entry((rows.shown_as.clone(), column, why)).or_default() += count;
            }
        }
    }

    pub fn add(&mut self, table: TableName, column: Option<String>, why: &'static str, rows: u64) {
        *self.0.entry((table, column, why)).or_default() += rows;
    }

    /// Adds those of a later batch.
    pub fn absorb(&mut self, later: Self) {
        later.0.into_iter().for_each(|(what, rows)| *self.0.entry(what).or_default() += rows);
    }
}
