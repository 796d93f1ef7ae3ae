//! How often a call waits for Postgres, which is what a distant database makes it pay for.

use std::time::Duration;

use serde_json::json;

use crate::harness::{Config, Database, Proxy, each};

#[test]
fn a_read_takes_one_round_trip_and_a_write_a_few() {
    let db = Database::new(
        "CREATE TABLE marked (id int); CREATE TABLE marked_keys (id int PRIMARY KEY)",
    );
    let any = json!([{"column": "id", "op": ">", "value": 0}]);
    let pattern = json!([{"column": "id", "op": "like", "value": "1%"}]);
    // A table tool looks its table up, but only the first time.
    let cases = [
        ("query_sql", json!({"sql": "TABLE marked"}), [1, 1]),
        ("read_rows", json!({"table": "marked", "where": any}), [2, 1]),
        ("read_rows", json!({"table": "marked_keys", "schema": "public"}), [2, 1]),
        ("read_rows", json!({"table": "marked_keys", "where": pattern}), [2, 1]),
        ("aggregate", json!({"table": "marked", "function": "count"}), [2, 1]),
        ("execute_sql", json!({"sql": "INSERT INTO marked VALUES (1)"}), [3, 3]),
        ("delete_rows", json!({"table": "marked", "where": any}), [3, 2]),
    ];
    each(cases, |(tool, arguments, [first, later])| {
        let proxy = Proxy::new(db.read.port);
        let client = Config::with_logins(&db.read.via(proxy.port), &db.write.via(proxy.port))
            .set("undo", "off")
            .serve();
        proxy.delay(Duration::from_millis(20));
        for round_trips in [first, first + later] {
            client.call(tool, &arguments).ok();
            assert_eq!(proxy.round_trips_from(b"marked"), round_trips);
        }
    });
}
