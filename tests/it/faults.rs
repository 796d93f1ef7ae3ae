//! Postgres, the link or the client fails, and the server says so and goes on.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{
    Client, Cluster, ClusterOptions, Config, Database, Fault, Proxy, each, free_port, signal,
    wait_for, wait_until,
};

const TABLE: &str = "CREATE TABLE t (id int)";
const SLOW_WRITE: &str = "DO $$ BEGIN INSERT INTO t VALUES (9); PERFORM pg_sleep(600); END $$";
const SLEEPER: &str = "SELECT pid FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event = 'PgSleep'";

/// Uses a pooled connection and a spare of each login, and leaves `t` empty.
#[track_caller]
fn assert_serves(client: &Client) {
    client.call("insert_rows", json!({"table": "t", "rows": [{"id": 1}]})).ok();
    assert_eq!(client.call("read_rows", json!({"table": "t"})).rows(), json!([[1]]));
    assert_eq!(client.execute_for_good("DELETE FROM t").ok()["rowsAffected"], 1);
    assert_eq!(client.query("TABLE t").rows(), json!([]));
}

/// Only a fault, and not the timeout, can end a slow call.
fn patient(db: &Database) -> Config {
    Config::new(db).set("limits.timeout", "5m")
}

#[test]
fn connections_that_died_while_idle_are_replaced_unnoticed() {
    let cluster = Cluster::new(ClusterOptions::default());
    let db = Database::create(&cluster, "", TABLE);
    each([false, true], |reuse| {
        let client = Config::new(&db).set("databases.db.reuse_connections", reuse).serve();
        assert_serves(&client);
        cluster.restart();
        assert_serves(&client);

        cluster.kill();
        client.query("SELECT 1").error("connection_failed");
        client.execute("DELETE FROM t").error_with("connection_failed", &["was not applied"]);
        cluster.start();
        assert_serves(&client);
    });
}

#[test]
fn a_backend_that_dies_mid_call_fails_only_that_call() {
    let cluster = Cluster::new(ClusterOptions::default());
    let db = Database::create(&cluster, "", TABLE);
    let client = patient(&db).serve();
    let recoveries = || cluster.log().matches("ready to accept connections").count();
    each(["terminate", "restart", "kill -9"], |fault| {
        each(
            [("query_sql", "SELECT pg_sleep(600)"), ("execute_sql", SLOW_WRITE)],
            |(tool, sql)| {
                let id = client.start(tool, json!({"sql": sql}));
                let pid = wait_for("the call sleeps", || db.sql(SLEEPER).parse().ok());
                match fault {
                    "terminate" => _ = db.sql(&format!("SELECT pg_terminate_backend({pid})")),
                    "restart" => cluster.restart(),
                    _ => {
                        let before = recoveries();
                        signal(pid, "KILL");
                        wait_until("Postgres has recovered", || recoveries() > before);
                    }
                }
                let outcome = client.outcome(id);
                let text = outcome.error("connection_failed");
                assert!(tool == "query_sql" || text.contains("was not applied"), "{text}");
                assert_serves(&client);
            },
        );
    });
}

#[test]
fn a_full_postgres_is_reported_and_used_again_once_it_has_room() {
    let settings = "max_connections = 20\nsuperuser_reserved_connections = 10";
    let cluster = Cluster::new(ClusterOptions { settings, ..Default::default() });
    let db = Database::create(&cluster, "", TABLE);
    let others: Vec<_> = (0..10).map(|_| db.psql.hold("")).collect();
    let client = Client::with_dsn(&db.write.dsn(), &["-write", "-timeout", "3s"]);
    client.query("SELECT 1").error_with("connection_failed", &["connection slots"]);
    drop(others);
    wait_until("the other sessions have ended", || {
        db.sql(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = :'db' AND usename = 'postgres'",
        ) == "1"
    });
    assert_serves(&client);
}

