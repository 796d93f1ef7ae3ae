//! What a write reports, and that the report is true.

mod batches;
mod breaks;
mod broken_links;
mod diffs;
mod early;
mod hidden_columns;
mod later_work;
mod listed;
mod no_undo;
mod races;
mod random;
mod reports;
mod sequences;
mod state_folder;
mod stored_diffs;
mod structure;
mod surprises;
mod tangles;
mod triggers;
mod undo;
mod undo_folder;
mod version_1;

use serde_json::{Value, json};

use crate::harness::{Client, Outcome};

/// Deleting author 1 takes 2 books and 3 loans with it. The write login owns the tables.
const CASCADE: &str = "
    SET ROLE :write;
    CREATE TABLE authors (id int PRIMARY KEY);
    CREATE TABLE books (id int PRIMARY KEY, author int REFERENCES authors ON DELETE CASCADE);
    CREATE TABLE loans (book int REFERENCES books ON DELETE CASCADE);
    INSERT INTO authors VALUES (1), (2);
    INSERT INTO books VALUES (1, 1), (2, 1), (3, 2);
    INSERT INTO loans VALUES (1), (1), (2), (3);
    ANALYZE authors, books, loans;";

const CONTENTS: &str = "TABLE authors; TABLE books; TABLE loans";

#[track_caller]
fn id_of(client: &Client, sql: &str) -> Value {
    let result = client.execute(sql).ok();
    assert!(result["undo"].is_string(), "{result}");
    result["undo"].clone()
}

fn undo(client: &Client, id: &Value) -> Outcome {
    client.call("undo", json!({"id": id}))
}
