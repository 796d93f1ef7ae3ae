//! The rows that an undo keeps track of: what each is now, and what it should be.
//!
//! These are the rows of the record, and every row that the undo's triggers and cascades have reached.
//! A row keeps its entry through all its versions.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::goal::{self, Conflict};
use super::roles::{Role, Roles};
use crate::base::names::TableName;
use crate::db::{
    Author, CapturedTable, Ctid, KnownRows, Row, RowChange, RowVersion, Table, Unseen, comparable,
    pair_replaced,
};

#[derive(Clone, Default)]
pub struct Ledger {
    pub tables: Vec<TableRows>,
    /// What the records have said, and what has been found out since.
    pub roles: Roles,
    /// A row to remove and one to insert that are really one row, which has to go back to its partition.
    pub moves: Vec<[RowId; 2]>,
    /// The tables whose structure this transaction has put back, with their OIDs now. Their columns go by name.
    pub restored: BTreeMap<TableName, u32>,
    /// The tables that it has locked or written before this ledger began, and whose rows are not in it yet.
    pub unread: BTreeSet<u32>,
    /// Whether the write may be made again on trial, as `redo` has it.
    pub may_try_redo: bool,
    /// The write's statements were all `UPDATE`s. Any other can delete one row and insert an unrelated one.
    pub only_updates: bool,
    /// Grows with each table whose changes are absorbed.
    pub steps: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowId {
    pub table: usize,
    pub row: usize,
}

#[derive(Clone)]
pub struct TableRows {
    pub table: Arc<Table>,
    pub shown_as: TableName,
    pub rows: Vec<TrackedRow>,
    pub roles: Vec<Role>,
    pub columns: Vec<ColumnHistory>,
    /// The rows that triggers have added while the login could not read them.
    pub unseen: Option<Unseen>,
    /// How many of those the undo of the current record has caused.
    pub unseen_log_rows: u64,
    /// The rows that the write's triggers have logged here, each with how often. They stay, so they are not looked for.
    pub unlocated_log_rows: HashMap<Row, usize>,
    /// By entry and column, how far the write had moved a derived number that has changed since.
    pub moved_by_write: HashMap<(usize, usize), i128>,
    /// By column, the entries in which only its role as a stamp has spared a conflict, each with its row before the write.
    pub waived_stamps: BTreeMap<usize, Vec<(usize, Row)>>,
    /// A step has had to insert rows here, or to give values to rows that triggers had brought back.
    pub has_written_rows: bool,
    /// Rows that the undo's triggers had made for the current record have had to make way for the old ones.
    pub has_dropped_substitutes: bool,
    /// A step has inserted rows that the undo's own triggers had deleted.
    pub has_regained_rows: bool,
    /// The committed versions that the transaction had replaced before the first step.
    pub replaced_earlier: Vec<Ctid>,
    by_ctid: HashMap<Ctid, usize>,
}

/// What has happened to a column in the write that is being undone, and in its undo.
#[derive(Clone, Copy, Default)]
pub struct ColumnHistory {
    pub is_updated_by_write: bool,
    /// An update of the write or the undo has given it another value.
    pub has_moved: bool,
    /// An update has left it with a value that no trigger has stamped.
    pub has_kept_value: bool,
    /// The undo has had to write it in a row that the write updated, or did not touch.
    pub is_written: bool,
    /// It has had to be written in a row where the write had left it alone.
    pub is_repaired: bool,
    /// A step has written it over the time of the undo's own transaction.
    pub has_had_time_reset: bool,
    /// The undo lets stand what its triggers have made of it in some row, because of later work.
    pub follows_triggers: bool,
    /// The rows in which the write has ended a period with it, and the undo leaves that.
    pub periods_left_closed: u64,
    /// A rehearsal writes it only if it does not come back by itself.
    pub is_withheld: bool,
}

#[derive(Clone)]
pub struct TrackedRow {
    /// As the undo found it. `None` if it was not there.
    pub first: Option<RowVersion>,
    /// Its values when the undo of the current record began.
    pub start: Option<Row>,
    pub now: Option<RowVersion>,
    pub goal: Goal,
    /// Who has changed it in the write, and by which command.
    pub origin: (Author, u32),
    /// Who has changed it in the undo, and in which step.
    pub undone_by: Option<(Author, u32)>,
    /// The transaction whose version it stands for. Undoing an update gives the row a new `xmin`, and yet
    /// it is then the version before that update.
    pub xmin: u32,
    pub attempts: Option<Box<Attempts>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// The write has not changed it, so it has to end with these values, which it had.
    Keep(Row),
    /// The write has updated it.
    Restore(Row),
    /// It has to be inserted, and then to have these values.
    Insert(Row, Loss),
    /// It has to go, with the values that it had. Later work in it forbids that.
    Remove(Row, Conflict),
    /// A trigger has inserted it. It stays as the triggers leave it, unless it turns out to be in the way.
    Log(Source, Conflict),
    /// It is gone, and that is right.
    Gone,
}

/// Who has deleted a row that has to be inserted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    ByWrite,
    /// A trigger or cascade of the undo has taken a row that has to stay.
    ByUndo,
}

