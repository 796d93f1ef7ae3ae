//! Narrows a query on the catalogs to the caller's `tables`.

use crate::base::names::TableName;
use crate::db::{Param, Sql, Target};

/// A query that opens with `with_visible!`. `more` are its parameters from `$3` on.
pub fn scope(target: &Target, query: &'static str, more: impl Into<Vec<Param>>) -> Sql {
    let column = |pick: fn(&TableName) -> &str| {
        target.tables.map_or(Param::Null, |tables| Param::array(tables.iter().map(pick)))
    };
    let mut params = vec![column(|table| &table.schema), column(|table| &table.table)];
    params.append(&mut more.into());
    Sql::with(query, params)
}
