//! The commands that came with Postgres 19.

use serde_json::json;

use crate::harness::{Config, Database};

fn database() -> (Database, bool) {
    let db = Database::new(
        "SET ROLE :write; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5000)",
    );
    let is_new = db.sql("SELECT current_setting('server_version_num')::int >= 190000") == "t";
    (db, is_new)
}

#[test]
fn a_table_is_repacked_by_maintain_or_within_a_migration() {
    let (db, is_new) = database();
    let client = Config::new(&db).serve();
    let file = || db.sql("SELECT pg_relation_filenode('t')");
    let (first, call) = (file(), json!({"action": "repack", "table": "t"}));
    if !is_new {
        client.call("maintain", call).error_with("invalid_input", &["Postgres 19", "VACUUM FULL"]);
        return;
    }
    let refused = client.call("migrate", json!({"script": "REPACK (CONCURRENTLY) t"}));
    refused.error_with("query_rejected", &[r#"{"action":"repack","table":"t""#]);
    client.call("maintain", call).ok();
    let second = file();
    client.execute("REPACK t").error_with("query_rejected", &["structure"]);
    let migrated = client.call("migrate", json!({"script": "REPACK t"})).ok();
    assert_eq!(migrated["steps"][0]["rewrote"].as_array().map(Vec::len), Some(1), "{migrated}");
    assert!(first != second && second != file());
    assert_eq!(db.sql("SELECT count(*) FROM t"), "5000");
}

#[test]
fn rows_that_a_conflict_only_selects_are_no_changes() {
    let (db, is_new) = database();
    let client = Config::new(&db).serve();
    let insert = |last: u32| {
        client.execute(&format!(
            "INSERT INTO t SELECT generate_series(1, {last}) ON CONFLICT (id) DO SELECT RETURNING id"
        ))
    };
    if !is_new {
        insert(5002).error_with("query_failed", &["42601"]);
        return;
    }
    insert(5101).error_with("query_rejected", &["101 inserted"]);
    let written = insert(5002).ok();
    assert_eq!(
        json!([written["rowsAffected"], written["diff"][0]["rows"][1]["key"]]),
        json!([2, {"id": 5002}])
    );
    client.call("undo", json!({"id": written["undo"]})).ok();
    assert_eq!(db.sql("SELECT count(*), max(id) FROM t"), "5000|5000");
}
