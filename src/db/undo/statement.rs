//! An undo as one statement. Postgres checks foreign keys at its end, so the order of the tables does
//! not matter. Deletes come first and inserts last, which frees a unique value before it is needed.

use std::collections::HashMap;

use super::reversal::{Reversal, Step};
use crate::base::error::Result;
use crate::db::sql::{Ident, Param, Sql};
use crate::db::write::{Cell, Row, RowChange};

pub fn statement(reversal: &Reversal) -> Result<Sql> {
    let mut changes = Vec::new();
    for step in &reversal.0 {
        // Rows that are alike are told apart by how many such came before.
        let mut alike = HashMap::new();
        for change in &step.changes {
            let twins = alike.entry(change.after).or_insert(0);
            changes.push((step, change, *twins));
            *twins += 1;
        }
    }
    // A write that has shifted unique values along can only be taken back from its end.
    changes.reverse();
    changes.sort_by_key(|(_, change, _)| (change.before.is_some(), change.after.is_none()));
    let mut sql = Sql::new("");
    for ((step, change, twins), number) in changes.iter().zip(0..) {
        sql.text(if number == 0 { "WITH r" } else { ",\nr" }).number(number).text(" AS (");
        Table::new(step)?.reverse(&mut sql, change, *twins);
        sql.text(" RETURNING 1)");
    }
    // Reading each part in turn makes Postgres run them in this order.
    sql.text("\nSELECT WHERE ARRAY[0::pg_catalog.int8");
    for number in 0..changes.len() as u64 {
        sql.text(", (SELECT pg_catalog.count(*) FROM r").number(number).text(")");
    }
    sql.text("] IS NULL");
    Ok(sql)
}

struct Table<'s> {
    name: [Ident; 2],
    columns: Vec<Ident>,
    /// The positions of the columns that take a value.
    writable: Vec<usize>,
    key: &'s [usize],
}

impl<'s> Table<'s> {
    fn new(step: &'s Step) -> Result<Self> {
        let (name, columns) = (&step.table.real_name, &step.versions.columns);
        Ok(Self {
            name: [Ident::new(name.schema.clone())?, Ident::new(name.table.clone())?],
            columns: columns
                .iter()
                .map(|column| Ident::new(column.name.clone()))
                .collect::<Result<_>>()?,
            writable: (0..columns.len())
                .filter(|&position| !columns[position].is_generated)
                .collect(),
            key: &step.versions.key,
        })
    }

    fn reverse(&self, sql: &mut Sql, change: &RowChange, twins: u64) {
        let writable = self.writable.iter().copied();
        match (change.before, change.after) {
            (Some(_), None) if self.writable.is_empty() => {
                self.append(sql.text("INSERT INTO ")).text(" DEFAULT VALUES");
            }
            (Some(before), None) => {
                self.append(sql.text("INSERT INTO "));
                sql.each([" (", ", "], writable.clone(), |sql, at| sql.ident(&self.columns[at]));
                sql.each([") OVERRIDING SYSTEM VALUE VALUES (", ", "], writable, |sql, at| {
                    sql.bind(value(before, at))
                });
                sql.text(")");
            }
            (Some(before), Some(after)) => {
                self.append(sql.text("UPDATE ONLY "));
                sql.each(
                    [" SET ", ", "],
                    writable.filter(|&at| before[at] != after[at]),
                    |sql, at| sql.ident(&self.columns[at]).text(" = ").bind(value(before, at)),
                );
                self.find(sql, after, twins);
            }
            (None, after) => {
                self.append(sql.text("DELETE FROM ONLY "));
                self.find(sql, after.expect("a change has a row"), twins);
            }
        }
    }

    /// Without a key a row is found by how its values print, since not every type has an `=`. The
    /// `CASE` gives a parameter its column's type, so that both print under the same settings.
    fn find(&self, sql: &mut Sql, row: &Row, twins: u64) {
        if !self.key.is_empty() {
            sql.each([" WHERE ", " AND "], self.key, |sql, &at| {
                sql.ident(&self.columns[at]).text(" = ").bind(value(row, at))
            });
            return;
        }
        self.append(sql.text(" WHERE ctid = (SELECT ctid FROM ONLY ")).text(" WHERE true");
        for (at, column) in self.columns.iter().enumerate() {
            sql.text(" AND pg_catalog.num_nulls(")
                .ident(column)
                .text(") = ")
                .number(row[at].is_none().into());
            if row[at].is_some() {
                sql.text(" AND pg_catalog.concat(")
                    .ident(column)
                    .text(") COLLATE \"C\" = pg_catalog.concat(CASE WHEN false THEN ");
                sql.ident(column).text(" ELSE ").bind(value(row, at)).text(" END)");
            }
        }
        sql.text(" ORDER BY ctid OFFSET ").number(twins).text(" LIMIT 1)");
    }

    fn append<'q>(&self, sql: &'q mut Sql) -> &'q mut Sql {
        sql.ident(&self.name[0]).text(".").ident(&self.name[1])
    }
}

fn value(row: &Row, position: usize) -> Param {
    row[position].as_ref().map(Cell::start).into()
}
