//! Reads a table's rows before and after a change of structure that keeps every other connection out of it.

use std::collections::HashMap;

use super::losses::{Damage, Storage};
use crate::base::text::sql_literal;
use crate::db::definitions::object::{Definitions, Object, unquoted};
use crate::db::definitions::reading::{self, MOST_BYTES};
use crate::db::fault::Fault;
use crate::db::pipeline::send;
use crate::db::rows::types::oid;
use crate::db::session::exchange::Exchange;
use crate::db::sql::Sql;

/// A larger table is read whole only if its rows would be lost otherwise.
pub const LARGEST_COMPARED: u64 = 32 << 20;

/// A row's values as Postgres prints them.
pub type Values = Vec<Option<String>>;

/// By the table's OID. A table that could not be read is missing.
pub type Images = HashMap<u32, Image>;

/// Rows in the table's stored columns.
pub struct Image {
    pub rows: Vec<Values>,
    /// Otherwise it has only the rows with a value in a column that is dropped.
    pub is_whole: bool,
}

/// Locks and reads the `tables`, each of which comes with whether statements will change its rows. Readers are
/// locked out too where the change `is_exclusive` anyway, since to strengthen a lock later invites a deadlock.
pub async fn take(
    exchange: &mut Exchange<'_>,
    before: &Definitions,
    tables: &[(u32, bool)],
    damage: &Damage,
    is_exclusive: impl Fn(u32) -> bool,
) -> Result<Images, Fault> {
    let (mut read, mut queries) = (Vec::new(), Vec::new());
    for &(oid, is_written) in tables {
        let Some(table) = before.table(oid) else { continue };
        let Some(facts) = table.table().filter(|it| it.is_open) else { continue };
        let (columns, damage) =
            (before.stored_columns(&table.key), damage.get(&oid).cloned().unwrap_or_default());
        let dropped = Vec::from_iter(
            columns.iter().filter(|it| damage.dropped.contains(&(it.address().1 as i16))),
        );
        // A null must not give way to the column's default when it comes back, so then it has to be recorded too.
        let has_default =
            dropped.iter().any(|it| before.get(&format!("{}/default", it.key)).is_some());
        let is_all_lost = damage.storage == Storage::DroppedOrEmptied;
        let is_whole =
            facts.bytes <= LARGEST_COMPARED || is_all_lost && facts.bytes <= MOST_BYTES as u64;
        if !is_whole && (is_all_lost || is_written || has_default || dropped.is_empty()) {
            continue;
        }
        let mut query = select(table, &columns);
        if !is_whole {
            query += &format!(
                " WHERE num_nonnulls({}) > 0",
                Vec::from_iter(dropped.iter().map(|it| format!("t.{}", it.own))).join(", ")
            );
        }
        let mode = if is_exclusive(oid) { "ACCESS EXCLUSIVE" } else { "SHARE ROW EXCLUSIVE" };
        send(exchange.outbox(), &format!("LOCK ONLY {} IN {mode} MODE", table.name));
        queries.push(Sql::by_postgres(query, Vec::new()));
        read.push((oid, is_whole));
    }
    // The wait for a lock has to fail the change, and not only the reading.
    exchange.sync();
    exchange.catch_up().await?;
    let images = read.into_iter().zip(rows(exchange, &queries).await?);
    Ok(images
        .filter_map(|((oid, is_whole), rows)| Some((oid, Image { rows: rows?, is_whole })))
        .collect())
}

pub async fn rows(
    exchange: &mut Exchange<'_>,
    queries: &[Sql],
) -> Result<Vec<Option<Vec<Values>>>, Fault> {
    let answers = reading::ask::<(Values,)>(exchange, queries, &[]).await?.into_iter();
    Ok(answers.map(|rows| Some(rows?.into_iter().map(|row| row.0).collect())).collect())
}

pub fn select(table: &Object, columns: &[&Object]) -> String {
    format!("SELECT {} FROM ONLY {} t", printed(columns), table.name)
}

/// An expression for the values that the row `t` has in `columns`, as a `jsonb` list of texts.
pub fn printed(columns: &[&Object]) -> String {
    format!("to_jsonb({})", texts(columns))
}

/// An expression for the whole row `t` as a `jsonb` object. The `columns` are in it as they print, since JSON cannot
/// tell a null from its own, or keep the order of keys.
pub fn printed_by_name(columns: &[&Object]) -> String {
    let names = Vec::from_iter(columns.iter().map(|it| sql_literal(&unquoted(&it.own))));
    format!(
        "to_jsonb(t.*) || jsonb_object(ARRAY[{}]::text[], {})",
        names.join(", "),
        texts(columns)
    )
}

fn texts(columns: &[&Object]) -> String {
    let value = |column: &&Object| {
        // The output of `xml` drops a declaration, and its cast does not.
        let cast =
            if column.column().is_some_and(|it| it.type_oid == oid::XML) { "::text" } else { "" };
        format!(
            "CASE num_nulls(t.{0}) WHEN 0 THEN concat(t.{0}{cast}) COLLATE \"C\" END",
            column.own
        )
    };
    format!("ARRAY[{}]::text[]", Vec::from_iter(columns.iter().map(value)).join(", "))
}
