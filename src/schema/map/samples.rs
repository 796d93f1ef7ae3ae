//! What values a table holds: all of them where it is small, and otherwise those of Postgres's
//! statistics or of a bounded sample. A view or a foreign table is never run.

use std::collections::HashMap;

use super::json_paths::paths;
use super::model::{Column, Table};
use super::words;
use crate::base::error::Result;
use crate::base::secrets::is_harmless;
use crate::db::{Ident, Param, Sql, Target, oid};

/// A table of at most this many pages is read whole.
pub const MOST_PAGES: u64 = 64;
/// Of a larger one about so many are read, whose rows seldom pass [`MOST_ROWS`].
const SAMPLED_PAGES: u64 = 20;
const MOST_ROWS: usize = 5000;
/// A sample locks each part of its table for a moment.
const MOST_PARTS: usize = 200;
/// Longer values are prose, which nobody filters by. JSON is read for its paths.
const LONGEST_VALUE: u64 = 120;
const LONGEST_JSON: u64 = 2000;
/// Stands for a value that is too long to be read.
const TOO_LONG: &str = "\u{1}";
/// Parts the items of an array.
const BETWEEN_ITEMS: char = '\u{2}';
const BPCHAR: u32 = 1042;

const STATISTICS: &str = include_str!("statistics.sql");

type Texts = Option<Vec<Option<String>>>;
type Statistics = (String, f64, f64, Texts, Texts, Texts, Option<Vec<f64>>);

#[derive(Default)]
pub struct Sample {
    /// By the column's position in its table.
    pub columns: HashMap<usize, Profile>,
    /// The table could not be read, as while it is locked.
    pub has_failed: bool,
}

#[derive(Default)]
pub struct Profile {
    /// The most common first. For an array they are its items, and for JSON its paths.
    pub values: Vec<Value>,
    /// Every row of the table was read.
    pub is_whole: bool,
    /// The column holds no other value.
    pub is_complete: bool,
    /// An estimate, unless `is_complete`.
    pub distinct: usize,
    /// How many of `values` occur more than once.
    pub repeated: usize,
    pub share_of_nulls: f64,
}

pub struct Value {
    pub text: Box<str>,
    /// The fingerprint of each word.
    pub words: Box<[u32]>,
}

impl Sample {
    pub fn size(&self) -> usize {
        self.columns.values().map(|profile| profile.values.len()).sum()
    }
}

/// A sample for each table, of the columns that are `wanted`.
pub async fn read(
    target: &Target<'_>,
    tables: &[&Table],
    wanted: impl Fn(&Table, &Column) -> bool,
) -> Result<Vec<Sample>> {
    let mut samples = Vec::from_iter(tables.iter().map(|_| Sample::default()));
    let positions = |table: &Table| {
        Vec::from_iter((0..table.columns.len()).filter(|&at| wanted(table, &table.columns[at])))
    };
    let mut pending =
        Vec::from_iter(tables.iter().map(|table| (*table, positions(table))).enumerate());
    pending.retain(|(_, (table, columns))| !columns.is_empty() && table.kind != "view");

    let large = Vec::from_iter(
        pending.iter().filter(|(_, (table, _))| table.pages > MOST_PAGES || !can_sample(table)),
    );
    let queries =
        Vec::from_iter(large.iter().map(|(_, (table, columns))| statistics_query(table, columns)));
    for ((place, (table, _)), rows) in
        large.into_iter().zip(fetch_optional::<Statistics>(target, &queries).await?)
    {
        samples[*place].columns =
            rows.into_iter().flatten().filter_map(|row| from_statistics(table, row)).collect();
    }

    for (place, (_, columns)) in &mut pending {
        columns.retain(|column| !samples[*place].columns.contains_key(column));
    }
    pending.retain(|(_, (table, columns))| !columns.is_empty() && can_sample(table));
    let queries = pending.iter().map(|(_, (table, columns))| sample_query(table, columns));
    let answers =
        fetch_optional::<Vec<Option<String>>>(target, &queries.collect::<Result<Vec<_>>>()?)
            .await?;
    for ((place, (table, columns)), rows) in pending.into_iter().zip(answers) {
        samples[place].has_failed = rows.is_none();
        let Some(rows) = rows.filter(|rows| !rows.is_empty()) else { continue };
        let is_whole = rows.len() <= MOST_ROWS && rows[0][0].is_some();
        for (field, column) in columns.into_iter().enumerate() {
            let values = rows.iter().map(|row| row[field + 1].as_deref());
            samples[place]
                .columns
                .insert(column, from_rows(&table.columns[column], values, is_whole));
        }
    }
    Ok(samples)
}

