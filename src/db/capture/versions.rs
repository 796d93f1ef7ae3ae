//! The rows that a write has changed, as they were and as they are. Nothing here talks to Postgres.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Deserialize;

use crate::base::names::TableName;
use crate::db::rows::types::oid;

/// What a write did to one table.
pub struct CapturedTable {
    /// As the caller may see it: a partition or child can stand under its parent's name.
    pub name: TableName,
    pub oid: u32,
    pub real_name: TableName,
    /// The topmost table that it is a partition of, or else itself.
    pub root: TableName,
    /// Every change to it was an update.
    pub is_only_updated: bool,
    pub has_rule: bool,
    /// It or a table that it is a partition of has row security, for whichever login. Or it inherits from
    /// a table, which may have that.
    pub may_have_policies: bool,
    /// Or why they could not be seen.
    pub versions: Result<Versions, &'static str>,
}

#[derive(Default)]
pub struct Versions {
    pub columns: Vec<Column>,
    /// The positions of the columns that tell all rows apart, if there are such.
    pub key: Vec<usize>,
    pub old: Vec<Row>,
    pub new: Vec<Row>,
    /// Of each of `new`.
    pub authors: Vec<Author>,
    /// The tables that its foreign keys refer to.
    pub references: Vec<u32>,
    /// The first and the last second of the transaction, in UTC and in the session's time zone.
    pub seconds: Vec<[String; 2]>,
    pub has_shifted_keys: bool,
    /// The transaction ids that the new rows bear. Only those can tell whether a hidden value has changed since.
    pub xmins: BTreeSet<u32>,
    /// An undo could lose the values of a hidden column, or leave them on the wrong rows.
    pub risks_hidden_values: bool,
}

/// What has written a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Statement,
    Trigger,
    /// Triggers could have fired, and their rows cannot be told from the caller's.
    Either,
}

#[derive(Clone, Deserialize, PartialEq)]
pub struct Column {
    pub name: String,
    /// Under any domain.
    pub type_oid: u32,
    pub type_modifier: i32,
    pub is_generated: bool,
    /// It is an identity that is `GENERATED ALWAYS`, to which no update can give a value.
    pub is_always_identity: bool,
    /// The login that writes may not read it, so NULL stands in for each of its values.
    pub is_hidden: bool,
}

/// `None` is NULL.
pub type Row = Vec<Option<Cell>>;

/// A value. Two are equal exactly when Postgres prints them alike.
#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Cell {
    Whole(String),
    Long { start: String, bytes: u64, digest: String },
}

/// One row before and after. At least one of the two is there.
#[derive(Clone, Copy)]
pub struct RowChange<'a> {
    pub before: Option<&'a Row>,
    pub after: Option<&'a Row>,
    /// It matters only for an inserted row.
    pub author: Author,
}

impl Cell {
    pub fn start(&self) -> &str {
        let (Self::Whole(start) | Self::Long { start, .. }) = self;
        start
    }
}

impl Versions {
    /// The old rows and then the new.
    pub fn cells(&self) -> impl Iterator<Item = &Option<Cell>> {
        self.old.iter().chain(&self.new).flatten()
    }

    pub(super) fn positions(&self, names: &[String]) -> Vec<usize> {
        let position = |name: &String| self.columns.iter().position(|it| it.name == *name);
        names.iter().filter_map(position).collect()
    }

    /// A row's values in these columns, without the usual differences that a unique index ignores: those between
    /// `1.0` and `1.00`, and between `Sam` and `sam` in a type that is not built in, such as `citext`.
    fn as_key(&self, row: &Row, columns: &[usize]) -> Option<Vec<String>> {
        let fold = |&at: &usize| {
            let text = row[at].as_ref()?.start();
            Some(match self.columns[at].type_oid {
                oid::NUMERIC if text.contains('.') => {
                    text.trim_end_matches('0').trim_end_matches('.').into()
                }
                oid::FIRST_USER_OID.. => text.to_lowercase(),
                _ => text.into(),
            })
        };
        columns.iter().map(fold).collect()
    }

