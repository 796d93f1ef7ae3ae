//! Backends that wait for free SQL, and what a call finds on one.

use serde_json::json;

use crate::harness::{Config, Database, wait_until};

#[test]
fn spares_follow_the_calls_that_ran_at_once_up_to_max_connections() {
    let db = Database::new("");
    let client = Config::new(&db).set("databases.db.max_connections", 5).serve();
    for (calls, spares) in [(1, 2), (4, 4), (8, 5)] {
        let sleep = || client.start("query_sql", json!({"sql": "SELECT pg_sleep(0.2)"}));
        for id in Vec::from_iter((0..calls).map(|_| sleep())) {
            client.outcome(id).ok();
        }
        wait_until("the spares wait", || {
            db.backends("true") == spares && db.backends("query = 'ROLLBACK'") == spares
        });
    }
}

#[test]
fn a_spare_keeps_no_statement_of_ours_and_waits_for_no_lock() {
    let db = Database::new("CREATE TABLE t AS SELECT 1 AS id");
    let client = Config::new(&db).serve();
    client.query("TABLE t").ok();
    let _holder = db.psql.hold("BEGIN; LOCK t;");
    for _ in 0..4 {
        wait_until("two spares wait", || db.backends("state = 'idle' AND query = 'ROLLBACK'") == 2);
        assert_eq!(
            client.query("SELECT count(*) FROM pg_prepared_statements").rows(),
            json!([[0]])
        );
    }
}

#[test]
fn a_call_never_meets_the_locks_of_the_one_before() {
    let db = Database::new("");
    let client = Config::new(&db).serve();
    for _ in 0..30 {
        assert_eq!(client.query("SELECT pg_try_advisory_lock(7)").rows(), json!([[true]]));
    }
}
