//! Commands, flags and exit codes, and serving one database with no file.

use serde_json::{Value, json};

use crate::catalog::listed;
use crate::harness::{
    Client, Cluster, ClusterOptions, Config, Database, Finished, Folder, binary, each, free_port,
    run, sha256_hex,
};
use crate::start_checks::Checked;

/// Runs the binary in an empty folder.
fn command(arguments: &[&str]) -> Finished {
    run(binary().args(arguments).current_dir(Folder::new().path()))
}

#[track_caller]
fn printed(finished: &Finished) -> Value {
    assert_eq!(finished.code, Some(0), "{finished}");
    serde_json::from_str(&finished.stdout).unwrap()
}

#[test]
fn version_and_help_take_one_dash_or_two() {
    let cases: [(&[&str], &str); 5] = [
        (&["-version"], env!("CARGO_PKG_VERSION")),
        (&["--version"], env!("CARGO_PKG_VERSION")),
        (&["-help"], "-dsn-env"),
        (&["--help"], "-config"),
        (&["serve", "-help"], "-write-rows"),
    ];
    each(cases, |(arguments, expected)| {
        let finished = command(arguments);
        assert!(finished.code == Some(0) && finished.stdout.contains(expected), "{finished}");
    });
}

#[test]
fn a_wrong_command_line_exits_2_and_echoes_no_secret() {
    let dsn = &format!("postgres://app:canary77@127.0.0.1:{}/db", free_port());
    let cases: [(&[&str], &str); _] = [
        (&[], "serve"),
        (&["sevre"], "serve"),
        (&[dsn], "serve"),
        (&["serve", dsn], "-dsn"),
        (&["serve", "-dns", dsn], "-dns"),
        (&["serve", &format!("-dns={dsn}")], "-dns"),
        (&["serve", "-dsn"], "-dsn"),
        (&["serve", "-dsn", dsn, "-dsn-env", "DSN"], "-dsn-env"),
        (&["serve", "-dsn", dsn, "-config", "server.yaml"], "-config"),
        (&["serve", "-dsn", dsn, "-rows", "0"], "-rows"),
        (&["serve", "-dsn", dsn, "-bytes", "1MB"], "-bytes"),
        (&["serve", "-dsn", dsn, "-timeout", "30"], "-timeout"),
        (&["serve", "-dsn", dsn, "-write-rows", "-1"], "-write-rows"),
        (&["serve", "-rows", dsn, "-dsn", dsn], "-rows"),
        (&["serve", "-write"], "-write"),
        (&["serve", "-tools", "query_sql"], "-tools goes with -dsn"),
        (&["setup", "-dsn", dsn, "-tools", "query_sql"], "-tools goes with serve"),
        (&["serve", "-dsn", dsn, "-tools", ","], "-tools takes"),
        (&["serve", "-dsn", dsn, "-tools", dsn], "The tools are list_databases"),
        (
            &["serve", "-dsn", dsn, "-tools", "health,read_row"],
            "item 2 is no tool. Did you mean read_rows?",
        ),
        (&["serve", "-dsn", dsn, "-tools", "insert_rows"], "insert_rows needs -write."),
        (&["serve", "-dsn", dsn, "-tools", "list_writes"], "needs -write."),
        (&["serve", "-dsn", dsn, "-write", "-tools", "migrate"], "needs -ddl."),
        (&["serve", "-dsn", dsn, "-tools", "execute_bulk"], "needs -write and -bulk-rows N."),
        (&["serve", "-dsn", dsn, "-write", "-tools", "import"], "needs -imports FOLDER."),
        (&["call", "-dsn", dsn, "-tools", "export", "export"], "needs -exports FOLDER."),
        (
            &["serve", "-dsn", dsn, "-write", "-undo", "off", "-tools", "undo"],
            "-undo other than off",
        ),
        (&["serve", "-dsn", dsn, "-tools", "job"], "a tool that starts one"),
        (&["call", "-dsn", dsn], "call"),
        (&["call", "-dsn", dsn, "query_sql", "{sql"], "JSON"),
        (&["call", "-dsn-env", "DSN", dsn], "-dsn"),
        (&["token", "extra"], ""),
    ];
    each(cases, |(arguments, expected)| {
        let finished = command(arguments);
        assert_eq!((finished.code, &*finished.stdout), (Some(2), ""), "{finished}");
        let is_clear = finished.stderr.contains(expected) && !finished.stderr.contains("canary77");
        assert!(is_clear, "{finished}");
    });
}

