//! Describes tables and fingerprints their rows, before and after a change of structure.

use std::collections::HashMap;

use serde::Deserialize;

use crate::base::names::TableName;
use crate::db::fault::Fault;
use crate::db::pipeline::oid_array;
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, Reply};
use crate::db::sql::{QuotedName, Sql};

const TABLES: &str = include_str!("describe_tables.sql");

/// Changes of type that keep every value although it prints differently. Each has the functions that
/// print the old and the new type, and the new type, as which the old values are compared.
const WIDENINGS: [(&str, &str, &str); 6] = [
    ("float4out", "float8out", "float8"),
    ("date_out", "timestamp_out", "timestamp"),
    ("date_out", "timestamptz_out", "timestamptz"),
    ("timestamp_out", "timestamptz_out", "timestamptz"),
    ("time_out", "timetz_out", "timetz"),
    ("json_out", "jsonb_out", "jsonb"),
];

/// A row of [`TABLES`].
#[derive(Deserialize, PartialEq, Eq)]
pub struct Table {
    pub oid: u32,
    pub name: TableName,
    /// The table's name with its schema, as Postgres has quoted it.
    pub quoted: QuotedName,
    pub is_countable: bool,
    /// See [`super::scratch::Scratch::name_stamp`].
    pub name_stamp: String,
    pub columns: Vec<Column>,
}

#[derive(Deserialize, PartialEq, Eq)]
pub struct Column {
    pub number: i16,
    pub name: String,
    pub quoted: QuotedName,
    /// The function that prints the column's type, which a domain shares with its base type.
    pub output_function: String,
}

/// Leaves out whatever is no table, or no longer exists.
pub async fn describe(exchange: &mut Exchange<'_>, oids: &[u32]) -> Result<Vec<Table>, Fault> {
    let tables = reply::pinned_rows(exchange.outbox(), TABLES, &[Some(&oid_array(oids))]);
    exchange.sync();
    exchange.opened().await?;
    tables.read(exchange).await
}

impl Column {
    /// Appends an expression for the column's values as text, which equal values share. `other` is the
    /// function that prints the column on the other side of its change. A user's type may have a cast
    /// to text that returns anything at all, so most types are printed, not cast.
    fn append_text<'q>(&self, sql: &'q mut Sql, other: &str) -> &'q mut Sql {
        let (name, own) = (&self.quoted, self.output_function.as_str());
        match WIDENINGS.iter().find(|(from, to, _)| (*from, *to) == (own, other)) {
            Some((.., wider)) => {
                sql.text("(t.").quoted_name(name).text("::").text(wider).text("::text")
            }
            None if own == "numeric_out" => {
                sql.text("(trim_scale(t.").quoted_name(name).text(")::text")
            }
            // The text `1.50` has the value of the number 1.5.
            None if other == "numeric_out" => {
                sql.text("(regexp_replace(t.").quoted_name(name);
                sql.text("::text, '[.]0+$|([.][0-9]*[1-9])0+$', E'\\\\1')")
            }
            // These types give other text when cast than when printed: a boolean casts to `true`, and
            // prints as `t`.
            None if ["boolout", "bpcharout", "inet_out"].contains(&own) => {
                sql.text("(t.").quoted_name(name).text("::text")
            }
            None => {
                sql.text("(CASE num_nonnulls(t.").quoted_name(name);
                sql.text(") WHEN 1 THEN concat(t.").quoted_name(name).text(") END")
            }
        };
        // Under a collation that ignores case, `upper` would change no hash.
        sql.text(") COLLATE \"C\"")
    }
}

/// Appends the condition that none of the transactions `exempt` has written the row `t`.
pub fn append_not_written_by<'q>(sql: &'q mut Sql, exempt: &[u32]) -> &'q mut Sql {
    if exempt.is_empty() {
        return sql.text("true");
    }
    sql.each(["t.xmin <> ALL ('{", ","], exempt, |sql, &xid| sql.number(xid.into()))
        .text("}'::xid[])")
}

/// A query for a table's [`Fingerprint`]. Part 0 hashes each row's `kept` columns, which the
/// statement has not altered. Part `n` hashes the `n`th of the `altered` columns together with them,
/// so that values which have swapped rows count as changed. A null there has nothing to lose. Where
/// several are altered, a last part hashes them together, since the key may be among them.
///
/// With `by_row` each hash comes by itself. Otherwise each part comes as one sum, in constant memory.
pub fn fingerprint_query(
    table: &Table,
    kept: &[&Column],
    altered: &[(&Column, &str)],
    exempt: &[u32],
    by_row: bool,
) -> Sql {
    let mut sql = Sql::new("SELECT part, CASE WHEN ");
    sql.text(if by_row { "true" } else { "false" });
    sql.text(" THEN hash::text END, count(*), sum(hash)::text FROM (SELECT ARRAY[apm.kept");
    for (column, other) in altered {
        column.append_text(sql.text(", hashtextextended("), other).text(", apm.kept)");
    }
    if altered.len() > 1 {
        sql.text(", hashtextextended(ARRAY[");
        sql.each(["", ", "], altered, |sql, (column, other)| column.append_text(sql, other));
        sql.text("]::text, apm.kept)");
    }
    sql.text("] AS hashes FROM ONLY ").quoted_name(&table.quoted);
    sql.text(" t, LATERAL (SELECT hashtextextended(ROW(");
    sql.each(["", ", "], kept, |sql, column| column.append_text(sql, &column.output_function));
    append_not_written_by(sql.text(")::text COLLATE \"C\", 0)) apm (kept) WHERE "), exempt);
    sql.text(") rows, unnest(hashes) WITH ORDINALITY parts (hash, part)");
    sql.text(" WHERE hash IS NOT NULL GROUP BY 1, 2");
    sql
}

/// A row of [`fingerprint_query`]: a part, a hash, a number of rows, and the sum of their hashes.
pub type HashRow = (usize, Option<String>, u64, String);

/// For each part and hash, or for each whole part: how many rows have it, and their hashes' sum.
pub struct Fingerprint(HashMap<(usize, Option<String>), (u64, String)>);

impl Fingerprint {
    pub async fn read(
        exchange: &mut Exchange<'_>,
        reply: Reply<Vec<HashRow>>,
    ) -> Result<Self, Fault> {
        Ok(Self::from_rows(reply.read(exchange).await?))
    }

    /// Takes the rows of [`fingerprint_query`], which counts its parts from 1.
    pub fn from_rows(rows: Vec<HashRow>) -> Self {
        let entry = |(part, hash, rows, sum): (usize, _, _, _)| ((part - 1, hash), (rows, sum));
        Self(rows.into_iter().map(entry).collect())
    }

    pub fn rows(&self, part: usize) -> u64 {
        self.0.iter().filter(|((own, _), _)| *own == part).map(|(_, (rows, _))| rows).sum()
    }

    /// How many rows of a part are not there `after`. A sum that differs does not tell which rows
    /// have changed, so then all of them count.
    pub fn lost(&self, after: &Self, part: usize) -> u64 {
        let lost =
            |(key, before): (&(usize, Option<String>), &(u64, String))| match after.0.get(key) {
                Some(after) if after == before => 0,
                Some((rows, _)) if key.1.is_some() => before.0.saturating_sub(*rows),
                _ => before.0,
            };
        self.0.iter().filter(|((own, _), _)| *own == part).map(lost).sum()
    }
}