/// Whose trigger has inserted a log's row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Write,
    Undo,
    /// A newer write that the same call has undone, or its undo.
    Newer,
}

/// How a row has answered the undo's statements.
#[derive(Clone, Default)]
pub struct Attempts {
    /// These columns did not take their value when they were written with others.
    pub resisting: Vec<usize>,
    /// These did not take it when they were written alone.
    pub stuck: Vec<usize>,
    /// These are derived in other rows, but here the triggers have overwritten later work, which has to come back.
    pub overwritten: Vec<usize>,
    /// The inserts or deletes that had no effect on it.
    pub misses: u8,
}

/// How many of a table's `rows` one query or step takes on. Each needs several copies of its rows in memory,
/// and each is followed by a look at all rows, so there must be neither too few of them nor too many.
pub fn rows_at_once(rows: usize) -> usize {
    rows.div_ceil(20).max(5000)
}

impl Goal {
    /// The values that the row has to end with, if it has to stay.
    pub fn values(&self) -> Option<&Row> {
        match self {
            Self::Keep(values) | Self::Restore(values) | Self::Insert(values, _) => Some(values),
            Self::Remove(..) | Self::Log(..) | Self::Gone => None,
        }
    }
}

impl TrackedRow {
    pub fn current(&self) -> Option<&Row> {
        self.now.as_ref().map(|version| &version.row)
    }

    /// Whether the column had its goal's value before the undo, so that only the undo can have set it wrong.
    pub fn needs_no_change_in(&self, column: usize) -> bool {
        let both = self.start.as_ref().zip(self.goal.values());
        both.is_some_and(|(start, goal)| start.cell(column) == goal.cell(column))
    }

    pub fn attempts(&mut self) -> &mut Attempts {
        self.attempts.get_or_insert_default()
    }

    /// Marks a log's row for removal.
    pub fn condemn(&mut self) {
        if let (Goal::Log(_, conflict), Some(now)) = (&mut self.goal, &self.now) {
            self.goal = Goal::Remove(now.row.clone(), std::mem::take(conflict));
        }
    }
}

impl TableRows {
    pub fn new(table: &Arc<Table>, shown_as: &TableName, roles: &Roles) -> Self {
        Self {
            table: table.clone(),
            shown_as: shown_as.clone(),
            rows: Vec::new(),
            roles: roles.of(table),
            columns: vec![ColumnHistory::default(); table.columns.len()],
            unseen: None,
            unseen_log_rows: 0,
            unlocated_log_rows: HashMap::new(),
            moved_by_write: HashMap::new(),
            waived_stamps: BTreeMap::new(),
            has_written_rows: false,
            has_dropped_substitutes: false,
            has_regained_rows: false,
            replaced_earlier: Vec::new(),
            by_ctid: HashMap::new(),
        }
    }

    /// The entry of a row that is there, which is made if need be.
    pub fn track(&mut self, version: RowVersion) -> usize {
        if let Some(&known) = self.by_ctid.get(&version.ctid) {
            return known;
        }
        let goal = match self.unlocated_log_rows.get_mut(&version.row).filter(|count| **count > 0) {
            Some(count) => {
                *count -= 1;
                Goal::Log(Source::Write, Conflict::new())
            }
            None => Goal::Keep(version.row.clone()),
        };
        let at = self.add(goal);
        self.rows[at].start = Some(version.row.clone());
        (self.rows[at].first, self.rows[at].xmin) = (Some(version.clone()), version.xmin);
        self.set_version(at, Some(version));
        at
    }

    /// Makes the entry of a row that is not there.
    pub fn add(&mut self, goal: Goal) -> usize {
        let origin = (Author::Trigger, u32::MAX);
        self.rows.push(TrackedRow {
            first: None,
            start: None,
            now: None,
            goal,
            origin,
            undone_by: None,
            xmin: 0,
            attempts: None,
        });
        self.rows.len() - 1
    }

