//! What a capture and an undo have to know of a table. `table.sql` reads it.

use serde::Deserialize;

use super::row::{Cell, Row};
use crate::base::error::Result;
use crate::base::names::TableName;
use crate::db::sql::{Ident, Sql};

/// A table that holds rows itself. One that is read from a record has only the parts that a record keeps.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Table {
    pub oid: u32,
    pub name: TableName,
    /// The topmost table that it is a partition of, or else itself.
    pub root: TableName,
    /// Itself and then its ancestors, as a partition or by inheritance.
    pub lineage: Vec<(u32, TableName)>,
    /// It changes whenever the table is rewritten, and is 0 where it is not known.
    pub filenode: u32,
    pub bytes: u64,
    pub columns: Vec<Column>,
    /// The positions of the columns that tell all rows apart, if there are such.
    #[serde(skip)]
    pub key: Vec<usize>,
    pub(super) key_names: Option<Vec<String>>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The columns that each foreign key to this table refers to.
    pub referred_to: Vec<Vec<String>>,
    /// One statement can swap two rows' keys.
    pub has_deferrable_key: bool,
    /// A constraint is `NOT VALID` or depends on more than the row, so an old row may be refused when it is put back.
    pub may_refuse_old_rows: bool,
    /// Something besides its own triggers may forbid a delete.
    pub may_refuse_deletes: bool,
    pub triggers: Triggers,
    pub access: Access,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Column {
    pub name: String,
    /// Under a domain.
    pub type_oid: u32,
    pub type_modifier: i32,
    pub is_generated: bool,
    /// It is an identity that is `GENERATED ALWAYS`, to which no update can give a value.
    pub is_always_identity: bool,
    /// The login may not read it.
    pub is_hidden: bool,
    /// The transaction that last changed its definition, or 0 where that is not known.
    pub xmin: u32,
    /// It stays when the column is renamed, and is 0 where it is not known.
    pub number: i16,
    /// A domain can refuse a null.
    pub is_domain: bool,
    /// The schema of its type's `=`, where that is not `pg_catalog`, as for `ltree`.
    pub operator_schema: Option<String>,
    /// Its values have a fixed size, and so are never long.
    pub is_short: bool,
    pub is_nullable: bool,
    /// It has a default, or is an identity.
    pub has_default: bool,
    /// A unique index or an exclusion constraint may depend on it.
    pub is_unique: bool,
    pub may_insert: bool,
    pub may_update: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ForeignKey {
    pub parent: u32,
    /// Each column, with the parent's.
    pub columns: Vec<[String; 2]>,
}

/// The user's own triggers that are enabled.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Triggers {
    pub any: bool,
    pub on_update: bool,
    /// Such a trigger can change the values that an update stores.
    pub before_update: bool,
    pub after_update: bool,
}

/// What the login may do with the table.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Access {
    /// The table is a partition on which it has no grant, so it reads the rows through the root.
    pub reads_through_root: bool,
    /// It may read the system columns, by which changed rows are found.
    pub sees_row_versions: bool,
    /// It has `SELECT` on the table itself, which `currtid2` needs to follow a row to its newest version.
    pub can_follow_rows: bool,
    pub may_delete: bool,
    /// It may lock the rows, through the table by which it reads them.
    pub may_lock: bool,
    /// Policies hide rows of the table from it.
    pub is_filtered: bool,
    /// Policies hide rows of the table's root from it.
    pub is_root_filtered: bool,
    /// The table or its root has row security for whichever login, or it inherits from one that may have.
    pub may_have_policies: bool,
}

impl Table {
    /// The start of a table that is known only from a record or from the counters.
    pub fn named(oid: u32, name: TableName, root: TableName) -> Self {
        // Whoever shows its rows has to find out whether it has policies.
        let access = Access { may_have_policies: true, ..Access::default() };
        Self { oid, name, root, access, ..Self::default() }
    }

    /// The nearest name in its lineage that is among the `visible` ones. `None` makes every table visible.
    pub fn name_within(&self, visible: Option<&[TableName]>) -> TableName {
        let mut names = self.lineage.iter().map(|(_, name)| name);
        let nearest = names.find(|name| visible.is_some_and(|visible| visible.contains(name)));
        nearest.unwrap_or(&self.name).within(visible)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// `None` if one of the columns is missing.
    pub fn positions<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Option<Vec<usize>> {
        names.into_iter().map(|name| self.position(name)).collect()
    }

    /// Whether the rows that `key` refers to can lie in this table.
    pub fn is_parent_in(&self, key: &ForeignKey) -> bool {
        self.oid == key.parent
            || self.is_partition() && self.lineage.iter().any(|it| it.0 == key.parent)
    }

    pub fn is_partition(&self) -> bool {
        self.root != self.name
    }

    /// Whether it has a parent, and is no partition.
    pub fn inherits(&self) -> bool {
        self.lineage.len() > 1 && !self.is_partition()
    }

    /// Whether a statement of ours has to name its root: that has policies, or the login lacks a right on the partition.
    pub fn is_written_through_root(&self) -> bool {
        let may_write =
            |column: &Column| column.may_insert && (column.may_update || column.is_hidden);
        self.is_partition()
            && (self.access.is_root_filtered
                || !self.access.may_delete
                || !self.columns.iter().all(may_write))
    }

    /// The table that a query for its rows names.
    pub(in crate::db) fn source(&self) -> (u32, &TableName) {
        let root = self.lineage.last().filter(|_| self.access.reads_through_root);
        root.map_or((self.oid, &self.name), |(oid, name)| (*oid, name))
    }

    /// Appends a `FROM` for its own rows, as `changed`, and the start of a `WHERE`.
    pub(in crate::db) fn append_from<'s>(&self, sql: &'s mut Sql) -> Result<&'s mut Sql> {
        if !self.access.reads_through_root {
            return Ok(sql.text(" FROM ONLY ").table(&self.name)?.text(" changed WHERE "));
        }
        sql.text(" FROM ")
            .table(&self.root)?
            .text(" changed WHERE changed.tableoid OPERATOR(pg_catalog.=) ");
        Ok(sql.number(self.oid.into()).text("::pg_catalog.oid AND "))
    }

    /// Whether the `row` has every value that inserting it again would need.
    pub fn can_insert_whole(&self, row: &Row) -> bool {
        let is_enough = |(cell, column): (Cell, &Column)| {
            column.is_generated || cell.is_whole() || cell == Cell::Unknown && !column.is_hidden
        };
        row.cells().zip(&self.columns).all(is_enough)
    }

    pub fn has_hidden_column(&self) -> bool {
        self.columns.iter().any(|column| column.is_hidden)
    }
}

impl Column {
    pub fn append_equals<'s>(&self, sql: &'s mut Sql) -> Result<&'s mut Sql> {
        let schema = Ident::new(self.operator_schema.as_deref().unwrap_or("pg_catalog").into())?;
        Ok(sql.text(" OPERATOR(").ident(&schema).text(".=) "))
    }
}

impl ForeignKey {
    /// The positions of its columns in the table that has it, and in the `parent`.
    pub fn positions(&self, child: &Table, parent: &Table) -> Option<[Vec<usize>; 2]> {
        let side =
            |table: &Table, side: usize| table.positions(self.columns.iter().map(|it| &it[side]));
        Some([side(child, 0)?, side(parent, 1)?])
    }
}