#[test]
fn a_burst_waits_for_the_login_s_few_connections() {
    let db = Database::new(
        "CREATE VIEW busy AS SELECT count(*) AS backends, pg_sleep(0.01)::text FROM pg_stat_activity
         WHERE usename = current_user AND state <> 'idle'",
    );
    let client = Config::new(&db).set("databases.db.max_connections", 2).serve();
    let start = |_| {
        [
            client.start("query_sql", json!({"sql": "TABLE busy"})),
            client.start("read_rows", json!({"table": "busy"})),
        ]
    };
    for id in (0..20).flat_map(start).collect::<Vec<_>>() {
        assert!(client.outcome(id).rows()[0][0].as_u64().unwrap() <= 2);
    }
}

#[test]
fn a_link_that_goes_silent_fails_the_read_and_is_not_used_again() {
    let db = Database::new(&format!("{TABLE}; CREATE VIEW marked AS SELECT 1"));
    let proxy = Proxy::new(db.read.port);
    let config = Config::with_logins(&db.read.via(proxy.port), &db.write);
    let client = config.set("limits.timeout", "3s").serve();
    assert_serves(&client);
    proxy.on(b"marked", Fault::SilenceAfter);
    client.call("read_rows", json!({"table": "marked"})).error("connection_failed");
    assert_serves(&client);
}

#[test]
fn links_that_all_go_silent_fail_one_call() {
    let db = Database::new(&format!("{TABLE}; CREATE VIEW slow AS SELECT pg_sleep(0.5)::text"));
    let proxy = Proxy::new(db.read.port);
    let config = Config::with_logins(&db.read.via(proxy.port), &db.write);
    let client = config.set("limits.timeout", "4s").serve();
    let burst = [(); 3].map(|()| client.start("read_rows", json!({"table": "slow"})));
    each(burst, |id| drop(client.outcome(id).ok()));
    proxy.silence();
    client.call("read_rows", json!({"table": "t"})).error("connection_failed");
    assert_serves(&client);
}

#[test]
fn a_finished_call_does_not_queue_again_for_the_names_of_its_types() {
    let db = Database::new("CREATE TYPE mood AS ENUM ('ok')");
    each(["query_sql", "execute_sql"], |tool| {
        let client = patient(&db).set("databases.db.max_connections", 1).serve();
        let gate = db.psql.hold("DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$;");
        let first = json!({"sql": "SELECT 'ok'::mood FROM pg_advisory_lock(1)"});
        let first = client.start(tool, first);
        wait_until("the call waits", || db.backends("wait_event = 'advisory'") == 1);
        client.start(tool, json!({"sql": "SELECT pg_sleep(600)"}));
        drop(gate);
        assert_eq!(client.outcome(first).ok()["columns"][0]["type"], "mood");
    });
}

#[test]
fn a_killed_server_commits_nothing() {
    let db = Database::new(TABLE);
    let client = patient(&db).serve();
    client.start("execute_sql", json!({"sql": SLOW_WRITE}));
    db.wait_until_sleeping();
    client.signal("KILL");
    wait_until("no connection remains", || db.backends("true") == 0);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "0");
}

#[test]
fn a_storm_of_cancels_hits_no_other_statement() {
    let db = Database::new(
        "CREATE VIEW brief AS SELECT pg_sleep(0.005)::text; CREATE VIEW long AS SELECT pg_sleep(600)::text",
    );
    each([false, true], |reuse| {
        let config = patient(&db).set("databases.db.reuse_connections", reuse);
        let client = config.set("databases.db.max_connections", 4).serve();
        let start = |round: usize, view: &str| match round % 2 {
            0 => client.start("read_rows", json!({"table": view})),
            _ => client.start("query_sql", json!({"sql": format!("TABLE {view}")})),
        };
        // One cancel comes at once, the other when its call is running or just done.
        let storm = |victim| {
            for round in 0..20 {
                client.cancel(start(round, victim));
                let (victim, bystander) = (start(round, victim), start(round / 2, "brief"));
                client.outcome(bystander).ok();
                client.cancel(victim);
            }
        };
        thread::scope(|scope| {
            for victim in ["brief", "brief", "long"] {
                scope.spawn(move || storm(victim));
            }
        });
        db.wait_until_idle();
    });
}

/// A server whose output nothing reads yet, with a `query_sql` call sent for each statement.
fn unread_server(config: &Config, statements: &[&str]) -> Child {
    let mut command = config.command(&["serve"]);
    let mut server =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    statements.iter().enumerate().for_each(|(id, sql)| send(&mut server, id, sql));
    server
}