async fn fetch_optional<T: serde::de::DeserializeOwned>(
    target: &Target<'_>,
    queries: &[Sql],
) -> Result<Vec<Option<Vec<T>>>> {
    if queries.is_empty() { Ok(Vec::new()) } else { target.fetch_optional(queries).await }
}

fn can_sample(table: &Table) -> bool {
    table.kind != "foreign table"
        && !table.has_foreign_part
        && table.descendants.len() <= MOST_PARTS
}

pub fn is_json(column: &Column) -> bool {
    matches!(column.r#type.base_oid, oid::JSON | oid::JSONB)
}

/// Statistics say nothing of the paths in JSON, so such a column is left to the sample.
fn statistics_query(table: &Table, columns: &[usize]) -> Sql {
    let columns = columns.iter().map(|&at| &table.columns[at]).filter(|column| !is_json(column));
    let names = Param::array(columns.map(|column| &column.name));
    Sql::with(STATISTICS, [table.schema.as_str().into(), table.name.as_str().into(), names])
}

/// The first field is null unless all pages were read. The table's real size decides that, since
/// its estimate may be from when it was empty. A value's stored size is known without reading it.
fn sample_query(table: &Table, columns: &[usize]) -> Result<Sql> {
    const BYTES: &str =
        "(SELECT pg_catalog.sum(pg_catalog.pg_relation_size(part, 'main'))::pg_catalog.float8
        FROM pg_catalog.unnest($1::pg_catalog.regclass[]) part)";
    let mut sql = Sql::with(
        "SELECT CASE WHEN ",
        [Param::array(table.descendants.iter().chain([&table.oid]))],
    );
    sql.text(BYTES)
        .text(" OPERATOR(pg_catalog.<=) ")
        .number(MOST_PAGES * 8192)
        .text(" THEN '' END");
    for column in columns.iter().map(|&at| &table.columns[at]) {
        let name = Ident::new(column.name.clone())?;
        let longest = if is_json(column) || column.r#type.category == 'A' {
            LONGEST_JSON
        } else {
            LONGEST_VALUE
        };
        sql.text(", CASE pg_catalog.pg_column_size(s.")
            .ident(&name)
            .text(") OPERATOR(pg_catalog.>) ")
            .number(longest);
        sql.text(" WHEN true THEN pg_catalog.chr(1) WHEN false THEN pg_catalog.left(");
        // These call a type's output function, and no cast that someone may have defined.
        match column.r#type.category {
            'A' => {
                sql.text("pg_catalog.array_to_string(s.").ident(&name).text(", pg_catalog.chr(2))")
            }
            _ => sql.text("pg_catalog.concat(s.").ident(&name).text(")"),
        };
        sql.text(", ").number(2 * longest).text(") END");
    }
    sql.text(" FROM ")
        .ident(&Ident::new(table.schema.clone())?)
        .text(".")
        .ident(&Ident::new(table.name.clone())?);
    sql.text(" s TABLESAMPLE pg_catalog.system (CASE WHEN ").text(BYTES);
    sql.text(" OPERATOR(pg_catalog.<=) ").number(MOST_PAGES * 8192).text(" THEN 100 ELSE ");
    sql.number(100 * SAMPLED_PAGES * 8192).text(" OPERATOR(pg_catalog./) ").text(BYTES);
    sql.text(" END) REPEATABLE (0) LIMIT ").number(MOST_ROWS as u64 + 1);
    Ok(sql)
}