#[test]
fn an_unusable_connection_string_is_refused_without_being_echoed() {
    let dsn = "postgres://app:canary77@127.0.0.1:abc/db";
    let cases = [("-dsn", dsn), ("-dsn-env", dsn), ("-dsn-env", "BROKEN"), ("-dsn-env", "UNSET")];
    each(cases, |(flag, value)| {
        for name in ["serve", "check"] {
            let finished = run(binary().args([name, flag, value]).env("BROKEN", dsn));
            let output = finished.to_string();
            assert!(
                matches!(finished.code, Some(1 | 2)) && !output.contains("canary77"),
                "{output}"
            );
            assert!(output.contains(if value == dsn { flag } else { value }), "{output}");
        }
    });
}

#[test]
fn token_prints_a_new_token_that_opens_the_server() {
    let (first, second) = (command(&["token"]), command(&["token"]));
    assert_ne!(first.stdout, second.stdout);
    let token = first.stdout.lines().next().unwrap().strip_prefix("token: ").unwrap();
    assert!(token.starts_with("apm_") && token.len() >= 4 + 43, "{token}");
    let hash = sha256_hex(token);
    assert_eq!(first.stdout, format!("token: {token}\ntoken_sha256: {hash}\n"));

    let db = Database::new("");
    let config = Config::new(&db).caller("token_sha256", hash);
    let call = run(config.command(&["call", "list_databases"]).env("ADAPTIVE_PG_MCP_TOKEN", token));
    assert_eq!(printed(&call)["objects"][0]["value"], "db");

    let pasted = Config::new(&db).caller("tools", json!([token])).check();
    assert!(!pasted.to_string().contains(token), "{pasted}");
}

#[test]
fn call_prints_the_result_and_takes_flags_in_any_form() {
    let db = Database::new("");
    let dsn = &db.read.dsn();
    let sql = r#"{"sql": "SELECT generate_series(1, 3)"}"#;
    let cases: [&[&str]; _] = [
        &["call", "-dsn", dsn, "-rows", "2", "query_sql", sql],
        &["call", &format!("--dsn={dsn}"), "-rows=2", "query_sql", sql],
        &["call", "query_sql", sql, "--dsn-env", "DSN", "--rows", "2"],
        &["call", "-dsn", dsn, "-rows", "2", "--", "query_sql", sql],
        &["call", "query_sql", "-dsn-env=DSN", "--bytes=10", sql],
    ];
    each(cases, |arguments| {
        let result = printed(&run(binary().args(arguments).env("DSN", dsn)));
        assert_eq!((&result["rows"], &result["truncated"]), (&json!([[1], [2]]), &json!(true)));
    });
}

#[test]
fn call_exits_1_on_a_tool_error_and_obeys_the_callers_access() {
    let db = Database::new("");
    let config = Config::new(&db).caller("tools", json!(["query_sql"]));
    let cases = [("query_sql", "SELECT 1 / 0", "query_failed: "), ("explain", "SELECT", "explain")];
    each(cases, |(tool, sql, expected)| {
        let finished = run(&mut config.command(&["call", tool, &json!({"sql": sql}).to_string()]));
        assert!(finished.code == Some(1) && finished.to_string().contains(expected), "{finished}");
    });
}

#[test]
fn flags_decide_which_tools_are_served() {
    let db = Database::new("");
    let probes = ["read_rows", "query_sql", "insert_rows", "execute_sql", "execute_ddl"];
    each([(&[][..], 2), (&["-write"], 4), (&["-ddl"], 5)], |(flags, count)| {
        let client = Client::with_dsn(&db.write.dsn(), flags);
        let tools = client.tools();
        let served = probes.into_iter().filter(|name| tools.iter().any(|t| t["name"] == *name));
        assert_eq!(served.collect::<Vec<_>>(), probes[..count]);
        let database = &listed(&client, "query_sql")["inputSchema"]["properties"]["database"];
        assert_eq!(database["enum"], json!([db.name]));
    });
}

