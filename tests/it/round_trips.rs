//! How often a call waits for Postgres, which is what a distant database makes it pay for.

use std::time::Duration;

use serde_json::json;

use crate::harness::{Config, Database, Proxy, each};

#[test]
fn a_read_takes_one_round_trip_and_a_write_two() {
    let db = Database::new("CREATE TABLE marked (id int)");
    let any = json!([{"column": "id", "op": ">", "value": 0}]);
    let cases = [
        ("query_sql", json!({"sql": "TABLE marked"}), 1),
        ("read_rows", json!({"table": "marked", "where": any}), 1),
        ("aggregate", json!({"table": "marked", "function": "count"}), 1),
        ("execute_sql", json!({"sql": "INSERT INTO marked VALUES (1)"}), 2),
        ("delete_rows", json!({"table": "marked", "where": any}), 2),
    ];
    each(cases, |(tool, arguments, round_trips)| {
        let proxy = Proxy::new(db.read.port);
        let client =
            Config::with_logins(&db.read.via(proxy.port), &db.write.via(proxy.port)).serve();
        proxy.delay(Duration::from_millis(20));
        client.call(tool, arguments).ok();
        assert_eq!(proxy.round_trips_from(b"marked"), round_trips);
    });
}
