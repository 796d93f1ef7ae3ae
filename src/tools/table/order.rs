//! The order of `read_rows`. Pages fit together only if it leaves no two different rows tied.

use super::resolved::Table;
use crate::base::error::Result;
use crate::base::json::Json;
use crate::db::{Ident, Sql};
use crate::tools::arguments::{self, Arguments};

pub struct Order(Vec<(Ident, &'static str)>);

impl Order {
    pub fn new(arguments: &Arguments) -> Result<Self> {
        arguments.items("order_by", term).map(Self)
    }

    /// Without a key or `order_by` the rows come as Postgres finds them. Sorting them anyway would
    /// read the whole table for a glance at its first rows, and undo a view's own order.
    pub fn is_total(&self, table: &Table) -> bool {
        table.facts.key.is_some() || !self.0.is_empty()
    }

    /// Appends `order_by`, and then the key or, without one, the `selected` columns. Rows that
    /// agree in all of those look the same, so it does not matter which of them a page gets.
    pub fn append(&self, sql: &mut Sql, table: &Table, selected: &[Ident]) -> Result<()> {
        if !self.is_total(table) {
            return Ok(());
        }
        let (mut terms, mut by_text) = (self.0.clone(), Vec::new());
        terms.iter().try_for_each(|(column, _)| table.column(column).map(drop))?;
        // In the direction of the last term, an index on both can still serve, read backwards.
        let way = terms.last().map_or("asc", |(_, way)| way);
        let mut break_ties = |column: Ident| {
            if !self.0.iter().any(|(known, _)| *known == column) {
                terms.push((column, way));
            }
        };
        if let Some(key) = &table.facts.key {
            for column in &key.columns {
                break_ties(Ident::new(column.clone())?);
            }
        } else {
            let all = if selected.is_empty() { &table.readable_columns()? } else { selected };
            for column in all {
                match table.column(column)?.sorts_exactly() {
                    true => break_ties(column.clone()),
                    false => by_text.push(column.clone()),
                }
            }
        }
        sql.each([" ORDER BY ", ", "], &terms, |sql, (column, way)| {
            sql.ident(column).text(" ").text(way)
        });
        if !by_text.is_empty() {
            sql.each([", ROW(", ", "], &by_text, Sql::ident);
            sql.text(")::pg_catalog.text COLLATE pg_catalog.\"C\"");
        }
        Ok(())
    }
}

fn term(value: Json) -> Result<(Ident, &'static str)> {
    arguments::record(value, &["column", "direction"], |mut keys| {
        keys.drop_empty(|key| key == "direction");
        let direction =
            keys.optional("direction", |way| arguments::choice(way, &["asc", "desc"]))?;
        Ok((keys.required("column", arguments::name)?, direction.unwrap_or("asc")))
    })
}
