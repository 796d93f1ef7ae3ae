//! Narrows a query on the catalogs to the caller's `tables`.

use crate::base::names::TableName;
use crate::db::{Param, Sql, Target};

/// Puts visible.sql before `query`. `more` are its parameters from `$3` on.
pub fn scope(target: &Target, query: &'static str, more: impl Into<Vec<Param>>) -> Sql {
    let column = |pick: fn(&TableName) -> &str| {
        target.tables.map_or(Param::Null, |tables| Param::array(tables.iter().map(pick)))
    };
    let mut params = vec![column(|table| &table.schema), column(|table| &table.table)];
    params.append(&mut more.into());
    let mut sql = Sql::with(include_str!("visible.sql"), params);
    sql.text(query);
    sql
}