fn from_rows<'a>(
    column: &Column,
    values: impl ExactSizeIterator<Item = Option<&'a str>>,
    is_whole: bool,
) -> Profile {
    let (rows, mut nulls, mut counts) = (values.len(), 0, HashMap::<&str, usize>::new());
    let mut count = |text| *counts.entry(text).or_default() += 1;
    for value in values {
        nulls += usize::from(value.is_none());
        match value {
            // A value that compresses well passes the check of its size, and is cut instead.
            Some(text) if text.len() as u64 >= 2 * LONGEST_JSON => count(TOO_LONG),
            Some("") if column.r#type.category == 'A' => {}
            Some(text) if column.r#type.category == 'A' => {
                text.split(BETWEEN_ITEMS).for_each(&mut count)
            }
            // Postgres ignores the padding of `char(n)`.
            Some(text) if column.r#type.base_oid == BPCHAR => count(text.trim_end_matches(' ')),
            Some(text) => count(text),
            None => {}
        }
    }
    let distinct = counts.len();
    let mut counts = Vec::from_iter(counts.into_iter().filter(|(text, _)| fits(column, text)));
    counts.sort_by_key(|&(text, count)| (std::cmp::Reverse(count), text));
    let texts = counts.iter().map(|(text, _)| *text);
    Profile {
        is_whole,
        is_complete: is_whole && counts.len() == distinct,
        distinct,
        repeated: counts.iter().filter(|(_, count)| *count > 1).count(),
        share_of_nulls: nulls as f64 / rows as f64,
        values: match is_json(column) {
            true => paths(texts).iter().map(|path| value(column, path)).collect(),
            false => texts.map(|text| value(column, text)).collect(),
        },
    }
}

fn from_statistics(table: &Table, statistics: Statistics) -> Option<(usize, Profile)> {
    let (name, share_of_nulls, distinct, common, bounds, items, item_shares) = statistics;
    let position = table.columns.iter().position(|column| column.name == name)?;
    let column = &table.columns[position];
    let list =
        |texts: Texts| texts.into_iter().flatten().flatten().filter(|text| fits(column, text));
    let (mut common, mut others) = (Vec::from_iter(list(common)), Vec::from_iter(list(bounds)));
    if column.r#type.category == 'A' {
        let mut items = Vec::from_iter(list(items).zip(item_shares.unwrap_or_default()));
        items.sort_by(|a, b| b.1.total_cmp(&a.1));
        (common, others) = (items.into_iter().map(|(item, _)| item).collect(), Vec::new());
    }
    others.dedup();
    // A negative number is a share of the rows.
    let distinct = if distinct < 0.0 {
        -distinct * table.estimated_rows.unwrap_or(u64::MAX) as f64
    } else {
        distinct
    };
    let profile = Profile {
        values: common.iter().chain(&others).map(|text| value(column, text)).collect(),
        is_whole: false,
        is_complete: false,
        distinct: distinct as usize,
        repeated: common.len(),
        share_of_nulls,
    };
    Some((position, profile))
}

/// Whether a value is kept. Of JSON only the paths are shown.
fn fits(column: &Column, text: &str) -> bool {
    let may_show = || column.r#type.category == 'N' || is_harmless(text);
    text != TOO_LONG && (is_json(column) || text.len() as u64 <= LONGEST_VALUE && may_show())
}

fn value(column: &Column, text: &str) -> Value {
    let words = words::split(if column.r#type.is_text() || is_json(column) { text } else { "" });
    Value { text: text.into(), words: words.map(words::fingerprint).collect() }
}
