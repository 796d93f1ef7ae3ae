//! No call ends its own transaction, or leaves anything behind for the next.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::Expect::*;
use super::Route::*;
use super::{READS, SCHEMA, WRITES, check, config};
use crate::harness::{
    Database, HttpServer, Post, TOKEN, Transport, each, pg_version, sql_call, wait_until,
};

#[test]
fn no_tool_takes_transaction_control_or_copy() {
    #[rustfmt::skip]
    let cases = |commit_inside, copy_that_writes| [
        ("BEGIN", Rejected("transaction_control")),
        ("START TRANSACTION", Rejected("transaction_control")),
        ("COMMIT", Rejected("transaction_control")),
        ("END", Rejected("transaction_control")),
        ("COMMIT AND CHAIN", Rejected("transaction_control")),
        ("ROLLBACK", Rejected("transaction_control")),
        ("ABORT AND CHAIN", Rejected("transaction_control")),
        ("SAVEPOINT s", Rejected("transaction_control")),
        ("ROLLBACK TO apm", Refused("transaction_control")),
        ("PREPARE TRANSACTION 'left behind'", Refused("transaction_control")),
        ("CALL fill_commit(500)", Refused(commit_inside)),
        ("DO $$ BEGIN PERFORM fill(1); COMMIT; END $$", Refused(commit_inside)),
        ("COPY log FROM STDIN", Rejected(copy_that_writes)),
        ("COPY items TO STDOUT", Rejected("copy")),
        ("COPY (DELETE FROM items WHERE id <= 5 RETURNING id) TO STDOUT", Rejected(copy_that_writes)),
        ("COPY (SELECT generate_series(1, 2000000000)) TO STDOUT", Rejected("copy")),
    ];
    // A read fails at its first changed row, before the COMMIT or the copying starts.
    check(READS, &cases("read_only", "read_only"));
    check(&[WRITES, &[ExecuteDdl]].concat(), &cases("transaction_control", "copy"));
}

#[test]
fn a_write_is_one_statement() {
    check(
        &[ExecuteSql, Batch, ExecuteDdl],
        &[
            ("INSERT INTO log VALUES (1); INSERT INTO log VALUES (2)", Rejected("two_statements")),
            ("DELETE FROM items; COMMIT", Rejected("two_statements")),
        ],
    );
}

#[test]
fn no_write_tool_takes_a_session_command_or_a_change_to_a_role() {
    #[rustfmt::skip]
    let cases = |alter_role| [
        ("LISTEN channel", Rejected("session_command")),
        ("PREPARE p AS SELECT 1", Rejected("session_command")),
        ("DECLARE c CURSOR WITH HOLD FOR SELECT fill(500)", Rejected("session_command")),
        ("CLOSE ALL", Rejected("session_command")),
        ("DISCARD ALL", Refused("needs_no_transaction")),
        ("ALTER ROLE CURRENT_USER PASSWORD 'changed'", Rejected(alter_role)),
        ("ALTER ROLE CURRENT_USER SET statement_timeout = 0", Rejected(alter_role)),
        ("SELECT run(format('ALTER ROLE CURRENT_USER IN DATABASE %I SET search_path = shadow', current_database()))", Rejected("changes_role")),
        ("DO $$ BEGIN CREATE TABLE made (); ALTER ROLE CURRENT_USER PASSWORD 'changed'; END $$", Rejected("changes_role")),
    ];
    // A tool for rows refuses any ALTER before it runs.
    check(WRITES, &cases("changes_structure"));
    check(&[ExecuteDdl], &cases("changes_role"));
    // In a batch, these serve the statements that follow.
    let settings = ["SET search_path = shadow", "SET CONSTRAINTS ALL DEFERRED", "RESET ALL"];
    let alone = [ExecuteSql, Reused, CatalogWrite, ExecuteDdl];
    check(&alone, &settings.map(|sql| (sql, Rejected("session_command"))));
}

#[test]
fn a_batch_cannot_commit_after_closing_the_server_s_cursors() {
    let db = Database::new(SCHEMA);
    let client = config(&db).serve();
    each(["COMMIT", "COMMIT AND CHAIN", "PREPARE TRANSACTION 'batch'"], |end| {
        let first = json!({"sql": "SELECT fill(500), run('CLOSE ALL')"});
        client.call("execute_batch", json!({"statements": [first, {"sql": end}]})).refused();
        assert_eq!(db.sql("SELECT count(*) FROM log UNION ALL SELECT count(*) FROM pg_prepared_xacts WHERE gid = 'batch'"), "0\n0");
    });
}

