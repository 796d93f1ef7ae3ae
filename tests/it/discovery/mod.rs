//! The tools that find the way in a strange database, on a login that may only `SELECT`.

mod advice;
mod definitions;
mod describe;
mod explain;
mod health;
mod hidden;
mod incidents;
mod inferred;
mod joins;
mod search;
mod values;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database};

/// Each kind of key. Wherever a row may have several that refer to it, one has.
const SCHEMA: &str = include_str!("schema.sql");

fn serve(setup: &str) -> (Database, Client) {
    let db = Database::new(setup);
    let client = Config::new(&db).serve();
    (db, client)
}

/// The rows of `join_path`.
#[track_caller]
fn ways(client: &Client, tables: &[&str]) -> Vec<(String, bool)> {
    whole_ways(client, tables)
        .into_iter()
        .map(|(clause, fans_out, ..)| (clause, fans_out))
        .collect()
}

/// With whether each is inferred, and its caution.
#[track_caller]
fn whole_ways(client: &Client, tables: &[&str]) -> Vec<(String, bool, bool, Option<String>)> {
    serde_json::from_value(client.call("join_path", json!({"tables": tables})).rows()).unwrap()
}

/// The line of one table in the answer to a search, or nothing.
#[track_caller]
fn line(client: &Client, query: &str, table: &str) -> String {
    let rows = client.call("search_schema", json!({"query": query})).rows();
    let row = rows.as_array().unwrap().iter().find(|row| row[1] == table);
    row.and_then(|row| row[4].as_str()).unwrap_or_default().into()
}

/// The `table` part of `describe_table`.
#[track_caller]
fn about(client: &Client, table: &str) -> Value {
    client.call("describe_table", json!({"table": table})).ok()["table"].take()
}
