//! The server holds no more connections than it needs, and shares those that Postgres allows.

use std::time::Instant;

use serde_json::json;

use crate::harness::{
    Client, Cluster, ClusterOptions, Config, Database, binary, each, run, wait_until,
};

const NAP: &str = "SELECT pg_sleep(0.2)";

/// The same two logins under 25 names, each with pools of its own.
fn many_databases(db: &Database) -> Config {
    let logins = [("read", &db.read), ("write", &db.write)];
    (1..25).fold(Config::new(db), |config, n| config.database(&format!("db{n}"), &logins))
}

#[test]
fn a_login_has_no_connection_before_its_first_call() {
    let settings = "max_connections = 30";
    let cluster = Cluster::new(ClusterOptions { settings, ..Default::default() });
    let db = Database::create(&cluster, "", "");
    let client = many_databases(&db).serve();
    assert_eq!(db.backends("true"), 0);
    assert!(client.call("list_databases", "{}").ok().get("note").is_none());
    assert_eq!(db.backends("true"), 0);
    client.call("query_sql", json!({"database": "db7", "sql": "SELECT 1"})).ok();
    assert!(db.backends("true") <= 3, "at most the call's backend and two spares");
    assert_eq!(db.backends("usename = :'write'"), 0);

    // Together they would keep more than the cluster has.
    for name in (1..25).map(|n| format!("db{n}")) {
        client.call("execute_sql", json!({"database": name, "sql": "SELECT 1"})).ok();
    }
}

#[test]
fn idle_connections_to_one_server_stay_under_a_fifth_of_its_limit() {
    let settings = "max_connections = 50";
    let cluster = Cluster::new(ClusterOptions { settings, ..Default::default() });
    let db = Database::create(&cluster, "", "CREATE TABLE t (id int)");
    let client = many_databases(&db).serve();
    let calls = [
        ("query_sql", json!({"sql": "SELECT 1"})),
        ("read_rows", json!({"table": "t"})),
        ("insert_rows", json!({"table": "t", "rows": [{"id": 1}]})),
    ];
    for (tool, mut arguments) in calls {
        for number in 1..25 {
            arguments["database"] = format!("db{number}").into();
            client.call(tool, &arguments).ok();
        }
        // Unused connections also go after a minute, which must not pass for the limit.
        assert!((0..20).any(|_| (1..10).contains(&db.backends("true"))), "after {tool}");
    }
}

#[test]
fn a_server_without_files_keeps_nothing_from_its_checks() {
    let db = Database::new("");
    let client = Client::with_dsn(&db.read.dsn(), &[]);
    let rollbacks = "SELECT xact_rollback FROM pg_stat_database WHERE datname = :'db'";
    let started = Instant::now();
    wait_until("the checks have run", || db.sql(rollbacks) != "0");
    wait_until("no connection is left", || db.backends("true") == 0);
    assert!(started.elapsed().as_secs() < 45, "they were closed only for a minute's idleness");
    client.query("SELECT 1").ok();
}

#[test]
fn calls_wait_for_our_own_connections() {
    each(["ROLE :read", "DATABASE :db"], |limited| {
        let db = Database::new(&format!("CREATE VIEW nap AS {NAP}::text"));
        let config = Config::new(&db).database("twin", &[("read", &db.read)]);
        db.sql(&format!("ALTER {limited} CONNECTION LIMIT 2"));
        let client = config.serve();
        let start = |(database, is_free): (&str, bool)| match is_free {
            true => client.start("query_sql", json!({"database": database, "sql": NAP})),
            false => client.start("read_rows", json!({"database": database, "table": "nap"})),
        };
        // The idle connections of each burst are in the way of the next.
        let mixed = [("db", true), ("twin", false), ("db", false), ("twin", true), ("db", true)];
        for burst in [[("db", true); 5], [("twin", false); 5], [("db", false); 5], mixed] {
            each(burst.map(start), |id| drop(client.outcome(id).ok()));
        }
    });
}

#[test]
fn writes_that_take_all_the_logins_connections_still_get_their_undo() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 3);
         ALTER ROLE :write CONNECTION LIMIT 2",
    );
    let client = Config::new(&db).serve();
    let gate = db.psql.hold("BEGIN; SELECT FROM t FOR UPDATE;");
    let update = |id| {
        let filter = json!([{"column": "id", "op": "=", "value": id}]);
        json!({"table": "t", "set": {"n": 1}, "where": filter, "no_undo": id > 1})
    };
    let calls = [1, 2, 3].map(|id| client.start("update_rows", update(id)));
    wait_until("two of them wait", || db.backends("wait_event_type = 'Lock'") == 2);
    drop(gate);
    each(calls, |id| assert!(client.outcome(id).ok()["undo"].is_string()));
}

#[test]
fn with_nothing_of_ours_to_wait_for_a_call_fails_at_once() {
    let db = Database::new("");
    let client = Config::new(&db).set("limits.timeout", "10m").serve();
    // Those of another role do not count against this limit.
    client.start("execute_sql", json!({"sql": "SELECT pg_sleep(600)"}));
    db.wait_until_sleeping();
    db.sql("ALTER ROLE :read CONNECTION LIMIT 0");
    let burst = [(); 5].map(|()| client.start("query_sql", json!({"sql": NAP})));
    each(burst, |id| client.outcome(id).error_with("connection_failed", &["53300"]));
}

#[test]
fn a_wait_that_outlasts_the_call_names_the_limit() {
    let db = Database::new("ALTER ROLE :write CONNECTION LIMIT 1");
    let client = Config::new(&db).set("limits.timeout", "2s").serve();
    // The backend outlasts its call, since there is no room for a connection to terminate it.
    let stubborn = "DO $$ BEGIN SET client_connection_check_interval = 0; LOOP
        BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END; END LOOP; END $$";
    client.start("execute_sql", json!({"sql": stubborn}));
    db.wait_until_sleeping();
    client.execute("SELECT 1").error_with("connection_failed", &["53300"]);
    db.sql("ALTER ROLE :write CONNECTION LIMIT -1");
    db.wait_until_idle();
}

#[test]
fn the_flag_caps_the_connections() {
    let db = Database::new("");
    let client = Client::with_dsn(&db.read.dsn(), &["-max-connections", "2"]);
    let sql = "SELECT count(*) FROM pg_sleep(0.05), pg_stat_activity WHERE usename = user";
    let burst = [(); 8].map(|()| client.start("query_sql", json!({"sql": sql})));
    each(burst, |id| assert!(client.outcome(id).rows()[0][0].as_u64().unwrap() <= 2));
    let none = run(binary().args(["check", "-dsn", &db.read.dsn(), "-max-connections", "0"]));
    assert!(none.code == Some(2) && none.stderr.contains("from 1 to"), "{none}");
}
