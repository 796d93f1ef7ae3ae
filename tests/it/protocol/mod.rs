//! MCP on stdio.

mod batches;
mod errors;
mod lifetime;
mod limits;
mod revisions;
mod tool_list;

use serde_json::{Value, json};

use crate::harness::{Client, binary, free_port, request};

/// A server that has not shaken hands, for cases that need no database.
fn without_database() -> Client {
    let dsn = format!("host=127.0.0.1 port={} user=nobody dbname=db", free_port());
    Client::spawn(binary().args(["serve", "-dsn", &dsn]))
}

/// Sends a message, and returns the next one that comes.
#[track_caller]
fn exchange(client: &Client, message: impl ToString) -> Value {
    client.send(message.to_string());
    client.receive()
}

/// Asserts that the server goes on serving, and has said nothing that was not taken.
#[track_caller]
fn assert_quiet(client: &Client) {
    let pong = exchange(client, request("quiet?", "ping", json!({})));
    assert_eq!(pong, json!({"jsonrpc": "2.0", "id": "quiet?", "result": {}}));
}
