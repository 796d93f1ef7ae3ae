//! What a DBA has set up for a login holds in every call.

use serde_json::json;

use crate::harness::{
    Client, Config, Database, Pooler, each, on_each_pooler, pg_version, wait_until,
};

const TIMEOUTS: &str = "CREATE VIEW timeouts AS SELECT
    current_setting('statement_timeout')::interval BETWEEN '15s' AND '30s' AS is_ours,
    current_setting('idle_in_transaction_session_timeout')::interval = '5s' AS idles_as_stored,
    current_setting('lock_timeout') AS lock";

#[test]
fn a_lower_stored_timeout_ends_every_kind_of_call() {
    let db = Database::new(
        "CREATE TABLE t (id int); CREATE VIEW slow AS SELECT pg_sleep(3)::text;
         ALTER ROLE :read SET statement_timeout = '700ms'; ALTER DATABASE :db SET statement_timeout = 700",
    );
    let client = Config::new(&db).serve();
    let step = json!({"sql": "INSERT INTO t SELECT 1 FROM pg_sleep(0.4)"});
    let calls = [
        ("query_sql", json!({"sql": "TABLE slow"})),
        ("read_rows", json!({"table": "slow"})),
        (
            "query_sql",
            json!({"sql": "DO $$ BEGIN SET statement_timeout = 0; PERFORM pg_sleep(3); END $$"}),
        ),
        ("execute_sql", json!({"sql": "INSERT INTO t SELECT 1 FROM slow"})),
        ("execute_batch", json!({"statements": [step, step, step]})),
    ];
    each(calls, |(tool, arguments)| {
        client.call(tool, arguments).error_with("query_rejected", &["timeout of 700ms"]);
    });
    assert_eq!(db.sql("SELECT count(*) FROM t"), "0");
}

#[test]
fn the_most_specific_stored_timeout_counts_where_it_is_lower() {
    #[rustfmt::skip]
    let cases = [
        ("ALTER ROLE :read SET statement_timeout = '1h'", json!([true, false, "0"])),
        ("ALTER ROLE :read SET statement_timeout = '0.2min'", json!([false, false, "0"])),
        ("ALTER ROLE :read SET statement_timeout = 0; ALTER DATABASE :db SET statement_timeout = 9000", json!([true, false, "0"])),
        ("ALTER ROLE :read SET statement_timeout = 0; ALTER ROLE :read IN DATABASE :db SET statement_timeout = 9000", json!([false, false, "0"])),
        ("ALTER ROLE :write SET statement_timeout = 9000", json!([true, false, "0"])),
        ("ALTER ROLE :read SET idle_in_transaction_session_timeout = '5s'; ALTER ROLE :read SET lock_timeout = 50", json!([true, true, "50ms"])),
        ("ALTER ROLE :read SET statement_timeout = '9s'; REVOKE SELECT ON pg_db_role_setting FROM PUBLIC", json!([false, false, "0"])),
    ];
    each(cases, |(stored, expected)| {
        let db = Database::new(&format!("{TIMEOUTS}; {stored}"));
        let client = Config::new(&db).serve();
        // The first call reads what is stored, and the second goes by that reading.
        for _ in 0..2 {
            assert_eq!(client.query("TABLE timeouts").rows()[0], expected);
        }
    });
}

#[test]
fn a_kept_backend_does_not_outlast_a_change_to_its_role() {
    let db = Database::new(TIMEOUTS);
    let client = Client::with_dsn(&db.read.dsn(), &[]);
    let timeouts = || client.call("read_rows", json!({"table": "timeouts"})).rows()[0].take();
    assert_eq!(timeouts(), json!([true, false, "0"]));
    db.sql("ALTER ROLE :read SET statement_timeout = '9s'; ALTER ROLE :read SET lock_timeout = 50");
    wait_until("they apply", || timeouts() == json!([false, false, "50ms"]));
    db.sql("ALTER ROLE :read RESET ALL");
    wait_until("they are lifted", || timeouts() == json!([true, false, "0"]));
}

#[test]
fn a_login_trigger_that_cannot_be_seen_is_assumed() {
    let db = Database::new(
        "CREATE VIEW session AS SELECT pg_backend_pid(), current_setting('app.tenant', true) AS tenant,
            current_setting('client_connection_check_interval') AS watch;
         REVOKE SELECT ON pg_event_trigger FROM PUBLIC",
    );
    db.sql(match pg_version() {
        17.. => {
            "CREATE FUNCTION on_login() RETURNS event_trigger LANGUAGE plpgsql
                 AS $$ BEGIN PERFORM set_config('app.tenant', '7', false); END $$;
             CREATE EVENT TRIGGER on_login ON login EXECUTE FUNCTION on_login()"
        }
        _ => "ALTER DATABASE :db SET app.tenant = 7",
    });
    let client = Config::new(&db).serve();
    let mut pids = Vec::new();
    for _ in 0..3 {
        let session = client.call("read_rows", json!({"table": "session"})).rows()[0].take();
        assert_eq!([&session[1], &session[2]], ["7", "250ms"]);
        assert!(!pids.contains(&session[0]), "a reset would have undone the trigger's work");
        pids.push(session[0].clone());
    }
}

#[test]
fn a_change_of_structure_waits_no_longer_for_a_lock_than_its_login_may() {
    let db = Database::new("");
    each([("0", "2s"), ("50ms", "50ms"), ("1min", "2s")], |(stored, expected)| {
        db.sql(&format!("DROP TABLE IF EXISTS t; ALTER ROLE :write SET lock_timeout = '{stored}'"));
        let sql = "CREATE TABLE t AS SELECT current_setting('lock_timeout')";
        Config::new(&db).serve().call("execute_ddl", json!({"sql": sql})).ok();
        assert_eq!(db.sql("TABLE t"), expected);
    });
}

#[test]
fn the_schema_of_a_url_is_the_path_of_every_call() {
    let db = Database::new(
        "CREATE SCHEMA app; CREATE TYPE app.mood AS ENUM ('ok');
         CREATE TABLE app.t (mood app.mood); INSERT INTO app.t VALUES ('ok'); CREATE TABLE t (id int)",
    );
    let check = |port| {
        let client = Client::with_dsn(&(db.write.via(port).dsn() + "?schema=app"), &["-write"]);
        for _ in 0..2 {
            assert_eq!(client.query("TABLE t").rows(), json!([["ok"]]));
            assert_eq!(client.execute("TABLE t").rows(), json!([["ok"]]));
            assert_eq!(client.call("read_rows", json!({"table": "t"})).rows(), json!([["ok"]]));
            let described = client.call("describe_table", json!({"table": "t", "schema": "app"}));
            assert_eq!(described.column("type"), json!(["mood"]));
        }
    };
    check(db.write.port);
    on_each_pooler(|| check(Pooler::new(&db, 1).port));
}
