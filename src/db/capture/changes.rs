//! The rows that a write has changed, as they were and as they are. Nothing here talks to Postgres.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::row::{Cell, Row, RowVersion};
use super::table::Table;
use crate::base::names::TableName;
use crate::db::rows::types::oid;

/// What a write did to one table.
#[derive(Clone)]
pub struct CapturedTable {
    /// The name that the caller may see: a partition or child can stand under its parent's.
    pub shown_as: TableName,
    pub table: Arc<Table>,
    pub changes: Result<Vec<RowChange>, Unseen>,
    /// Why the changes are not enough to put the table back, although they are all there.
    pub hazard: Option<&'static str>,
}

/// A table whose changed rows could not all be captured.
#[derive(Clone, Copy, Debug)]
pub struct Unseen {
    pub why: &'static str,
    /// The rows that Postgres has counted as inserted, updated and deleted.
    pub counts: [u64; 3],
}

/// One row before and after. At least one of the two is there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowChange {
    pub before: Option<RowVersion>,
    pub after: Option<RowVersion>,
    pub author: Author,
    /// The number, within its transaction, of the first command that changed the row. A cause has a
    /// lower number than its effect.
    pub command: u32,
}

/// What has changed a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Statement,
    /// A trigger, or a cascade in a write that has met triggers.
    Trigger,
    /// Triggers could have fired, and their rows cannot be told from the caller's, as after a function.
    Either,
}

impl CapturedTable {
    /// Those that are captured and leave their row with other values. An update to the same values is none.
    pub fn real_changes(&self) -> impl Iterator<Item = &RowChange> + Clone {
        self.changes.iter().flatten().filter(|change| change.old_row() != change.new_row())
    }

    /// The rows that are inserted, updated and deleted.
    pub fn counts(&self) -> [u64; 3] {
        let mut counts = self.changes.as_ref().err().map_or([0; 3], |unseen| unseen.counts);
        for change in self.real_changes() {
            counts[usize::from(change.before.is_some()) + usize::from(change.after.is_none())] += 1;
        }
        counts
    }
}

impl Unseen {
    pub fn has_only_gained_rows(&self) -> bool {
        self.counts[1] + self.counts[2] == 0
    }
}

impl RowChange {
    pub fn old_row(&self) -> Option<&Row> {
        self.before.as_ref().map(|version| &version.row)
    }

    pub fn new_row(&self) -> Option<&Row> {
        self.after.as_ref().map(|version| &version.row)
    }

    /// Whether a trigger has inserted the row, which makes it a log's.
    pub fn is_logged(&self) -> bool {
        self.before.is_none() && self.author == Author::Trigger
    }

    /// The columns that an update has changed. An insert or a delete has none.
    pub fn updated_columns(&self) -> Vec<usize> {
        self.old_row()
            .zip(self.new_row())
            .map(|(old, new)| old.differences(new))
            .unwrap_or_default()
    }
}

/// Joins each deleted row to an inserted one with the same values in `identity`, as one update.
pub fn pair_by(mut changes: Vec<RowChange>, identity: &[usize]) -> Vec<RowChange> {
    if changes.iter().all(|change| change.after.is_some()) {
        return changes;
    }
    let inserts = Vec::from_iter(changes.extract_if(.., |change| change.before.is_none()));
    let mut deleted = HashMap::<_, Vec<_>>::new();
    if !inserts.is_empty() {
        for (at, change) in changes.iter().enumerate().rev().filter(|(_, it)| it.after.is_none()) {
            deleted.entry(change.old_row().map(|row| row.pick(identity))).or_default().push(at);
        }
    }
    for insert in inserts {
        let twins = deleted.get_mut(&insert.new_row().map(|row| row.pick(identity)));
        match twins.and_then(Vec::pop) {
            Some(at) => changes[at].after = insert.after,
            None => changes.push(insert),
        }
    }
    changes
}

