//! No failure shows a token, a password or a connection string: not in an answer, the log or the
//! audit log.

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::harness::{
    Config, Database, Fault, HttpServer, Login, Post, Proxy, TOKEN, Transport, closed_port, each,
    modern, run, sql_call, tool_call,
};

const WRONG: &str = "canary77";

#[track_caller]
fn assert_discreet(db: &Database, said: &str) {
    for secret in [TOKEN, WRONG, &db.read.password, &db.write.password, "@127.0.0.1"] {
        assert!(!said.contains(secret), "{secret} is in:\n{said}");
    }
}

/// The port of a peer that answers in another protocol.
fn not_postgres() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
        }
    });
    port
}

#[test]
fn a_start_that_fails_shows_no_secret() {
    let db = Database::new("");
    let (_socket, closed) = closed_port();
    let (good, password) = (db.read.dsn(), &db.read.password);
    let strings = [
        Login { password: WRONG.into(), ..db.read.clone() }.dsn(),
        Login { user: "nobody".into(), ..db.read.clone() }.dsn(),
        Login { database: "absent".into(), ..db.read.clone() }.dsn(),
        db.read.via(closed).dsn(),
        db.read.via(not_postgres()).dsn(),
        format!("{good}?sslmode=require"),
        format!("{good}?sslmode=verify-full&sslrootcert=absent.crt"),
        format!("{good}?require_auth=md5"),
        format!("{good}?channel_binding=require"),
        format!("{good}?target_session_attrs=standby"),
        format!("{good}?options=-cabsent%3D1"),
        format!("{good}?unknown=1"),
        format!("postgres://app:{password}@127.0.0.1:abc/db"),
        format!("host=127.0.0.1 password='{password}"),
        format!("host=127.0.0.1 password=two {WRONG}"),
    ];
    let variables = strings.map(|dsn| ("DB_READ_DSN", dsn));
    let commands: [&[&str]; 3] = [&["serve"], &["call", "list_tables"], &["check"]];
    each(
        variables.into_iter().chain([("ADAPTIVE_PG_MCP_TOKEN", WRONG.into())]),
        |(name, value)| {
            let config = Config::new(&db);
            let direct = ["call", "-dsn-env", name, "list_tables"];
            // The token is of no concern to the last two.
            let count = if name == "DB_READ_DSN" { 4 } else { 2 };
            for arguments in commands.into_iter().chain([&direct[..]]).take(count) {
                let finished = run(config.command(arguments).env(name, &value));
                assert_eq!(finished.code, Some(1), "{finished}");
                assert_discreet(&db, &finished.to_string());
            }
        },
    );
}

#[test]
fn a_request_that_fails_shows_no_secret() {
    let db = Database::new("CREATE TABLE t (id int)");
    let proxy = Proxy::new(db.read.port);
    let config = Config::with_logins(&db.read.via(proxy.port), &db.write.via(proxy.port));
    let server = HttpServer::start(&config.set("audit", "stderr"), Transport::Https1);
    let call = || Post::from(modern(sql_call(1, "SELECT 1")));
    let write = || tool_call(1, "execute_sql", json!({"sql": "INSERT INTO t VALUES (1)"})).into();
    let mut said = String::new();
    let mut fail = |post: Post| {
        let response = server.post(post);
        let body = response.json();
        assert!(body.get("error").is_some() || body["result"]["isError"] == true, "{body}");
        said += &format!("{:?} {body}\n", response.headers);
    };
    let requests = [
        call().token(WRONG),
        call().token(&format!("{TOKEN}x")),
        call().with("authorization", TOKEN),
        call().with("origin", TOKEN),
        call().with("content-type", TOKEN),
        call().with("mcp-protocol-version", TOKEN),
        call().with("mcp-name", TOKEN),
        Post { path: "/mcp?token=canary77", ..call().without("authorization") },
        Post { path: "/canary77", ..call() },
        Post { method: "GET", ..call() },
        Post::bare(TOKEN),
        Post::bare(TOKEN.repeat(50_000)),
        tool_call(1, "absent", json!({})).into(),
        tool_call(1, "read_rows", json!({"table": "absent"})).into(),
        sql_call(1, "DELETE FROM t").into(),
        sql_call(1, "SELECT pg_terminate_backend(pg_backend_pid())").into(),
    ];
    requests.into_iter().for_each(&mut fail);
    proxy.on(b"COMMIT\0", Fault::CutBefore);
    fail(write());
    db.sql("ALTER ROLE :write PASSWORD 'changed'");
    // Each call uses up a spare, until one has to log in.
    while !server.post(write()).outcome().is_error {}
    fail(write());
    drop(proxy);
    fail(call());
    said += server.post(tool_call(1, "list_databases", json!({}))).text();

    server.process.signal("TERM");
    said += &server.process.wait().to_string();
    for failure in
        ["COMMIT got no answer", "28P01", "has no id now", r#""outcome":"connection_failed""#]
    {
        assert!(said.contains(failure), "no {failure} in:\n{said}");
    }
    assert_discreet(&db, &said);
}

#[test]
fn a_remote_caller_is_told_that_the_database_is_down_and_the_log_has_the_rest() {
    let db = Database::new("CREATE TABLE t (id int)");
    let insert = json!({"table": "t", "rows": [{}]});
    for is_down_at_start in [false, true] {
        let mut proxy = Some(Proxy::new(db.read.port));
        let port = proxy.as_ref().unwrap().port;
        let config = Config::with_logins(&db.read.via(port), &db.write.via(port));
        proxy.take_if(|_| is_down_at_start);
        let server =
            HttpServer::start(&config.set("databases.db.optional", true), Transport::Http1);
        drop(proxy);
        for call in [sql_call(1, "SELECT 1"), tool_call(2, "insert_rows", insert.clone())] {
            let outcome = server.post(call).outcome();
            let text = outcome.error("connection_failed");
            let private = ["127.0.0.1", &format!(":{port}"), &db.name, "login"];
            assert!(text.contains("down") && !private.iter().any(|it| text.contains(it)), "{text}");
        }
        let batch = server.post(Post::bare(json!([sql_call(3, "SELECT 1")])));
        assert!(
            batch.text().contains("down") && !batch.text().contains("127.0.0.1"),
            "{}",
            batch.text()
        );
        assert!(server.process.stderr().contains(&format!("127.0.0.1:{port}")));
    }
}
