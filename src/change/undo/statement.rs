//! An undo as one statement. Postgres checks foreign keys at its end, so the order of the tables does
//! not matter. Deletes come first and inserts last, which frees a unique value before it is needed.

use std::collections::{HashMap, HashSet};

use super::reversal::{Reversal, TableReversal};
use crate::base::error::Result;
use crate::db::{Cell, Locator, Row, RowChange};
use crate::db::{Ident, Param, Sql};

/// Up to so many rows each get a part of the statement, which fixes their order. More would take long
/// to plan, so then the rows that are changed alike share a part.
const MOST_IN_ORDER: usize = 200;

/// One row to take back.
struct Item<'r> {
    step: &'r TableReversal<'r>,
    change: &'r RowChange<'r>,
    /// Rows that are alike are told apart by how many such came before.
    twins: u64,
    /// The positions of the columns that get a value.
    columns: Vec<usize>,
    /// It needs a part of its own.
    stands_alone: bool,
}

pub fn statement(reversal: &Reversal) -> Result<Sql> {
    let mut items = Vec::new();
    for step in &reversal.0 {
        let stands_alone = step.versions.key.is_empty() || has_shifted_values(step);
        let mut alike = HashMap::new();
        for change in &step.changes {
            let twins = alike.entry(change.after).or_insert(0);
            let is_set = |&at: &usize| {
                !step.versions.columns[at].is_generated
                    && change
                        .before
                        .is_some_and(|old| change.after.is_none_or(|new| old[at] != new[at]))
            };
            let columns = (0..step.versions.columns.len()).filter(is_set).collect();
            items.push(Item { step, change, twins: *twins, columns, stands_alone });
            *twins += 1;
        }
    }
    // A write that has shifted unique values along can only be taken back from its end.
    items.reverse();
    let kind = |item: &Item| (item.change.before.is_some(), item.change.after.is_none());
    items.sort_by_key(kind);
    let is_many = items.len() > MOST_IN_ORDER;
    if is_many {
        items.sort_by_key(|item| {
            (kind(item), item.step.table.oid, (!item.stands_alone).then(|| item.columns.clone()))
        });
    }
    let parts = Vec::from_iter(items.chunk_by(|a, b| {
        is_many
            && !a.stands_alone
            && std::ptr::eq(a.step, b.step)
            && kind(a) == kind(b)
            && a.columns == b.columns
    }));
    let mut sql = Sql::new("");
    for (part, number) in parts.iter().zip(0..) {
        sql.text(if number == 0 { "WITH r" } else { ",\nr" }).number(number).text(" AS (");
        let table = Table::new(part[0].step)?;
        table.reverse(&mut sql, part);
        // Only an updated row is looked up by its key.
        let key = table
            .key
            .iter()
            .filter(|_| kind(&part[0]) == (true, false))
            .map(|&at| table.columns[at].clone())
            .collect();
        Locator { alias: Ident::new("changed".into())?, key }.append(sql.text(" RETURNING "));
        sql.text(")");
    }
    // Reading each part in turn makes Postgres run them in this order.
    sql.text("\nSELECT WHERE ARRAY[0::pg_catalog.int8");
    for number in 0..parts.len() as u64 {
        sql.text(", (SELECT pg_catalog.count(*) FROM r").number(number).text(")");
    }
    sql.text("] IS NULL");
    Ok(sql)
}

/// Whether rows have taken over each other's values in a column that may be unique.
fn has_shifted_values(step: &TableReversal) -> bool {
    let updates = || step.changes.iter().filter_map(|change| change.before.zip(change.after));
    (0..step.versions.columns.len()).any(|at| {
        let moved =
            || updates().map(|(old, new)| (&old[at], &new[at])).filter(|(old, new)| old != new);
        let mut taken = HashSet::new();
        moved().filter_map(|(_, new)| new.as_ref()).all(|new| taken.insert(new))
            && moved().filter_map(|(old, _)| old.as_ref()).any(|old| taken.contains(old))
    })
}

