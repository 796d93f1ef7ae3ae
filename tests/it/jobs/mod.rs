//! The big jobs: migrations, maintenance, bulk changes, exports and imports.

mod bulk;
mod bulk_repeats;
mod exports;
mod handles;
mod imports;
mod index_ownership;
mod live;
mod maintenance;
mod migrations;
mod postgres_19;
mod progress;
mod scripts;

use serde_json::{Value, json};

use crate::harness::{Client, Outcome};

fn statements(statements: &[&str]) -> Value {
    json!({"statements": Vec::from_iter(statements.iter().map(|sql| json!({"sql": sql})))})
}

#[track_caller]
fn migrate(client: &Client, sql: &[&str]) -> Outcome {
    client.call("migrate", statements(sql))
}
