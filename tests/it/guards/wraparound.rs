//! After transaction ids have wrapped round, a frozen row can bear an id that lies just ahead.

use serde_json::json;

use crate::harness::{Cluster, ClusterOptions, Config, Database, wait_until};

/// The rows of `t` and of its catalogs get ids from about 2,000 on.
const FROZEN: &str = "
    DO $$ BEGIN FOR i IN 1..1300 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$;
    SET ROLE :write;
    CREATE TABLE t (id int PRIMARY KEY, v int, old int); ALTER TABLE t DROP old;
    INSERT INTO t SELECT n, n FROM generate_series(1, 150) n;
    RESET ROLE;
    ALTER DATABASE template0 ALLOW_CONNECTIONS true;
    \\connect template0
    VACUUM FREEZE;
    \\connect template1
    VACUUM FREEZE;
    \\connect postgres
    VACUUM FREEZE;
    \\connect :db
    VACUUM FREEZE";

#[test]
fn a_frozen_row_with_an_id_just_ahead_neither_fails_a_query_nor_passes_for_ours() {
    let cluster = Cluster::new(ClusterOptions::default());
    let db = Database::create(&cluster, "", FROZEN);
    let frozen: u32 = db.sql("SELECT xmin FROM t LIMIT 1").parse().unwrap();
    cluster.skip_to_xid(1, frozen - 200);
    let client = Config::new(&db).serve();
    let ddl = |sql: &str| client.call("execute_ddl", json!({"sql": sql}));
    let caught = |sql| format!("DO $$ BEGIN {sql}; EXCEPTION WHEN division_by_zero THEN END $$");

    let update = "UPDATE t SET v = 0 WHERE id = 1";
    let changed =
        json!([{"op": "update", "key": {"id": 1}, "before": {"v": 1}, "after": {"v": 0}}]);
    for sql in [update.into(), caught(update)] {
        let result = client.execute(&sql).ok();
        assert_eq!(result["diff"][0]["rows"], changed, "{sql}");
        client.call("undo", json!({"id": result["undo"]})).ok();
        assert_eq!(db.sql("SELECT v FROM t WHERE id = 1"), "1");
    }
    ddl("ALTER TABLE t ADD w int").ok();
    ddl("REINDEX TABLE t").ok();
    ddl(&caught("ALTER TABLE t DROP v")).error_with("query_rejected", &["drop_rows"]);

    // Another session's transaction gets the very id of the frozen rows, after ours has begun.
    let mut other = db.psql.hold("SELECT pg_advisory_lock(1)");
    let waits = caught(
        "PERFORM pg_current_xact_id(), pg_advisory_xact_lock(1); UPDATE t SET v = 0 WHERE id = 1",
    );
    let call = client.start("execute_sql", json!({"sql": waits}));
    wait_until("the write waits", || db.backends("wait_event = 'advisory'") == 1);
    other.run(&format!(
        "DO $$ BEGIN WHILE pg_current_xact_id()::xid <> '{}' LOOP COMMIT; END LOOP; END $$",
        frozen - 1
    ));
    assert_eq!(other.run("BEGIN; SELECT pg_current_xact_id()::xid"), frozen.to_string());
    other.run("SELECT pg_advisory_unlock(1)");
    assert_eq!(client.outcome(call).ok()["diff"][0]["rows"], changed);
}