    /// Returns the version that the row had.
    pub fn set_version(
        &mut self,
        at: usize,
        mut version: Option<RowVersion>,
    ) -> Option<RowVersion> {
        let row = &mut self.rows[at];
        row.now.as_ref().map(|old| self.by_ctid.remove(&old.ctid));
        if let Some(new) = &mut version {
            self.by_ctid.insert(new.ctid, at);
            // A row that has met its goal can share those bytes.
            new.row =
                row.goal.values().filter(|goal| **goal == new.row).unwrap_or(&new.row).clone();
        }
        std::mem::replace(&mut row.now, version)
    }

    /// The columns in which a row that is there still misses its goal.
    pub fn remaining(&self, row: &TrackedRow) -> Vec<usize> {
        let (Some(now), Some(goal)) = (row.current(), row.goal.values()) else { return Vec::new() };
        if now == goal {
            return Vec::new();
        }
        let mut columns =
            goal::remaining(now, goal, &self.roles, matches!(row.goal, Goal::Insert(..)));
        let overwritten = row.attempts.iter().flat_map(|it| &it.overwritten);
        columns.extend(overwritten.filter(|&&column| now.cell(column) != goal.cell(column)));
        columns.retain(|&column| !self.table.columns[column].is_generated);
        columns
    }

    /// Whether triggers keep these rows as a whole, and have rebuilt what later work had left here. What they make
    /// then counts that work too, so it takes the place of the rows that the write's triggers have deleted.
    pub fn is_rebuilt(&self, roles: &Roles) -> bool {
        roles.of_rows(&self.table) == Role::Derived
            && self.has_log_from(Source::Undo)
            && self.replaced_rows() > 0
    }

    /// How many rows the undo's triggers have deleted that the write had not made.
    pub fn replaced_rows(&self) -> usize {
        let is_replaced = |row: &&TrackedRow| {
            row.start.is_some() && matches!(row.goal, Goal::Insert(_, Loss::ByUndo) | Goal::Gone)
        };
        self.rows.iter().filter(is_replaced).count()
    }

    pub fn has_log_from(&self, source: Source) -> bool {
        self.rows
            .iter()
            .any(|row| matches!(row.goal, Goal::Log(its, _) if its == source) && row.now.is_some())
    }
}

impl Ledger {
    /// The position of a table, which is added if need be.
    pub fn table(&mut self, table: &Arc<Table>, shown_as: &TableName) -> usize {
        self.tables.iter().position(|known| known.table.oid == table.oid).unwrap_or_else(|| {
            self.tables.push(TableRows::new(table, shown_as, &self.roles));
            self.tables.len() - 1
        })
    }

    pub fn row(&self, id: RowId) -> &TrackedRow {
        &self.tables[id.table].rows[id.row]
    }

    pub fn row_mut(&mut self, id: RowId) -> &mut TrackedRow {
        &mut self.tables[id.table].rows[id.row]
    }

    pub fn removes_referred_rows(&self) -> bool {
        let referred = self.tables.iter().filter(|it| !it.table.referred_to.is_empty());
        referred.flat_map(|it| &it.rows).any(|row| matches!(row.goal, Goal::Remove(..)))
    }

    pub fn set_role(&mut self, table: usize, column: usize, role: Role) {
        self.roles.set(&self.tables[table].table, column, role);
        self.tables[table].roles[column] = role;
    }

    /// Before the undo of a write: whatever the undo of a newer one has left is now the state to keep.
    pub fn start_record(&mut self, roles: &Roles) {
        self.roles.keep_only_stamps();
        self.roles.extend(roles);
        self.moves.clear();
        for table in &mut self.tables {
            table.roles = self.roles.of(&table.table);
            table.columns.fill(ColumnHistory::default());
            (table.unseen_log_rows, table.unlocated_log_rows, table.moved_by_write) =
                Default::default();
            table.waived_stamps.clear();
            table.has_dropped_substitutes = false;
            for row in &mut table.rows {
                row.goal = match (&row.goal, row.current()) {
                    (_, None) => Goal::Gone,
                    // Later work makes a log's row one to keep like any other.
                    (Goal::Log(_, conflict), _) if conflict.is_empty() => {
                        Goal::Log(Source::Newer, Conflict::new())
                    }
                    (_, Some(now)) => Goal::Keep(now.clone()),
                };
                row.start = row.current().cloned();
                (row.origin, row.attempts) = ((Author::Trigger, u32::MAX), None);
            }
        }
    }