#[test]
fn session_state_does_not_reach_the_next_call() {
    // What leaves state, and a condition that holds while the state is there.
    #[rustfmt::skip]
    let cases = [
        ("set_config('app.tenant', '7', false)", "current_setting('app.tenant', true) = '7'"),
        ("set_config('search_path', 'shadow', false)", "current_setting('search_path') = 'shadow'"),
        ("set_config('TimeZone', 'Asia/Tokyo', false)", "current_setting('TimeZone') <> 'UTC'"),
        ("pg_advisory_lock(42)", "EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory' AND datname = current_database())"),
        ("run('PREPARE p AS SELECT 1')", "EXISTS (TABLE pg_prepared_statements)"),
        ("run('LISTEN channel')", "EXISTS (SELECT pg_listening_channels())"),
    ];
    let db = Database::new(SCHEMA);
    each([false, true], |reuse| {
        let client = config(&db).set("databases.db.reuse_connections", reuse).serve();
        each(cases, |(leave, is_left)| {
            for tool in ["query_sql", "execute_sql"] {
                client.call(tool, json!({"sql": format!("SELECT {leave}")})).ok();
                let probe =
                    client.call(tool, json!({"sql": format!("SELECT ({is_left}) IS TRUE")}));
                assert_eq!(probe.rows(), json!([[false]]));
            }
        });
    });
}

#[test]
fn free_sql_and_catalog_tools_get_a_backend_that_no_call_has_used() {
    let db = Database::new("CREATE VIEW backend AS SELECT pg_backend_pid() AS pid");
    let tool = json!({"description": "Names its backend.", "mode": "read", "databases": ["db"], "login": "read"});
    let client = config(&db).catalog("-- name: pid\nTABLE backend", json!({"pid": tool})).serve();
    let pooled = || client.call("read_rows", json!({"table": "backend"})).rows();
    let mut used = Vec::new();
    for _ in 0..4 {
        let fresh = [
            client.query("TABLE backend"),
            client.execute("TABLE backend"),
            client.call("pid", "{}"),
        ];
        for pid in fresh.map(|outcome| outcome.rows()) {
            assert!(!used.contains(&pid), "{pid} is in {used:?}");
            used.push(pid);
        }
        assert!(!used[used.len() - 3..].contains(&pooled()));
    }
    let pooled: Vec<_> = (0..12).map(|_| pooled()).collect();
    assert!(repeats(&pooled), "table tools use a pool: {pooled:?}");
    assert!(!pooled.contains(&client.query("TABLE backend").rows()));
}

#[test]
fn reuse_connections_keeps_a_backend_for_the_caller_that_used_it() {
    let db = Database::new("");
    let config = config(&db).set("databases.db.reuse_connections", true).other_caller("other");
    let server = HttpServer::start(&config, Transport::Http1);
    let pids = |token| -> Vec<_> {
        let call = Post::from(sql_call(1, "SELECT pg_backend_pid()")).token(token);
        (0..6).map(|_| server.post(call.clone()).outcome().rows()).collect()
    };
    let (first, second) = (pids(TOKEN), pids("other"));
    assert!(repeats(&first) && repeats(&second), "{first:?} {second:?}");
    assert!(!first.iter().any(|pid| second.contains(pid)), "{first:?} {second:?}");
}

fn repeats(pids: &[Value]) -> bool {
    (1..pids.len()).any(|index| pids[..index].contains(&pids[index]))
}

#[test]
fn what_a_login_starts_with_holds_in_every_call() {
    let db = Database::new("CREATE VIEW tenant AS SELECT current_setting('app.tenant', true)");
    // The server is running already, and has learnt that there is no trigger.
    let client = config(&db).serve();
    db.sql(match pg_version() {
        17.. => {
            "CREATE FUNCTION on_login() RETURNS event_trigger LANGUAGE plpgsql
                 AS $$ BEGIN PERFORM set_config('app.tenant', '7', false); END $$;
             CREATE EVENT TRIGGER on_login ON login EXECUTE FUNCTION on_login()"
        }
        _ => "ALTER DATABASE :db SET app.tenant = 7",
    });
    wait_until("the older sessions are gone", || {
        db.backends(
            "CASE WHEN usename = current_database() || '_write' THEN pg_terminate_backend(pid) END",
        ) == 0
    });
    // So long does it trust what it has learnt.
    thread::sleep(Duration::from_secs(1));
    for _ in 0..4 {
        assert_eq!(client.query("TABLE tenant").rows(), json!([["7"]]));
        assert_eq!(client.call("read_rows", json!({"table": "tenant"})).rows(), json!([["7"]]));
    }
}
