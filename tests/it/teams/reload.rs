//! A changed file takes effect without a restart, whole or not at all.

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::{Value, json};

use super::{call, query};
use crate::harness::{
    Client, Config, Database, HttpServer, LEGACY, Post, Proxy, Transport, modern, request,
    wait_until,
};

const RELOADED: &str = "reloaded the configuration";
const CHANGED: &str = "notifications/tools/list_changed";

fn reload(client: &Client) {
    let count = || client.stderr().matches(RELOADED).count();
    let before = count();
    client.signal("HUP");
    wait_until("it has reloaded", || count() > before);
}

#[test]
fn a_revoked_caller_is_out_on_a_kubernetes_mount_while_a_call_finishes_and_postgres_is_silent() {
    let db = Database::new("");
    let proxy = Proxy::new(db.read.port);
    let config = Config::with_logins(&db.read, &db.write.via(proxy.port))
        .other_caller("leaver")
        .set("access", "./mount/access.yaml");
    let project = |name: &str, access: &Value| {
        let mount = config.folder.path().join("mount");
        config.folder.write(&format!("mount/{name}/access.yaml"), access.to_string());
        symlink(name, mount.join("..next")).unwrap();
        fs::rename(mount.join("..next"), mount.join("..data")).unwrap();
        let _ = symlink("..data/access.yaml", mount.join("access.yaml"));
    };
    project("..1", &config.access);
    let server = HttpServer::start(&config, Transport::Http2);
    let (mut link, mut lock) = (server.connect(), db.psql.hold("SELECT pg_advisory_lock(1)"));
    let running = link.send(query("SELECT 7 FROM pg_advisory_xact_lock(1)"));
    let mut status = || link.send(query("SELECT 1").token("leaver")).response().status;
    assert_eq!(status(), 200);
    proxy.silence_for_good();
    project("..2", &json!({"version": 1, "callers": [config.access["callers"][0]]}));
    wait_until("the caller is out", || status() == 401);
    lock.run("SELECT pg_advisory_unlock(1)");
    assert_eq!(running.response().outcome().rows(), json!([[7]]));
}

#[test]
fn a_fault_changes_nothing_and_its_mending_is_noticed() {
    let db = Database::new("CREATE TABLE t (id int)");
    let tool = json!({"description": "All.", "mode": "read", "databases": ["db"], "login": "read"});
    let config = Config::new(&db)
        .caller("calls_per_minute", 3)
        .catalog("-- name: one\nSELECT 1", json!({"one": tool}));
    let server = HttpServer::start(&config, Transport::Http1);
    let one = || server.post(call("one", json!({})));
    for (times, (file, text)) in
        [("catalog/statements.sql", "-- name: one\nTABLE absent"), ("access.yaml", "callers: [")]
            .into_iter()
            .enumerate()
    {
        config.folder.write(file, text);
        server.process.signal("HUP");
        server.wait_for_log("not reloaded", times + 1);
        assert_eq!(one().outcome().rows(), json!([[1]]));
    }
    config.save_access();
    config.folder.write("catalog/statements.sql", "-- name: one\nSELECT 2");
    server.set(&config, "listen", json!("127.0.0.1:1"));
    server.wait_for_log(RELOADED, 1);
    assert_eq!((one().outcome().rows(), one().status), (json!([[2]]), 429));
    server.wait_for_log("listen or tls has changed, which takes a restart", 1);
}

#[test]
fn reloads_under_load_fail_no_call() {
    let db = Database::new("");
    let config = Config::new(&db).set("databases.db.max_connections", 3);
    let (server, is_over) = (HttpServer::start(&config, Transport::Http1), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    server.post(query("SELECT 1")).outcome().ok();
                }
            });
        }
        for most in [3, 2, 3] {
            let mut databases = config.server["databases"].clone();
            databases["db"]["max_connections"] = most.into();
            server.set(&config, "databases", databases);
            reload(&server.process);
        }
        is_over.store(true, Ordering::Relaxed);
    });
    wait_until("the old pools are empty", || db.backends("true") <= 3);
}

