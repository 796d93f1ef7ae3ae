//! The limits on a message and on a caller.

use serde_json::json;

use super::{assert_quiet, exchange, without_database};
use crate::harness::{Config, Database, each, request};

const MIB: usize = 1 << 20;

#[test]
fn a_line_over_1_mib_is_discarded_whole() {
    let client = without_database();
    let ping = request(1, "ping", json!({})).to_string();
    let sizes = [MIB, MIB + 1, MIB + 2, MIB + 3, 5 * MIB];
    each(sizes.into_iter().flat_map(|size| [(size, ""), (size, "\r")]), |(size, ending)| {
        let response = exchange(&client, " ".repeat(size - ping.len()) + &ping + ending);
        assert_eq!(response["error"]["code"].as_i64(), (size > MIB).then_some(-32600));
        assert_quiet(&client);
    });
}

#[test]
fn a_request_that_cannot_be_read_is_refused_under_its_id() {
    let client = without_database();
    let long = format!(r#""{}""#, r#"\"id\":1,}\\"#.repeat(MIB / 4));
    let values: [(&[u8], _); 5] = [
        (long.as_bytes(), "smaller calls"),
        (b"\"caf\xe9\"", "not JSON"),
        (b"NaN", "not JSON"),
        (b"\"a\tb\"", "not JSON"),
        (&[[b'['; 200], [b']'; 200]].concat(), "as a string"),
    ];
    let envelopes = [(r#""id":"a","#, ""), ("", r#", "id" : "a""#)];
    for ((value, advice), (first, last)) in values.iter().flat_map(|it| envelopes.map(|e| (it, e)))
    {
        let start =
            format!(r#"{{"jsonrpc":"2.0",{first}"method":"tools/call","params":{{"id":2,"v":"#);
        client.send([start.as_bytes(), value, format!("}}{last}}}").as_bytes()].concat());
        let response = client.receive();
        assert!(response["id"] == "a" && response.to_string().contains(advice), "{response}");
        assert_quiet(&client);
    }
    let answer = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{{"v":{long}}}}}"#);
    assert_eq!(exchange(&client, answer).get("id"), None);
}

#[test]
fn nesting_stops_at_128() {
    let client = without_database();
    each([128, 129, 400_000], |depth: usize| {
        let lists = "[".repeat(depth - 2) + &"]".repeat(depth - 2);
        let response = client.request("ping", format!(r#"{{"deep":{lists}}}"#));
        assert_eq!(response["error"]["code"].as_i64(), (depth > 128).then_some(-32600));
    });
}

#[test]
fn a_caller_has_256_calls_in_flight() {
    let db = Database::new("");
    let config = Config::new(&db).set("limits.timeout", "10m");
    let client = config.set("databases.db.reuse_connections", true).serve();
    let lock = db.psql.hold("DO 'BEGIN PERFORM pg_advisory_lock(1); END'");
    let start = |number| {
        let sql = format!("SELECT {number} FROM pg_advisory_xact_lock_shared(1)");
        (number, client.start("query_sql", json!({"sql": sql})))
    };
    let calls: Vec<_> = (0..256).map(start).collect();
    client.query("SELECT 1").error_with("query_rejected", &["256", "Retry"]);
    assert_quiet(&client);
    drop(lock);
    for (number, id) in calls {
        assert_eq!(client.outcome(id).rows(), json!([[number]]));
    }
    client.query("SELECT 1").ok();
}

#[test]
fn calls_per_minute_limits_tool_calls_alone() {
    let db = Database::new("CREATE TABLE t (id int)");
    let client = Config::new(&db).caller("calls_per_minute", 2).serve();
    client.tools();
    client.query("SELECT 1").ok();
    client.query("?").error("query_failed");
    let limited = client.execute("INSERT INTO t VALUES (1)");
    limited.error_with("query_rejected", &["2 calls per minute", "Retry in"]);
    assert_eq!(db.sql("TABLE t"), "");
    assert_quiet(&client);
}