#[test]
fn tools_serves_only_those_that_it_names() {
    let db = Database::new("CREATE TABLE t (id int)");
    let dsn = &db.write.dsn();
    let cases: [(&str, &[&str]); _] = [
        ("insert_rows, read_rows", &["read_rows", "insert_rows"]),
        ("query_sql,query_sql", &["query_sql"]),
        ("migrate", &["migrate", "job"]),
    ];
    each(cases, |(list, served)| {
        let client = Client::with_dsn(dsn, &["-ddl", "-tools", list]);
        assert_eq!(Vec::from_iter(client.tools().iter().map(|tool| &tool["name"])), served);
        assert!(!client.instructions().contains("search_schema"));
        let other = client.request("tools/call", json!({"name": "execute_sql"}));
        assert_eq!(other["error"]["code"], -32602);
    });
    let call =
        |list| command(&["call", "-dsn", dsn, "-tools", list, "read_rows", r#"{"table": "t"}"#]);
    assert_eq!(printed(&call("read_rows"))["rowCount"], 0);
    assert_eq!(call("query_sql").code, Some(1));
}

#[test]
fn limits_have_defaults_and_flags() {
    let db = Database::new("CREATE TABLE t (id int)");
    let cases: [(&[&str], usize, usize, &str, usize); 2] = [
        (&["-write"], 1000, 40000, "30s", 100),
        (&["-write", "-rows=5", "-bytes=900", "-timeout=1m30s", "-write-rows=0"], 5, 900, "90s", 0),
    ];
    each(cases, |(flags, rows, bytes, timeout, write_rows)| {
        let client = Client::with_dsn(&db.write.dsn(), flags);
        let count = |sql: &str| client.query(sql).ok()["rowCount"].take();
        assert_eq!(count("SELECT generate_series(1, 2000)"), rows);
        let text = |length| format!("SELECT repeat('x', {length})");
        // By default the rest of the text has to fit in the 40,000 too.
        let fitting = (bytes - 10).min(38_700);
        assert_eq!((count(&text(fitting)), count(&text(bytes))), (json!(1), json!(0)));
        assert_eq!(client.query("SHOW statement_timeout").rows(), json!([[timeout]]));
        let insert = |n| client.execute(&format!("INSERT INTO t SELECT generate_series(1, {n})"));
        insert(write_rows).ok();
        insert(write_rows + 1).error("query_rejected");
    });
}

#[test]
fn the_database_may_be_down_until_the_first_call() {
    let cluster = Cluster::new(ClusterOptions::default());
    let db = Database::create(&cluster, "", "");
    cluster.stop();
    let dsn = db.read.dsn();
    command(&["check", "-dsn", &dsn]).assert_refused(&[&db.name]);
    let client = Client::with_dsn(&dsn, &[]);
    listed(&client, "query_sql");
    client.query("SELECT 1").error("connection_failed");
    cluster.start();
    assert_eq!(client.query("SELECT 1").rows(), json!([[1]]));
    command(&["check", "-dsn", &dsn]).assert_passed();
}

#[test]
fn a_superuser_or_cross_database_finding_refuses_only_free_sql() {
    let plain = Database::new("CREATE TABLE t (id int)");
    let linked = Database::new("CREATE TABLE t (id int); CREATE EXTENSION dblink");
    let cases = [
        (plain.login("admin", "SUPERUSER").dsn(), "-allow-superuser", "setup -dsn"),
        (linked.write.dsn(), "-allow-cross-database", "dblink"),
    ];
    each(cases, |(dsn, flag, advice)| {
        let client = Client::with_dsn(&dsn, &["-ddl"]);
        for tool in ["query_sql", "explain", "execute_sql", "execute_ddl"] {
            let outcome = client.call(tool, json!({"sql": "SELECT 1"}));
            outcome.error_with("query_rejected", &[flag, advice]);
        }
        let batch = json!({"statements": [{"sql": "SELECT 1"}]});
        client.call("execute_batch", batch).error_with("query_rejected", &[flag]);
        client.call("insert_rows", json!({"table": "t", "rows": [{"id": 1}]})).ok();
        assert_eq!(client.call("read_rows", json!({"table": "t"})).rows(), json!([[1]]));
        assert_eq!(Client::with_dsn(&dsn, &[flag]).query("TABLE t").rows(), json!([[1]]));
    });
}

#[test]
fn only_reuse_connections_gives_free_sql_a_used_backend() {
    let db = Database::new("");
    each([(&[][..], false), (&["-reuse-connections"], true)], |(flags, is_reused)| {
        let client = Client::with_dsn(&db.read.dsn(), flags);
        let pids: Vec<_> =
            (0..12).map(|_| client.query("SELECT pg_backend_pid()").rows()).collect();
        assert_eq!((1..pids.len()).any(|i| pids[..i].contains(&pids[i])), is_reused);
    });
}
