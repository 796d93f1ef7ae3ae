//! Which columns carry a secret: those that look like one, and all that is made from them. `setup`
//! hides these, and discovery shows none of their values.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::session::target::Target;
use super::sql::{Param, Sql};
use crate::base::error::Result;
use crate::base::secrets::{Kind, looks_secret};

/// Part of a query, from some columns to all that shows their values.
pub const CARRIERS_OF_NAMED: &str = include_str!("carriers.sql");

/// Whatever shows the columns `$2` of the tables `$1`.
const CARRIERS: &str = concat!(
    "WITH RECURSIVE named (oid, name) AS (SELECT * FROM unnest($1::oid[], $2::name[]))\n",
    include_str!("carriers.sql"),
    "SELECT oid::int8, coalesce(attnum, 0) FROM carriers"
);

/// Relations, each with a column's number or [`WHOLE_VIEW`].
pub type Carriers = BTreeSet<(u32, i16)>;
pub const WHOLE_VIEW: i16 = 0;

#[derive(Deserialize)]
pub struct Table {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub is_view: bool,
    pub has_row_security: bool,
    /// Whether this is a view that calls a function with more rights than its reader's.
    pub is_opaque: bool,
    pub columns: Vec<Column>,
}

#[derive(Deserialize)]
pub struct Column {
    pub name: String,
    pub number: i16,
    pub is_inherited: bool,
    pub category: char,
    pub base_oid: u32,
}

impl Table {
    /// An inherited column is judged in the parent, and hidden with it.
    pub fn looks_secret(&self, column: &Column) -> bool {
        let all = self.columns.iter().map(|it| &*it.name);
        let kind = Kind::of(column.category, column.base_oid);
        !column.is_inherited && looks_secret(&self.name, all, &column.name, kind)
    }
}

/// Lists the tables, also those that the login cannot read, since a readable view may be made from them.
pub async fn tables(target: &Target<'_>) -> Result<Vec<Table>> {
    target.fetch(Sql::new(include_str!("tables.sql"))).await
}

#[derive(Default)]
pub struct Secrets {
    pub carriers: Carriers,
    /// The views that count as carrying a secret, because nobody can tell what their functions read.
    pub opaque_views: BTreeSet<u32>,
}

/// Follows the columns in `secret` to all that carries their values. A column that `is_shown` is not
/// taken for a copy of one.
pub async fn trace(
    target: &Target<'_>,
    tables: &[Table],
    secret: &[(&Table, &Column)],
    is_shown: impl Fn(&Table, &str) -> bool,
) -> Result<Secrets> {
    let mut named =
        BTreeSet::from_iter(secret.iter().map(|(table, it)| (table.oid, it.name.clone())));
    let has_restrictions = !named.is_empty() || tables.iter().any(|table| table.has_row_security);
    let mut found = Secrets { carriers: Carriers::new(), opaque_views: BTreeSet::new() };
    for view in tables.iter().filter(|table| table.is_opaque && has_restrictions) {
        found.opaque_views.insert(view.oid);
        let columns = view.columns.iter().filter(|column| !is_shown(view, &column.name));
        named.extend(columns.map(|column| (view.oid, column.name.clone())));
    }
    let mut pending = Vec::from_iter(named.iter().cloned());
    while !pending.is_empty() {
        let params = [
            Param::array(pending.iter().map(|it| it.0)),
            Param::array(pending.iter().map(|it| &it.1)),
        ];
        let carriers: Vec<(u32, i16)> = target.fetch(Sql::with(CARRIERS, params)).await?;
        let params = [
            Param::array(carriers.iter().map(|it| it.0)),
            Param::array(carriers.iter().map(|it| it.1)),
        ];
        pending = target.fetch(Sql::with(include_str!("copies.sql"), params)).await?;
        pending.retain(|(oid, name)| {
            !tables.iter().any(|table| table.oid == *oid && is_shown(table, name))
                && named.insert((*oid, name.clone()))
        });
        found.carriers.extend(carriers);
    }
    Ok(found)
}

/// What `setup` would hide if it were given no flag.
pub async fn by_default(target: &Target<'_>) -> Result<Carriers> {
    let (tables, mut secret) = (tables(target).await?, Vec::new());
    for table in &tables {
        let columns = table.columns.iter().filter(|column| table.looks_secret(column));
        secret.extend(columns.map(|column| (table, column)));
    }
    Ok(trace(target, &tables, &secret, |_, _| false).await?.carriers)
}