/// A trigger that deletes a row and inserts one with its key has updated it. A statement that does so has put another
/// thing in its place, as when an order gets new lines, and later work on that must not pass to the old one.
pub fn pair_replaced(table: &mut CapturedTable, is_by_trigger: impl Fn(&RowChange) -> bool) {
    let Ok(changes) = &mut table.changes else { return };
    if !table.table.key.is_empty() && changes.iter().any(|it| it.after.is_none()) {
        let own =
            Vec::from_iter(changes.extract_if(.., |it| it.before.is_none() && !is_by_trigger(it)));
        *changes = pair_by(std::mem::take(changes), &table.table.key);
        changes.extend(own);
    }
}

/// Tells which of the `new` rows each of the `old` ones has become, where one update has changed them all. That is
/// certain for a row that differs from every other in the columns whose values the update has left alone.
pub fn pair_for_certain(old: &[&Row], new: &[&Row]) -> Vec<(usize, usize)> {
    let Some(first) = old.first().filter(|_| old.len() == new.len()) else { return Vec::new() };
    let hasher = RandomState::new();
    let values = |rows: &[&Row], at: usize| {
        rows.iter().fold(0, |sum: u64, row| sum.wrapping_add(hasher.hash_one(row.cell(at))))
    };
    let columns = 0..first.cells().count();
    let unchanged = Vec::from_iter(columns.filter(|&at| values(old, at) == values(new, at)));
    let mut alike = HashMap::<_, [Vec<usize>; 2]>::new();
    for (side, rows) in [old, new].into_iter().enumerate() {
        for (at, row) in rows.iter().enumerate() {
            alike.entry(row.pick(&unchanged)).or_default()[side].push(at);
        }
    }
    // Otherwise rows have exchanged their values in one of those columns.
    if alike.values().any(|[old, new]| old.len() != new.len()) {
        return Vec::new();
    }
    let lone = alike.into_values().filter(|[old, _]| old.len() == 1);
    lone.map(|[old, new]| (old[0], new[0])).collect()
}

/// Pairs each of the `wanted` rows with one of the `offered`, as far as there are enough: those that are
/// equal first, and then the most alike. Gives the positions of both.
pub fn pair_nearest(wanted: &[&Row], offered: &[&Row]) -> Vec<(usize, usize)> {
    /// Past so many comparisons, the rows are taken to be in the same order.
    const MOST_COMPARISONS: usize = 1_000_000;
    let mut free = HashMap::<_, Vec<_>>::new();
    offered.iter().enumerate().rev().for_each(|(at, row)| free.entry(*row).or_default().push(at));
    let (mut pairs, mut left) = (Vec::new(), Vec::new());
    for (at, row) in wanted.iter().enumerate() {
        match free.get_mut(row).and_then(Vec::pop) {
            Some(equal) => pairs.push((at, equal)),
            None => left.push(at),
        }
    }
    let mut free = Vec::from_iter(free.into_values().flatten());
    free.sort();
    if left.len() * free.len() > MOST_COMPARISONS {
        pairs.extend(left.into_iter().zip(free));
        return pairs;
    }
    for at in left {
        let distance = |&slot: &usize| wanted[at].differences(offered[free[slot]]).len();
        let nearest = (0..free.len()).min_by_key(distance);
        pairs.extend(nearest.map(|slot| (at, free.remove(slot))));
    }
    pairs
}

/// A row's values in `columns`, without the usual differences that an index ignores: those between `1.0`
/// and `1.00`, and between `Sam` and `sam` in `citext`. `None` if one of them is null or not known.
pub fn comparable(table: &Table, row: &Row, columns: &[usize]) -> Option<Vec<String>> {
    let fold = |&at: &usize| {
        let (column, Cell::Text(text)) = (&table.columns[at], row.cell(at)) else { return None };
        Some(match column.type_oid {
            oid::NUMERIC if text.contains('.') => {
                text.trim_end_matches('0').trim_end_matches('.').into()
            }
            _ if column.operator_schema.is_some() => text.to_lowercase(),
            _ => text.into(),
        })
    };
    columns.iter().map(fold).collect()
}