    /// Takes in what one step has changed in a table. `hits` are the versions that its statements have
    /// replaced themselves. Returns the entries of the rows that it has inserted.
    pub fn absorb(
        &mut self,
        table: usize,
        changes: Vec<RowChange>,
        hits: &HashSet<(u32, Ctid)>,
    ) -> Vec<usize> {
        let (step, rows, mut inserted) = (self.steps, &mut self.tables[table], Vec::new());
        for change in changes {
            change
                .updated_columns()
                .into_iter()
                .for_each(|column| rows.columns[column].has_moved = true);
            let is_hit =
                change.before.as_ref().is_some_and(|it| hits.contains(&(rows.table.oid, it.ctid)));
            let at = match change.before {
                Some(before) => rows.track(before),
                None => {
                    inserted.push(rows.rows.len());
                    rows.add(Goal::Log(Source::Undo, Conflict::new()))
                }
            };
            rows.set_version(at, change.after);
            let row = &mut rows.rows[at];
            let (author, _) = row.undone_by.get_or_insert((Author::Trigger, step));
            if is_hit {
                *author = Author::Statement;
            }
            if let (Goal::Keep(values) | Goal::Restore(values), None) = (&row.goal, &row.now) {
                // What comes back with an insert of ours has not been brought back by triggers.
                if matches!(row.goal, Goal::Restore(_)) {
                    rows.columns.iter_mut().for_each(|it| it.is_written |= it.is_updated_by_write);
                }
                (row.goal, row.attempts) = (Goal::Insert(values.clone(), Loss::ByUndo), None);
            }
        }
        inserted
    }

    /// The rows that refer by a foreign key to certain others. `child` gives the values of a row that is
    /// in question, and `parent` those of a row that counts.
    pub fn referring(
        &self,
        child: impl Fn(&TrackedRow) -> Option<&Row>,
        parent: impl Fn(RowId, &TrackedRow) -> Option<&Row>,
    ) -> Vec<RowId> {
        let mut found = Vec::new();
        for (table, children) in self.tables.iter().enumerate() {
            if children.table.foreign_keys.is_empty()
                || children.rows.iter().all(|row| child(row).is_none())
            {
                continue;
            }
            for key in &children.table.foreign_keys {
                for (at, parents) in
                    self.tables.iter().enumerate().filter(|(_, it)| it.table.is_parent_in(key))
                {
                    let Some([own, referred]) = key.positions(&children.table, &parents.table)
                    else {
                        continue;
                    };
                    let values = parents.rows.iter().enumerate().filter_map(|(row, tracked)| {
                        comparable(
                            &parents.table,
                            parent(RowId { table: at, row }, tracked)?,
                            &referred,
                        )
                    });
                    let values = HashSet::<_>::from_iter(values);
                    let refers = |row: &TrackedRow| {
                        let own = child(row).and_then(|it| comparable(&children.table, it, &own));
                        own.is_some_and(|own| values.contains(&own))
                    };
                    let rows = children.rows.iter().enumerate().filter(|_| !values.is_empty());
                    found.extend(
                        rows.filter(|(_, row)| refers(row)).map(|(row, _)| RowId { table, row }),
                    );
                }
            }
        }
        found
    }

    /// What all steps together have changed, as a capture of the undo would give it.
    pub fn into_changes(self) -> Vec<CapturedTable> {
        let captured = |TableRows { table, shown_as, rows, unseen, .. }| {
            let changed = rows.into_iter().filter(|row: &TrackedRow| row.first != row.now);
            let changes = Vec::from_iter(changed.map(|row| {
                let (author, command) = row.undone_by.unwrap_or((Author::Statement, 0));
                RowChange { before: row.first, after: row.now, author, command }
            }));
            let is_changed = unseen.is_some() || !changes.is_empty();
            let mut captured = CapturedTable {
                shown_as,
                table,
                changes: unseen.map_or(Ok(changes), Err),
                hazard: None,
            };
            pair_replaced(&mut captured, RowChange::is_logged);
            is_changed.then_some(captured)
        };
        self.tables.into_iter().filter_map(captured).collect()
    }
}

impl KnownRows for Ledger {
    fn current(&self, oid: u32) -> Vec<&RowVersion> {
        let tables = self.tables.iter().filter(|it| it.table.oid == oid);
        tables.flat_map(|it| &it.rows).filter_map(|row| row.now.as_ref()).collect()
    }

    fn replaced(&self, oid: u32) -> Vec<Ctid> {
        let Some(table) = self.tables.iter().find(|it| it.table.oid == oid) else {
            return Vec::new();
        };
        let ctid = |version: &Option<RowVersion>| version.as_ref().map(|it| it.ctid);
        let replaced = table.rows.iter().filter(|row| ctid(&row.first) != ctid(&row.now));
        replaced
            .filter_map(|row| ctid(&row.first))
            .chain(table.replaced_earlier.iter().copied())
            .collect()
    }
}
