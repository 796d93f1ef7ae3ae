//! Describes tables and fingerprints their rows, before and after a change of structure.

use std::collections::HashMap;

use serde::Deserialize;

use crate::base::names::TableName;
use crate::db::fault::Fault;
use crate::db::pipeline::{oid_array, queue_pinned};
use crate::db::session::exchange::Exchange;

/// Describes the tables `$1`. Under the pinned path, `regclass` prints every name with its schema.
/// Counting takes the right to read every row and the right to lock the table. The row of a table's
/// type is written anew whenever the table is renamed or moved to another schema.
const TABLES: &str =
    "SELECT c.oid::int8, json_build_array(nspname, relname), c.oid::regclass::text,
      has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
        AND has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE') 
        AND (NOT row_security_active(c.oid) OR pg_relation_size(c.oid) = 0),
      concat((SELECT xmin FROM pg_type WHERE oid = reltype),
        ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY 1)),
      (SELECT coalesce(json_agg(json_build_array(attnum, attname, quote_ident(attname),
          typoutput::text) ORDER BY attnum), '[]')
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = ANY ($1::oid[]) AND relkind = 'r' ORDER BY c.oid";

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
    /// Quoted by Postgres, with its schema.
    pub quoted: String,
    pub is_countable: bool,
    /// See [`super::scratch::Scratch::place`].
    pub place: String,
    pub columns: Vec<Column>,
}

#[derive(Deserialize, PartialEq, Eq)]
pub struct Column {
    pub number: i16,
    pub name: String,
    pub quoted: String,
    /// The function that prints its type, which a domain shares with its base type.
    pub printer: String,
}

/// Leaves out whatever is no table, or no longer exists.
pub async fn describe(exchange: &mut Exchange<'_>, oids: &[u32]) -> Result<Vec<Table>, Fault> {
    queue_pinned(exchange.outbox(), TABLES, &[Some(&oid_array(oids))]);
    exchange.sync();
    exchange.opened().await?;
    exchange.records().await
}

impl Column {
    /// An expression for the column's values as text, which equal values share. `other` is the
    /// function that prints the column on the other side of its change. A user's type may have a cast
    /// to text that returns anything at all, so most types are printed, not cast.
    fn text(&self, other: &str) -> String {
        let (name, printer) = (format!("t.{}", self.quoted), self.printer.as_str());
        let text = match WIDENINGS.iter().find(|(from, to, _)| (*from, *to) == (printer, other)) {
            Some((.., wider)) => format!("{name}::{wider}::text"),
            None if printer == "numeric_out" => format!("trim_scale({name})::text"),
            // The text `1.50` has the value of the number 1.5.
            None if other == "numeric_out" => {
                format!("regexp_replace({name}::text, '[.]0+$|([.][0-9]*[1-9])0+$', E'\\\\1')")
            }
            // These become other text by a cast than they print as.
            None if ["boolout", "bpcharout", "inet_out"].contains(&printer) => {
                format!("{name}::text")
            }
            None => format!("CASE num_nonnulls({name}) WHEN 1 THEN concat({name}) END"),
        };
        // Under a collation that ignores case, `upper` would change no hash.
        format!("({text}) COLLATE \"C\"")
    }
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
    filter: &str,
    by_row: bool,
) -> String {
    let kept = Vec::from_iter(kept.iter().map(|column| column.text(&column.printer))).join(", ");
    let altered = Vec::from_iter(altered.iter().map(|(column, other)| column.text(other)));
    let mut hashes = vec!["apm.kept".to_owned()];
    hashes.extend(altered.iter().map(|text| format!("hashtextextended({text}, apm.kept)")));
    if altered.len() > 1 {
        hashes.push(format!("hashtextextended(ARRAY[{}]::text, apm.kept)", altered.join(", ")));
    }
    format!(
        "SELECT part, CASE WHEN {by_row} THEN hash::text END, count(*), sum(hash)::text
        FROM (SELECT ARRAY[{}] AS hashes FROM ONLY {} t,
            LATERAL (SELECT hashtextextended(ROW({kept})::text COLLATE \"C\", 0)) apm (kept)
          WHERE {filter}) rows, unnest(hashes) WITH ORDINALITY parts (hash, part)
        WHERE hash IS NOT NULL GROUP BY 1, 2",
        hashes.join(", "),
        table.quoted,
    )
}

/// For each part and hash, or for each whole part: how many rows have it, and their hashes' sum.
pub struct Fingerprint(HashMap<(usize, Option<String>), (u64, String)>);

impl Fingerprint {
    pub async fn read(exchange: &mut Exchange<'_>) -> Result<Self, Fault> {
        Ok(Self::from_rows(exchange.records().await?))
    }

    /// Takes the rows of [`fingerprint_query`], which counts its parts from 1.
    pub fn from_rows(rows: Vec<(usize, Option<String>, u64, String)>) -> Self {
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
