//! What an operator sees of a running server.

use serde_json::{Value, json};

use super::{audit, call, query};
use crate::harness::{
    Cluster, ClusterOptions, Config, Database, HttpServer, Issuer, Proxy, Transport, request,
    wait_until,
};

#[test]
fn a_call_can_be_followed_from_a_trace_to_its_backend_and_its_undo() {
    let db = Database::new("CREATE TABLE t (name text)");
    let config = Config::new(&db)
        .caller("name", "o'brien é")
        .set("audit", "./audit.jsonl")
        .set("audit_arguments", true);
    let client = config.serve();
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let arguments = json!({"sql": "INSERT INTO t VALUES (current_setting('application_name') || $1)", "params": ["\n"]});
    let params = json!({"name": "execute_sql", "arguments": arguments, "_meta": {"traceparent": format!("00-{trace}-00f067aa0ba902b7-01")}});
    let result =
        client.request("tools/call", params.to_string().replace(r#""params":"#, "\"params\":\r"));
    client.request("tools/call", json!({"name": "absent"}));
    let lines = audit(&config, 3);
    assert_eq!(
        db.sql("TABLE t").trim(),
        format!("adaptive-pg-mcp o?brien ? {}", lines[1]["callId"].as_str().unwrap())
    );
    let undo = &result["result"]["structuredContent"]["undo"];
    assert_eq!(
        [&lines[1]["traceId"], &lines[1]["arguments"], &lines[1]["undo"]],
        [&json!(trace), &arguments, undo]
    );
    assert_eq!(
        [&lines[2]["outcome"], &lines[2]["reason"], &lines[2]["tool"]],
        ["refused", "unknown_tool", "absent"]
    );

    let mut config = config;
    *config.env.get_mut("DB_READ_DSN").unwrap() += "?application_name=ours";
    assert_eq!(config.serve().query("SHOW application_name").rows(), json!([["ours"]]));
}

#[test]
fn the_probes_the_metrics_and_the_log_tell_when_postgres_goes_and_comes_back() {
    let cluster = Cluster::new(ClusterOptions::default());
    let db = Database::create(&cluster, "", "");
    let config = Config::new(&db).set("admin_listen", "127.0.0.1:0").set("log", "json");
    let server = HttpServer::start(&config, Transport::Http1);
    server.post(query("SELECT generate_series(1, 3)")).outcome().ok();
    server.post(call("read_rows", json!({}))).outcome().error("invalid_input");
    server.post(query("SELECT 1").token("wrong"));
    let has = |series: &str| {
        server.admin("/metrics").1.contains(&format!("\nadaptive_pg_mcp_{series}\n"))
    };
    assert!(
        has(r#"calls_total{tool="read_rows",outcome="invalid_input"} 1"#)
            && has(r#"rows_total{tool="query_sql"} 3"#)
    );
    assert!(
        has(r#"refused_requests_total{reason="bad_token"} 1"#)
            && has(r#"login_up{database="db",login="write"} 1"#)
    );
    assert_eq!([server.admin("/readyz").0, server.admin("/mcp").0], [200, 404]);

    cluster.stop();
    wait_until("it is not ready", || server.admin("/readyz") == (503, "down: db\n".into()));
    assert!(server.admin("/healthz").0 == 200 && has(r#"login_up{database="db",login="write"} 0"#));
    cluster.start();
    wait_until("it is ready", || server.admin("/readyz").0 == 200);
    server.wait_for_log("is back", 2);
    let log = Vec::from_iter(
        server.process.stderr().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    assert_eq!(
        log.iter()
            .filter(|line| line["message"].to_string().contains("login read is down"))
            .count(),
        1
    );
}

#[test]
fn a_running_call_gets_the_grace_while_the_server_says_that_it_is_stopping() {
    let db = Database::new("");
    let config = Config::new(&db).set("admin_listen", "127.0.0.1:0").set("shutdown_grace", "50s");
    let server = HttpServer::start(&config, Transport::Http1);
    let mut link = server.connect();
    let running = link.send(request(
        1,
        "tools/call",
        json!({"name": "query_sql", "arguments": {"sql": "SELECT 1 FROM pg_sleep(3.5)"}}),
    ));
    db.wait_until_sleeping();
    server.process.signal("TERM");
    wait_until("it is not ready", || server.admin("/readyz").0 == 503);
    running.response().outcome().ok();
}

#[test]
fn one_database_that_is_down_leaves_the_server_ready() {
    let db = Database::new("");
    let proxy = Proxy::new(db.read.port);
    let config = Config::new(&db).database("far", &[("read", &db.read.via(proxy.port))]);
    let server = HttpServer::start(&config.set("admin_listen", "127.0.0.1:0"), Transport::Http1);
    proxy.silence_for_good();
    let has = |series| server.admin("/metrics").1.contains(series);
    wait_until("it shows as down", || has(r#"database_up{database="far"} 0"#));
    assert!(has(r#"database_up{database="db"} 1"#) && server.admin("/readyz").0 == 200);
}

#[test]
fn missing_keys_show_and_fail_the_probe_only_if_everybody_signs_in() {
    let (db, issuer) = (Database::new(""), Issuer::new(""));
    issuer.set_down(true);
    let mut config = issuer.trusted_by(Config::new(&db)).set("admin_listen", "127.0.0.1:0");
    let with_token = HttpServer::start(&config, Transport::Http1);
    assert!(with_token.admin("/metrics").1.contains("_oidc_keys_missing 1\n"));
    assert_eq!(with_token.admin("/readyz").0, 200);
    drop(with_token);

    config.access["callers"].as_array_mut().unwrap().remove(0);
    let server = HttpServer::start(&config, Transport::Http1);
    assert_eq!(server.admin("/readyz").0, 503);
    issuer.set_down(false);
    wait_until("the probe has fetched the keys", || server.admin("/readyz").0 == 200);
    assert!(server.admin("/metrics").1.contains("_oidc_keys_missing 0\n"));
}
