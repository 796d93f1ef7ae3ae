//! A backend that hangs keeps its slot until it is gone, and is made to go.

use serde_json::json;

use crate::harness::{
    Cluster, ClusterOptions, Config, Database, Fault, Pooler, Proxy, each, on_each_pooler,
    wait_until,
};

const INSERT: &str = "INSERT INTO t VALUES (1)";
const STUCK: &str = "wait_event = 'SyncRep'";

/// The commits of the write login wait for a standby that does not exist.
fn without_standby() -> (Cluster, Database) {
    let settings = "synchronous_standby_names = 'absent'\nsynchronous_commit = local";
    let cluster = Cluster::new(ClusterOptions { settings, ..Default::default() });
    let setup = "CREATE TABLE t (id int); ALTER ROLE :write SET synchronous_commit = on";
    let db = Database::create(&cluster, "", setup);
    (cluster, db)
}

fn check_commits_that_hang(db: &Database, port: u16) {
    let config = Config::with_logins(&db.read, &db.write.via(port)).set("limits.timeout", "2s");
    let client = config.set("databases.db.max_connections", 3).serve();
    for _ in 0..2 {
        let burst = [(); 3].map(|()| client.start("execute_sql", json!({"sql": INSERT})));
        each(burst, |id| client.outcome(id).error_with("connection_failed", &["outcome unknown"]));
        assert!(db.backends(STUCK) <= 3);
    }
    wait_until("they are gone", || db.backends(STUCK) == 0);
    client.start("execute_sql", json!({"sql": INSERT}));
    wait_until("one more hangs", || db.backends(STUCK) == 1);
    client.signal("TERM");
    client.wait();
    wait_until("none outlives the server", || db.backends(STUCK) == 0);
}

#[test]
fn commits_that_wait_for_a_standby_do_not_pile_up() {
    let (_cluster, db) = without_standby();
    check_commits_that_hang(&db, db.write.port);
}

#[test]
fn commits_that_wait_for_a_standby_do_not_pile_up_behind_a_pooler() {
    let (_cluster, db) = without_standby();
    on_each_pooler(|| check_commits_that_hang(&db, Pooler::new(&db, 10).port));
}

#[test]
fn a_backend_whose_link_broke_is_terminated() {
    let (_cluster, db) = without_standby();
    let proxy = Proxy::new(db.write.port);
    let client = Config::with_logins(&db.read, &db.write.via(proxy.port)).serve();
    let id = client.start("execute_sql", json!({"sql": INSERT}));
    wait_until("the commit hangs", || db.backends(STUCK) == 1);
    proxy.cut();
    client.outcome(id).error_with("connection_failed", &["outcome unknown"]);
    wait_until("it is gone", || db.backends(STUCK) == 0);
}

#[test]
fn a_spare_that_stalls_after_its_login_gives_up_its_slot() {
    let db = Database::new("");
    // The first is in the probe, and the second in the warm-up.
    each(["pg_event_trigger", "pg_attribute"], |marker| {
        let proxy = Proxy::new(db.read.port);
        let config = Config::with_logins(&db.read.via(proxy.port), &db.write);
        let client = config.set("databases.db.max_connections", 1).serve();
        // The spare starts after this, when what the last probe found has expired.
        let id = client.start("query_sql", json!({"sql": "SELECT pg_sleep(1.5)"}));
        db.wait_until_sleeping();
        proxy.on(marker.as_bytes(), Fault::SilenceBefore);
        client.outcome(id).ok();
        wait_until("the spare stalls", || proxy.sprung());
        client.query("SELECT 1").ok();
    });
}
