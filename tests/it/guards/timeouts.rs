//! A timeout, a cancel or a client that leaves ends the statement, and commits nothing.

use serde_json::{Value, json};

use super::{Audited, FINGERPRINT, SCHEMA, config};
use crate::harness::{Client, Config, Database, each, wait_until};

const SLEEPY_VIEW: &str = "SET ROLE :write; CREATE VIEW sleepy AS SELECT pg_sleep(600)::text";

const SWALLOWS_CANCELS: &str = "DO $$ BEGIN
    PERFORM set_config('client_connection_check_interval', '0', false);
    FOR i IN 1..600 LOOP
        BEGIN PERFORM pg_sleep(1); EXCEPTION WHEN query_canceled THEN NULL; END;
    END LOOP;
END $$";

/// Calls that would take ten minutes, some of which fight back.
fn endless_calls() -> Vec<(&'static str, Value)> {
    #[rustfmt::skip]
    let statements = [
        ("query_sql", "SELECT pg_sleep(600)"),
        ("query_sql", "SELECT set_config('statement_timeout', '0', false), pg_sleep(600)"),
        ("query_sql", SWALLOWS_CANCELS),
        ("execute_sql", SWALLOWS_CANCELS),
        ("execute_sql", "SELECT fill(1), pg_sleep(600)"),
        ("execute_sql", "DO $$ BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN PERFORM fill(1); END $$"),
        ("execute_sql", "DO $$ BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(1), fill(1); END $$"),
        ("execute_sql", "INSERT INTO late SELECT 1, 600 FROM set_config('statement_timeout', '0', false)"),
        ("execute_ddl", "CREATE TABLE made AS SELECT pg_sleep(600)::text"),
    ];
    let batch = json!([{"sql": "SELECT fill(1)"}, {"sql": "SELECT pg_sleep(600)"}]);
    let mut calls = statements.map(|(tool, sql)| (tool, json!({"sql": sql}))).to_vec();
    calls.extend([
        ("read_rows", json!({"table": "sleepy"})),
        ("insert_rows", json!({"table": "late", "rows": [{"k": 1, "nap": 600}]})),
        ("execute_batch", json!({"statements": batch})),
    ]);
    calls
}

/// Starts all the endless calls at once, has `end` end them, and checks that they left nothing.
fn check_ending(timeout: &str, end: impl FnOnce(&Database, Client, &[u64]) -> Option<Client>) {
    let db = Database::new(&format!("{SCHEMA}{SLEEPY_VIEW}"));
    let clean = db.sql(FINGERPRINT);
    let config = config(&db).set("limits.timeout", timeout).set("databases.db.max_connections", 30);
    let client = config.serve();
    let start = |(tool, arguments)| client.start(tool, arguments);
    let ids: Vec<_> = endless_calls().into_iter().map(start).collect();
    let client = end(&db, client, &ids);
    db.wait_until_idle();
    assert_eq!(db.sql(FINGERPRINT), clean);
    if let Some(client) = client {
        assert_eq!(client.query("SELECT 1").rows(), json!([[1]]));
        assert_eq!(client.finish().stdout, "", "no further answer is due");
    }
}

fn wait_until_all_sleep(db: &Database, ids: &[u64]) {
    let all_sleep = || db.backends("wait_event = 'PgSleep'") == ids.len();
    wait_until("every call sleeps", all_sleep);
}

#[test]
fn the_timeout_ends_every_statement() {
    check_ending("3s", |_, client, ids| {
        each(ids.iter().zip(endless_calls()), |(&id, _)| {
            client.outcome(id).error_with("query_rejected", &["passed its timeout"]);
        });
        Some(client)
    });
}

#[test]
fn a_cancel_ends_every_statement_and_gets_no_answer() {
    check_ending("5m", |db, client, ids| {
        wait_until_all_sleep(db, ids);
        ids.iter().for_each(|&id| client.cancel(id));
        Some(client)
    });
}

#[test]
fn the_end_of_input_ends_every_statement() {
    check_ending("5m", |db, client, ids| {
        wait_until_all_sleep(db, ids);
        assert_eq!(client.finish().code, Some(0));
        None
    });
}

#[test]
fn sigterm_ends_every_statement() {
    check_ending("5m", |db, client, ids| {
        wait_until_all_sleep(db, ids);
        client.signal("TERM");
        assert_eq!(client.wait().code, Some(0));
        None
    });
}

#[test]
fn a_batch_has_one_timeout() {
    let db = Database::new(SCHEMA);
    let client = Audited::serve(config(&db).set("limits.timeout", "1s"));
    let statements = vec![json!({"sql": "SELECT fill(1), pg_sleep(0.4)"}); 3];
    client.assert_rejected(
        &client.call("execute_batch", json!({"statements": statements})),
        "timeout",
    );
    db.wait_until_idle();
    assert_eq!(db.sql("SELECT count(*) FROM log"), "0");
}

#[test]
fn ddl_does_not_queue_for_a_lock() {
    let db = Database::new(SCHEMA);
    let client = config(&db).serve();
    let _reader = db.psql.hold("BEGIN; LOCK log IN ACCESS SHARE MODE");
    let alter = client.call("execute_ddl", json!({"sql": "ALTER TABLE log ADD note text"}));
    assert!(alter.refused().contains("lock"), "{}", alter.text);
}

#[test]
fn a_login_that_starts_in_another_role_still_has_its_backend_terminated() {
    let db = Database::new("GRANT :write TO :read; ALTER ROLE :read SET role = :write");
    let client = Audited::serve(Config::new(&db).set("limits.timeout", "3s"));
    client.assert_rejected(&client.query(SWALLOWS_CANCELS), "timeout");
    db.wait_until_idle();
}