fn send(server: &mut Child, id: usize, sql: &str) {
    let params = json!({"name": "query_sql", "arguments": {"sql": sql}});
    let request = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
    writeln!(server.stdin.as_mut().unwrap(), "{request}").unwrap();
}

const LARGE: &str = "SELECT repeat('x', 300000)";

#[test]
fn a_client_that_stops_reading_holds_no_transaction_and_loses_no_answer() {
    let db = Database::new("");
    let config = patient(&db);
    let mut server = unread_server(&config, &[LARGE; 20]);
    let mut output = BufReader::new(server.stdout.take().unwrap());
    output.fill_buf().unwrap();
    db.wait_until_idle();

    let id = |line: std::io::Result<String>| {
        let response: Value = serde_json::from_str(&line.unwrap()).unwrap();
        assert!(response["result"]["content"][0]["text"].as_str().unwrap().len() > 300_000);
        response["id"].as_u64().unwrap()
    };
    let mut ids: Vec<_> = output.lines().take(20).map(id).collect();
    ids.sort();
    assert_eq!(ids, Vec::from_iter(0..20));
    assert!(server.wait().unwrap().success());
}

#[test]
fn a_client_that_stops_reading_does_not_keep_the_server_alive() {
    let db = Database::new("");
    let config = patient(&db);
    each(["sigterm", "end of input"], |stop| {
        let mut server = unread_server(&config, &[LARGE; 3]);
        let mut output = BufReader::new(server.stdout.take().unwrap());
        output.fill_buf().unwrap();
        match stop {
            "sigterm" => signal(server.id(), "TERM"),
            _ => drop(server.stdin.take()),
        }
        let status = wait_for("the server exits", || server.try_wait().unwrap());
        assert!(status.success(), "{status}");
    });
}

#[test]
fn a_client_that_closes_the_output_ends_the_server_and_its_statements() {
    let db = Database::new("");
    let config = patient(&db);
    let mut server = unread_server(&config, &["SELECT pg_sleep(600)"]);
    db.wait_until_sleeping();
    drop(server.stdout.take());
    // The server finds out by a failed write. A process that another test is just starting holds a copy of the pipe for
    // a moment, so the first answer may still get through.
    let status = wait_for("the server exits", || {
        let _ = writeln!(
            server.stdin.as_ref().unwrap(),
            r#"{{"jsonrpc":"2.0","id":1,"method":"ping"}}"#
        );
        server.try_wait().unwrap()
    });
    assert!(matches!(status.code(), Some(0 | 1)), "{status}");
    wait_until("no connection remains", || db.backends("true") == 0);
}

#[test]
fn a_login_limited_to_one_connection_serves_calls_in_turn() {
    let db = Database::new(TABLE);
    db.sql("ALTER ROLE :read CONNECTION LIMIT 1; ALTER ROLE :write CONNECTION LIMIT 1");
    let client = Config::new(&db).serve();
    (0..5).for_each(|_| assert_serves(&client));
}

#[test]
fn a_write_says_why_it_cannot_start() {
    let db = Database::new(TABLE);
    db.sql("ALTER ROLE :write SET default_transaction_read_only = on");
    let client = Config::new(&db).serve();
    client.execute("DELETE FROM t").error_with("query_failed", &["25006", "was not applied"]);
    let client = Client::with_dsn(&db.write.via(free_port()).dsn(), &["-write"]);
    client.execute("DELETE FROM t").error_with("connection_failed", &["was not applied"]);
}

#[test]
fn start_checks_that_outlast_a_call_pass_for_a_later_one() {
    let db = Database::new(TABLE);
    let proxy = Proxy::new(db.read.port);
    // The checks take five round trips or more, and a read takes one.
    proxy.delay(Duration::from_millis(300));
    let client = Client::with_dsn(&db.read.via(proxy.port).dsn(), &["-timeout", "900ms"]);
    let read = || client.call("read_rows", json!({"table": "t"}));
    read().error("connection_failed");
    wait_until("a call succeeds", || !read().is_error);
}
