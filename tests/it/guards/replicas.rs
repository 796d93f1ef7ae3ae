//! A read on a standby says so while it cannot see the caller's own write.

use serde_json::json;

use crate::harness::{Cluster, ClusterOptions, Config, Database, Outcome, Proxy, wait_until};

fn is_behind(outcome: Outcome) -> bool {
    outcome.text.contains("replica that is behind your last write")
}

#[test]
fn a_read_on_a_replica_that_lacks_the_caller_s_write_says_so() {
    let primary = Cluster::new(ClusterOptions::default());
    let db = Database::create(&primary, "", "CREATE TABLE marked (id int PRIMARY KEY)");
    let standby = primary.standby();
    let proxy = Proxy::new(standby.port);
    let client = Config::with_logins(&db.read.via(proxy.port), &db.write).with_jobs().serve();
    standby.sql("SELECT pg_wal_replay_pause()");
    wait_until("replay pauses", || {
        standby.sql("SELECT pg_get_wal_replay_pause_state()") == "paused"
    });

    db.sql("INSERT INTO marked VALUES (1)");
    client.call("execute_sql", json!({"sql": "DELETE FROM marked", "dry_run": true})).ok();
    assert!(!is_behind(client.query("TABLE marked")));

    client.execute("INSERT INTO marked VALUES (2)").ok();
    assert_eq!(client.query("TABLE marked").rows(), json!([]));
    assert!(is_behind(client.query("TABLE marked")));
    assert!(is_behind(client.call("read_rows", json!({"table": "marked"}))));
    assert!(is_behind(client.call("export", json!({"sql": "TABLE marked"}))));
    client.call("execute_ddl", json!({"sql": "CREATE TABLE fresh ()"})).ok();
    assert!(is_behind(client.query("TABLE fresh")));
    assert!(is_behind(client.call("list_tables", "{}")));

    standby.sql("SELECT pg_wal_replay_resume()");
    wait_until("the note goes", || !is_behind(client.query("TABLE marked")));
    client.query("TABLE fresh").ok();
    let asked = questions(&proxy);
    assert_eq!(client.query("TABLE marked").rows(), json!([[1], [2]]));
    assert!(asked > 0 && questions(&proxy) == asked);
}

#[test]
fn a_read_on_the_primary_asks_nothing_after_a_write() {
    let db = Database::new("CREATE TABLE t (id int)");
    let proxy = Proxy::new(db.read.port);
    let client = Config::with_logins(&db.read.via(proxy.port), &db.write).serve();
    client.execute("INSERT INTO t VALUES (1)").ok();
    assert_eq!(client.query("TABLE t").rows(), json!([[1]]));
    assert_eq!(questions(&proxy), 0);
}

fn questions(proxy: &Proxy) -> usize {
    let asks = |turn: &&Vec<u8>| String::from_utf8_lossy(turn).contains("pg_snapshot_xmax");
    proxy.turns().iter().flatten().filter(asks).count()
}