/// The partitions of one table are judged together, since a value can pass between them.
pub(super) fn mark_handovers(tables: &mut [CapturedTable]) {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    tables
        .iter()
        .enumerate()
        .for_each(|(at, it)| families.entry(it.table.root.clone()).or_default().push(at));
    for members in families.into_values() {
        if hands_over_referred_value(&Vec::from_iter(members.iter().map(|&at| &tables[at]))) {
            tables[members[0]].hazard =
                Some("rows have taken over each other's keys, to which other rows can refer");
        }
    }
}

/// Whether a value that foreign keys refer to has passed from one row to another, as the ids do in
/// `SET id = id - 1`. After an undo, a row that has since come to refer to it would mean another row.
fn hands_over_referred_value(tables: &[&CapturedTable]) -> bool {
    let mut keys = Vec::from_iter(tables.iter().flat_map(|it| &it.table.referred_to));
    keys.sort();
    keys.dedup();
    keys.into_iter().any(|names| {
        let (mut given_up, mut taken) = (HashSet::new(), Vec::new());
        for captured in tables {
            let Some(columns) = captured.table.positions(names) else { continue };
            for change in captured.real_changes() {
                let [old, new] = [change.old_row(), change.new_row()]
                    .map(|row| comparable(&captured.table, row?, &columns));
                if old != new {
                    let is_update = change.before.is_some() && change.after.is_some();
                    given_up.extend(old.map(|value| (value, is_update)));
                    taken.extend(new.map(|value| (value, is_update)));
                }
            }
        }
        // From a deleted row to an inserted one a value may pass, since no undo removes a row that a later one refers to.
        let is_move = tables.len() > 1;
        taken.into_iter().any(|(value, is_update)| {
            given_up.contains(&(value.clone(), true))
                || (is_update || is_move) && given_up.contains(&(value, false))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(text: &str) -> Row {
        text.split(' ').map(Cell::Text).collect()
    }

    #[test]
    fn a_row_that_is_deleted_and_inserted_under_its_key_is_one_update() {
        let version = |text: &str| {
            (!text.is_empty()).then(|| RowVersion {
                row: row(text),
                ctid: Default::default(),
                xmin: 0,
            })
        };
        let change = |[before, after]: [&str; 2]| RowChange {
            before: version(before),
            after: version(after),
            author: Author::Statement,
            command: 0,
        };
        let paired =
            pair_by([["", "2 b"], ["2 a", ""], ["3 a", ""], ["", "4 a"]].map(change).into(), &[0]);
        assert_eq!(paired, [["2 a", "2 b"], ["3 a", ""], ["", "4 a"]].map(change));
    }

    #[test]
    fn rows_pair_for_certain_only_by_what_the_update_has_left_alone() {
        let cases = [
            (["1 ann", "2 bob"], ["1 bob", "0 ann"], vec![(0, 1), (1, 0)]),
            (["1 x a", "2 x b"], ["1 y b", "2 y a"], vec![]),
            (["1 same", "2 same"], ["3 same", "4 same"], vec![]),
        ];
        for (old, new, expected) in cases {
            let mut pairs = pair_for_certain(&old.map(row).each_ref(), &new.map(row).each_ref());
            pairs.sort();
            assert_eq!(pairs, expected, "{old:?}");
        }
    }

    #[test]
    fn equal_rows_pair_before_similar_ones() {
        let [wanted, offered] =
            [["1 a x", "1 a y", "2 b z"], ["2 b w", "1 a y", "1 c x"]].map(|it| it.map(row));
        assert_eq!(pair_nearest(&wanted.each_ref(), &offered.each_ref()), [(1, 1), (0, 2), (2, 0)]);
    }
}
