//! Describes tables and fingerprints their rows, before and after a change of structure.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::names::TableName;
use crate::db::fault::Fault;
use crate::db::pipeline::{NO_JIT, PIN_PATH, oid_array};
use crate::db::session::exchange::Exchange;
use crate::db::session::reply::{self, Reply};
use crate::db::sql::{QuotedName, Sql};

const TABLES: &str = include_str!("describe_tables.sql");

/// Changes of type that keep every value although it prints differently. Each has the functions that
/// print the old and the new type, and the new type, as which the old values are compared.
const WIDENINGS: [(&str, &str, &str); 5] = [
    ("float4out", "float8out", "float8"),
    ("date_out", "timestamp_out", "timestamp"),
    ("date_out", "timestamptz_out", "timestamptz"),
    ("timestamp_out", "timestamptz_out", "timestamptz"),
    ("time_out", "timetz_out", "timetz"),
];

/// The functions that print the types which hold text as it was written.
const TEXTS: [&str; 4] = ["textout", "varcharout", "bpcharout", "json_out"];
/// The types that keep a text's meaning but not its spelling, each after the function that prints it.
const PARSED_TYPES: [(&str, &str); 2] = [("jsonb_out", "jsonb"), ("uuid_out", "uuid")];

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
    pub file: u32,
    pub columns: Vec<Column>,
}

#[derive(Deserialize, PartialEq, Eq)]
pub struct Column {
    pub number: i16,
    pub name: String,
    pub quoted: QuotedName,
    /// The function that prints the column's type, which a domain shares with its base type.
    pub output_function: String,
    /// The column's type, with its schema and modifier.
    pub type_name: QuotedName,
}

/// How a column's values become text, which equal values share on both sides of a change.
#[derive(Clone, Copy)]
pub enum Reading<'c> {
    /// `other` is the function that prints the column on the other side.
    Printed { other: &'c str },
    /// Before the change, text is read as the type that it will have.
    ParsedAs(&'static str),
    /// After the change, a value is cast back to the type of the `old` column, and read as that was.
    CastBack { old: &'c Column },
}

/// Leaves out whatever is no table, or no longer exists.
pub async fn describe(exchange: &mut Exchange<'_>, oids: &[u32]) -> Result<Vec<Table>, Fault> {
    let tables = reply::pinned_rows(exchange.outbox(), TABLES, &[Some(&oid_array(oids))]);
    exchange.sync();
    exchange.opened().await?;
    tables.read(exchange).await
}

/// Runs a query with a cast that may not exist, or may fail on a value, and then gives `None`. A cast
/// can be anyone's code, so it may write nothing.
pub async fn try_cast<T: DeserializeOwned>(
    exchange: &mut Exchange<'_>,
    query: &Sql,
) -> Result<Option<Vec<T>>, Fault> {
    let settings = [PIN_PATH, NO_JIT, "SET TRANSACTION READ ONLY"];
    let reply = reply::optional_rows_under(exchange, &settings, query.as_str(), &[]);
    let mut room = usize::MAX;
    let rows = reply.read_best_effort(exchange, &mut room).await?;
    // The error may have been the call's own timeout.
    exchange.target.deadline.check()?;
    Ok(rows)
}

impl Column {
    /// The type that will parse this column's text, if `new` is the function that prints such a type.
    pub fn parsed_type(&self, new: &str) -> Option<&'static str> {
        let (_, name) = PARSED_TYPES.iter().find(|(output_function, _)| *output_function == new)?;
        TEXTS.contains(&self.output_function.as_str()).then_some(name)
    }

    /// A query for whether `parsed_type` would spell any value differently. It fails if one cannot be parsed.
    pub fn respelling_query(&self, table: &Table, parsed_type: &'static str) -> Sql {
        let mut sql = Sql::new("SELECT bool_or(");
        self.append_text(&mut sql, Reading::ParsedAs(parsed_type));
        sql.text(" <> t.").quoted_name(&self.quoted).text("::text) IS TRUE FROM ONLY ");
        sql.quoted_name(&table.quoted).text(" t");
        sql
    }

    /// Appends an expression for the column's values as text.
    fn append_text<'q>(&self, sql: &'q mut Sql, reading: Reading) -> &'q mut Sql {
        let value = |sql: &mut Sql| {
            sql.text("t.").quoted_name(&self.quoted);
            if let Reading::CastBack { old } = reading {
                sql.text("::").quoted_name(&old.type_name);
            }
        };
        sql.text("(");
        match reading {
            Reading::Printed { other } => append_printed(sql, value, &self.output_function, other),
            Reading::CastBack { old } => {
                append_printed(sql, value, &old.output_function, &self.output_function)
            }
            // An empty text cannot be parsed. After `USING nullif(v, '')::jsonb`, only its rows count.
            Reading::ParsedAs(parsed_type) => {
                value(sql.text("CASE WHEN "));
                value(sql.text("::text = '' THEN '' ELSE "));
                sql.text("::text::").text(parsed_type).text("::text END");
            }
        }
        // Under a collation that ignores case, `upper` would change no hash.
        sql.text(") COLLATE \"C\"")
    }
}

/// Appends the text of `value`, which the function `own` prints, and `other` on the other side of its
/// change. A user's type may have a cast to text that returns anything at all, so most types are printed,
/// not cast.
fn append_printed(sql: &mut Sql, value: impl Fn(&mut Sql), own: &str, other: &str) {
    match WIDENINGS.iter().find(|(from, to, _)| (*from, *to) == (own, other)) {
        Some((.., wider)) => {
            value(sql);
            sql.text("::").text(wider).text("::text");
        }
        None if own == "numeric_out" => {
            value(sql.text("trim_scale("));
            sql.text(")::text");
        }
        // The text `1.50` has the value of the number 1.5.
        None if other == "numeric_out" => {
            value(sql.text("regexp_replace("));
            sql.text("::text, '[.]0+$|([.][0-9]*[1-9])0+$', E'\\\\1')");
        }
        // These types give other text when cast than when printed: a boolean casts to `true`, and
        // prints as `t`.
        None if ["boolout", "bpcharout", "inet_out"].contains(&own) => {
            value(sql);
            sql.text("::text");
        }
        None => {
            value(sql.text("CASE num_nonnulls("));
            value(sql.text(") WHEN 1 THEN concat("));
            sql.text(") END");
        }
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
    altered: &[(&Column, Reading)],
    exempt: &[u32],
    by_row: bool,
) -> Sql {
    let mut sql = Sql::new("SELECT part, CASE WHEN ");
    sql.text(if by_row { "true" } else { "false" });
    sql.text(" THEN hash::text END, count(*), sum(hash)::text FROM (SELECT ARRAY[apm.kept");
    for (column, reading) in altered {
        column.append_text(sql.text(", hashtextextended("), *reading).text(", apm.kept)");
    }
    if altered.len() > 1 {
        sql.text(", hashtextextended(ARRAY[");
        sql.each(["", ", "], altered, |sql, (column, reading)| column.append_text(sql, *reading));
        sql.text("]::text, apm.kept)");
    }
    sql.text("] AS hashes FROM ONLY ").quoted_name(&table.quoted);
    sql.text(" t, LATERAL (SELECT hashtextextended(ROW(");
    sql.each(["", ", "], kept, |sql, column| {
        column.append_text(sql, Reading::Printed { other: &column.output_function })
    });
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