#[test]
fn each_kind_of_client_is_told_that_its_tools_have_changed() {
    let db = Database::new("");
    let config = Config::new(&db);
    let (stdio, server) = (config.serve(), HttpServer::start(&config, Transport::Http2));
    let welcome = server.post(request(1, "initialize", json!({"protocolVersion": LEGACY})));
    assert_eq!(welcome.json()["result"]["capabilities"]["tools"]["listChanged"], true);
    let get = Post::get("/mcp")
        .with("accept", "text/event-stream")
        .with("mcp-session-id", welcome.header("mcp-session-id").unwrap());
    let mut link = server.connect();
    let mut legacy = link.send(get).head();
    let mut new = link
        .send(modern(request(
            9,
            "subscriptions/listen",
            json!({"notifications": {"toolsListChanged": true}}),
        )))
        .head();
    assert_eq!(
        new.next_message().unwrap()["params"]["notifications"],
        json!({"toolsListChanged": true})
    );

    let mut config = config.caller("tools", json!(["health"]));
    config.save_access();
    let told = [stdio.receive(), legacy.next_message().unwrap(), new.next_message().unwrap()];
    assert!(told.iter().all(|message| message["method"] == CHANGED), "{told:?}");
    assert_eq!(
        (
            stdio.tools().len(),
            &told[2]["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"]
        ),
        (1, &json!(9))
    );
    server.process.signal("TERM");
    assert_eq!((new.next_message().unwrap()["id"].take(), legacy.next_message()), (json!(9), None));

    config.access["callers"][0]["token_sha256"] = "1".repeat(64).into();
    config.save_access();
    reload(&stdio);
    assert!(
        stdio.request("tools/list", "{}")["error"]["message"]
            .to_string()
            .contains("your access has ended")
    );
}

#[test]
fn an_approval_does_not_outlive_a_change_to_its_tool() {
    let db = Database::new("CREATE TABLE t (id int)");
    let tool =
        json!({"description": "Adds.", "mode": "write", "databases": ["db"], "login": "write"});
    let config = Config::new(&db)
        .caller("approve_writes", true)
        .catalog("-- name: add\nINSERT INTO t VALUES (1)", json!({"add": tool}));
    let client = Client::spawn(&mut config.command(&["serve"]));
    client.initialize(LEGACY, json!({"elicitation": {}}));
    let mut again = modern(request(50, "tools/call", json!({"name": "add"})));
    again["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({"elicitation": {}});
    client.send(again.to_string());
    let yes = json!({"action": "accept", "content": {"approve": true}});
    again["params"]["requestState"] = client.receive()["result"]["requestState"].take();
    again["params"]["inputResponses"] = json!({"approval": yes});
    let (waiting, question) = (client.start("add", "{}"), client.receive());

    config.folder.write("catalog/statements.sql", "-- name: add\nINSERT INTO t VALUES (2)");
    reload(&client);
    client.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": yes}).to_string());
    client.outcome(waiting).error_with("query_rejected", &["has changed since the question"]);
    client.send(again.to_string());
    assert_eq!(
        (client.response(50).json()["error"]["code"].take(), db.sql("TABLE t")),
        (json!(-32602), String::new())
    );
}

#[test]
fn a_password_from_a_file_is_rotated_without_a_restart() {
    let db = Database::new("");
    let mut config = Config::new(&db).set(
        "databases.db",
        json!({"login": {"dsn_env": "DSN", "password_command": ["/bin/cat", "password"]}}),
    );
    config.env.insert("DSN".into(), db.read.dsn().replace(&format!(":{}", db.read.password), ""));
    config.folder.write("password", &db.read.password);
    let client = config.serve();
    client.query("SELECT 1").ok();
    db.sql("ALTER ROLE :read PASSWORD 'second'");
    config.folder.write("password", "second\n");
    (0..4).for_each(|_| drop(client.query("SELECT 1").ok()));
}

#[test]
fn a_change_that_postgres_refuses_is_applied_once_that_is_mended() {
    let db = Database::new("CREATE TABLE t (ssn text); REVOKE SELECT ON t FROM :read");
    let config = Config::new(&db).set("databases.db.logins.read.must_not_read", json!(["t.ssn"]));
    let server = HttpServer::start(&config, Transport::Http1);
    server.wait_for_log("also has tools on the login write", 1);
    db.sql("GRANT SELECT ON t TO :read");
    let config = config.other_caller("new");
    config.save_access();
    server.wait_for_log("not reloaded", 1);
    let status = || server.post(query("SELECT 1").token("new")).status;
    assert_eq!(status(), 401);
    db.sql("REVOKE SELECT ON t FROM :read");
    wait_until("it is applied", || status() == 200);
}
