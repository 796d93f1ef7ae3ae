//! `maintain` removes only an index that it has built, whatever other sessions build meanwhile.

use std::thread;

use serde_json::json;

use super::maintenance::{INDEXES, create};
use crate::harness::{Config, Database, wait_until};

const USERS: &str = "SET ROLE :write; CREATE TABLE users (email text, name text); INSERT INTO users VALUES ('a', 'b');";

#[test]
fn two_builds_that_plan_the_same_name_both_succeed() {
    let db = Database::new(USERS);
    let client = Config::new(&db).serve();
    let holder = db.psql.hold("BEGIN; LOCK users IN SHARE MODE;");
    let calls =
        ["(lower(email))", "(lower(name))"].map(|it| client.start("maintain", create("users", it)));
    wait_until("both wait", || db.backends("wait_event = 'relation'") == 2);
    drop(holder);
    let commands = calls.map(|call| client.outcome(call).rows().to_string());
    assert_eq!(db.sql(INDEXES), "users_lower_idx users_lower_idx1");
    assert_eq!(commands.concat().matches("users_lower_idx1").count(), 1);
}

#[test]
fn a_deploys_index_of_the_same_name_stays() {
    let db = Database::new(USERS);
    let client = Config::new(&db).serve();
    let race = |name: &str, call| {
        let mut deploy = db.psql.hold(&format!("BEGIN; CREATE INDEX {name} ON users (name);"));
        let call = client.start("maintain", call);
        wait_until("it waits", || db.backends("wait_event = 'relation'") == 1);
        deploy.run("COMMIT;");
        client.outcome(call)
    };
    race("users_email_idx", create("users", "(email)")).ok();
    let named = json!({"action": "create_index", "table": "users", "index": "mine", "definition": "(email)"});
    race("mine", named).error_with("query_failed", &["already exists"]);
    assert_eq!(db.sql(INDEXES), "mine users_email_idx users_email_idx1");
    assert!(db.sql("SELECT pg_get_indexdef('mine'::regclass)").ends_with("(name)"));
}

#[test]
fn a_rebuild_that_times_out_behind_another_sessions_leaves_that_one_alone() {
    let db = Database::new(&format!("{USERS} CREATE INDEX there ON users (email)"));
    let client = Config::new(&db).set("limits.job_timeout", "2s").serve();
    let older = db.psql.hold("BEGIN; DELETE FROM users;");
    let mut gate = db.psql.hold("BEGIN; LOCK users IN SHARE UPDATE EXCLUSIVE MODE;");
    thread::scope(|scope| {
        let deploy = scope.spawn(|| db.sql("REINDEX INDEX CONCURRENTLY there"));
        wait_until("the deploy waits", || {
            db.sql("SELECT count(*) FROM pg_locks WHERE relation = 'users'::regclass AND NOT granted
                    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())") == "1"
        });
        let call = client.start("maintain", json!({"action": "reindex", "index": "there"}));
        wait_until("ours waits behind it", || db.backends("wait_event = 'relation'") == 1);
        gate.run("COMMIT;");
        client.outcome(call).error_with("query_rejected", &["another session", "there_ccnew"]);
        drop(older);
        deploy.join().unwrap();
    });
    assert_eq!(db.sql(INDEXES), "there");
}

#[test]
fn a_partitions_invalid_index_never_makes_an_invalid_parent() {
    let db = Database::new(
        "SET ROLE :write; CREATE TABLE p (k int, v int) PARTITION BY LIST (k);
         CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p DEFAULT;
         INSERT INTO p VALUES (1, 1), (1, 1)",
    );
    assert!(db.psql.try_run("CREATE UNIQUE INDEX CONCURRENTLY earlier ON p1 (k, v)").is_err());
    db.sql("DELETE FROM p");
    let client = Config::new(&db).serve();
    let call =
        json!({"action": "create_index", "table": "p", "definition": "(k, v)", "unique": true});
    client.call("maintain", &call).error_with("query_rejected", &["earlier", "drop_index"]);
    wait_until("only the earlier one is left", || db.sql(INDEXES) == "earlier!");
    client.call("maintain", json!({"action": "drop_index", "index": "earlier"})).ok();
    client.call("maintain", &call).ok();
    assert_eq!(db.sql(INDEXES), "p1_k_v_idx p2_k_v_idx p_k_v_idx");
}
