//! The tools that find the way in a strange database, on a login that may only `SELECT`.

mod advice;
mod describe;
mod explain;
mod health;
mod hidden;
mod joins;
mod search;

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
    serde_json::from_value(client.call("join_path", json!({"tables": tables})).rows()).unwrap()
}

/// The `table` part of `describe_table`.
#[track_caller]
fn about(client: &Client, table: &str) -> Value {
    client.call("describe_table", json!({"table": table})).ok()["table"].take()
}
