//! JSON-RPC batches, which one revision has.

use serde_json::{Value, json};

use super::{assert_quiet, exchange, without_database};
use crate::harness::{
    Client, Config, Database, LEGACY, each, modern, notification, request, sql_call,
};

/// The responses to a batch, by id.
fn answers(client: &Client) -> Vec<Value> {
    let mut answers = client.receive().as_array().unwrap().clone();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    answers
}

fn text(answer: &Value) -> &str {
    answer["result"]["content"][0]["text"].as_str().unwrap()
}

fn serve(config: &Config) -> Client {
    let client = Client::spawn(&mut config.command(&["serve"]));
    client.initialize("2025-03-26", json!({}));
    client
}

#[test]
fn a_batch_gets_one_list_with_an_answer_per_request() {
    let db = Database::new("");
    let client = serve(&Config::new(&db).caller("calls_per_minute", 1));
    let note = notification("notifications/initialized", json!({}));
    let ping = request(1, "ping", json!({}));
    let batch = json!([ping, note, sql_call(2, "SELECT 42"), sql_call(3, "SELECT 43"), "junk"]);
    client.send(batch.to_string());
    let [junk, pong, answered, limited] = answers(&client).try_into().unwrap();
    assert_eq!(junk["error"]["code"], -32600);
    assert_eq!(pong["result"], json!({}));
    assert!(text(&answered).ends_with("[[42]]}"), "{answered}");
    assert!(text(&limited).starts_with("query_rejected: the rate limit"), "{limited}");

    client.send(json!([note, note]).to_string());
    assert_quiet(&client);
}

#[test]
fn a_cancelled_member_is_left_out() {
    let db = Database::new("");
    let client = serve(&Config::new(&db).set("limits.timeout", "10m"));
    client.send(json!([sql_call(1, "SELECT pg_sleep(600)"), sql_call(2, "SELECT 2")]).to_string());
    db.wait_until_sleeping();
    client.cancel(1);
    let [only] = answers(&client).try_into().unwrap();
    assert_eq!(only["id"], 2);
    db.wait_until_idle();
}

#[test]
fn a_batch_that_is_not_allowed_gets_a_single_error() {
    let client = without_database();
    let ping = request(1, "ping", json!({}));
    let cases = [
        ("2024-11-05", json!([ping])),
        ("2025-06-18", json!([ping])),
        (LEGACY, json!([ping])),
        ("2025-03-26", json!([])),
        ("2025-03-26", json!([ping, request(2, "initialize", json!({}))])),
        ("2025-03-26", json!([ping, modern(request(2, "tools/list", json!({})))])),
        ("2025-03-26", json!(vec![&ping; 257])),
    ];
    each(cases, |(revision, batch)| {
        client.initialize(revision, json!({}));
        assert_eq!(exchange(&client, batch)["error"]["code"], -32600);
        assert_quiet(&client);
    });
}
