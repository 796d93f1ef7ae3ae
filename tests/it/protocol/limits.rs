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