    /// Whether an updated row has given up its key to another, or taken over another's. `successors` has
    /// for each old row the position of the new one that it became. A row that has moved between
    /// partitions leaves no such trace, so where some `may_have_moved`, no key may have gone and come back.
    pub(super) fn are_keys_shifted(
        &self,
        successors: &[Option<usize>],
        may_have_moved: bool,
    ) -> bool {
        let key = |row: &Row| self.as_key(row, &self.key);
        let [old, new] =
            [&self.old, &self.new].map(|rows| HashSet::<_>::from_iter(rows.iter().map(key)));
        let is_shifted = |(row, successor): (&Row, &Option<usize>)| {
            let before = key(row);
            match successor.map(|at| key(&self.new[at])) {
                Some(after) => after != before && (new.contains(&before) || old.contains(&after)),
                None => may_have_moved && new.contains(&before),
            }
        };
        !self.key.is_empty() && self.old.iter().zip(successors).any(is_shifted)
    }

    /// For each old row, the position of the new row with its key. A lone updated row needs no key.
    pub(super) fn successors_by_key(&self, is_only_updated: bool) -> Vec<Option<usize>> {
        if is_only_updated && self.old.len() == 1 && self.new.len() == 1 {
            return vec![Some(0)];
        }
        let key = |row| self.as_key(row, &self.key).filter(|key| !key.is_empty());
        let holders: HashMap<_, _> = self.new.iter().map(key).zip(0..).collect();
        self.old.iter().map(|row| holders.get(&Some(key(row)?)).copied()).collect()
    }

    /// Whether a value of these unique `columns` has passed from one row to another.
    pub(super) fn is_handed_over(&self, columns: &[usize], successors: &[Option<usize>]) -> bool {
        // Most foreign keys refer to the key itself, which `are_keys_shifted` covers.
        if !columns.is_empty() && columns == self.key {
            return false;
        }
        let holders = self.new.iter().enumerate();
        let holders: HashMap<_, _> =
            holders.filter_map(|(at, row)| Some((self.as_key(row, columns)?, at))).collect();
        self.old.iter().zip(successors).any(|(row, successor)| {
            self.as_key(row, columns).and_then(|it| holders.get(&it)).is_some_and(|&holder| {
                let has_same_key =
                    self.as_key(row, &self.key) == self.as_key(&self.new[holder], &self.key);
                *successor != Some(holder) && (self.key.is_empty() || !has_same_key)
            })
        })
    }

    /// Pairs old and new rows by their key. Without a key the whole row serves as one, so a changed row
    /// shows as deleted and inserted. A row that ends as it began is no change.
    pub fn changes(&self) -> Vec<RowChange<'_>> {
        let identity = |row: &Row| match self.key.is_empty() {
            true => row.clone(),
            false => self.key.iter().map(|&position| row[position].clone()).collect(),
        };
        let mut unpaired = HashMap::<_, Vec<_>>::new();
        for (position, row) in self.new.iter().enumerate().rev() {
            unpaired.entry(identity(row)).or_default().push(position);
        }
        let mut inserted = BTreeMap::from_iter(self.new.iter().enumerate());
        let mut changes = Vec::new();
        for before in &self.old {
            let position = unpaired.get_mut(&identity(before)).and_then(Vec::pop);
            let after = position.and_then(|position| inserted.remove(&position));
            if after != Some(before) {
                changes.push(RowChange { before: Some(before), after, author: Author::Statement });
            }
        }
        let insert = |(position, row): (usize, _)| RowChange {
            before: None,
            after: Some(row),
            author: self.authors[position],
        };
        changes.extend(inserted.into_iter().map(insert));
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(key: &[usize], old: &[&str], new: &[&str]) -> Vec<String> {
        let rows = |rows: &[&str]| {
            let row = |row: &&str| row.chars().map(|it| Some(Cell::Whole(it.into()))).collect();
            rows.iter().map(row).collect()
        };
        let versions = Versions {
            key: key.into(),
            old: rows(old),
            new: rows(new),
            authors: vec![Author::Statement; new.len()],
            ..Default::default()
        };
        let text = |row: Option<&Row>| {
            let cells = row.into_iter().flatten().flatten();
            String::from_iter(
                cells.map(|cell| if let Cell::Whole(text) = cell { text.as_str() } else { "" }),
            )
        };
        versions
            .changes()
            .iter()
            .map(|it| format!("{}>{}", text(it.before), text(it.after)))
            .collect()
    }

    #[test]
    fn rows_pair_by_their_key_or_else_cancel_out() {
        assert_eq!(
            changes(&[0], &["1a", "2a", "3a"], &["4a", "2b", "1a"]),
            ["2a>2b", "3a>", ">4a"]
        );
        assert_eq!(changes(&[], &["1a", "1a", "2a"], &["1a", "2b"]), ["1a>", "2a>", ">2b"]);
    }
}
