//! The table tools, which build their own SQL from typed arguments.

mod arguments;
mod names;
mod narrowing;
mod paging;
mod reads;
mod resolution;
mod short_paths;
mod types;
mod writes;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database};

const BOOKS: &str = "
    CREATE TABLE books (id int PRIMARY KEY, title text, shelf text, price numeric, added date);
    INSERT INTO books VALUES
        (1, 'Emma', 'b', 9.50, '2024-01-31'),
        (2, 'Walden', 'a', 12, '2024-02-29'),
        (3, 'Dracula', 'b', 100, NULL),
        (4, 'King Solomon''s Mines', NULL, NULL, '2023-12-01');";

fn serve(setup: &str) -> (Database, Client) {
    let db = Database::new(setup);
    let client = Config::new(&db).serve();
    (db, client)
}

/// A `where` of one condition.
fn filter(column: &str, op: &str, value: impl Into<Value>) -> Value {
    json!([{"column": column, "op": op, "value": value.into()}])
}

/// The arguments, with `table` set to `books`.
fn books(mut arguments: Value) -> Value {
    arguments["table"] = "books".into();
    arguments
}