struct Table<'s> {
    name: [Ident; 2],
    columns: Vec<Ident>,
    key: &'s [usize],
}

impl<'s> Table<'s> {
    fn new(step: &'s TableReversal) -> Result<Self> {
        let (name, columns) = (&step.table.real_name, &step.versions.columns);
        Ok(Self {
            name: [Ident::new(name.schema.clone())?, Ident::new(name.table.clone())?],
            columns: columns.iter().map(|it| Ident::new(it.name.clone())).collect::<Result<_>>()?,
            key: &step.versions.key,
        })
    }

    /// All `items` are changed alike. Without a key there is only one.
    fn reverse(&self, sql: &mut Sql, items: &[Item]) {
        let Item { change, columns, twins, .. } = &items[0];
        let Some(after) = change.after else { return self.insert(sql, items) };
        if change.before.is_some() {
            self.append(sql.text("UPDATE ONLY ")).text(" changed");
            sql.each([" SET ", ", "], columns, |sql, &at| {
                sql.ident(&self.columns[at]).text(" = apm.old").number(at as u64)
            });
            self.values(sql.text(" FROM "), items);
        } else {
            self.append(sql.text("DELETE FROM ONLY ")).text(" changed");
            self.values(sql.text(" USING "), items);
        }
        sql.text(" WHERE apm.is_row");
        for &at in self.key {
            sql.text(" AND changed.").ident(&self.columns[at]).text(" = apm.new").number(at as u64);
        }
        // The user of an inserted row may have set a password since, which no comparison would see.
        let xmins = &items[0].step.versions.xmins;
        if change.before.is_none() && !xmins.is_empty() {
            sql.text(" AND changed.xmin = ANY (").bind(Param::array(xmins)).text(")");
        }
        if self.key.is_empty() {
            self.find(sql, after, *twins);
        }
    }

    fn insert(&self, sql: &mut Sql, items: &[Item]) {
        let columns = &items[0].columns;
        self.append(sql.text("INSERT INTO ")).text(" AS changed");
        if columns.is_empty() {
            sql.text(" SELECT FROM pg_catalog.generate_series(1, ")
                .number(items.len() as u64)
                .text(")");
            return;
        }
        sql.each([" (", ", "], columns, |sql, &at| sql.ident(&self.columns[at]));
        let rows = items.iter().filter_map(|item| item.change.before);
        sql.each([") OVERRIDING SYSTEM VALUE VALUES ", ", "], rows, |sql, row| {
            sql.each(["(", ", "], columns, |sql, &at| sql.bind(value(row, at))).text(")")
        });
    }

    /// Each row's key as it is now, and the old values to set. A first row of nulls gives the
    /// parameters the types of their columns.
    fn values(&self, sql: &mut Sql, items: &[Item]) {
        let columns = &items[0].columns;
        sql.text("(VALUES (false").each(
            [", ", ", "],
            self.key.iter().chain(columns),
            |sql, &at| self.append(sql.text("(NULL::")).text(").").ident(&self.columns[at]),
        );
        for RowChange { before, after, .. } in items.iter().map(|item| item.change) {
            let key = after.iter().flat_map(|row| self.key.iter().map(|&at| value(row, at)));
            let old = before.iter().flat_map(|row| columns.iter().map(|&at| value(row, at)));
            sql.text("), (true").each([", ", ", "], key.chain(old), Sql::bind);
        }
        sql.text(")) apm (is_row")
            .each([", new", ", new"], self.key, |sql, &at| sql.number(at as u64));
        sql.each([", old", ", old"], columns, |sql, &at| sql.number(at as u64)).text(")");
    }

    /// Without a key a row is found by how its values print, since not every type has an `=`. The
    /// `CASE` gives a parameter its column's type, so that both print under the same settings.
    fn find(&self, sql: &mut Sql, row: &Row, twins: u64) {
        self.append(sql.text(" AND changed.ctid = (SELECT ctid FROM ONLY ")).text(" WHERE true");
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
