//! Access that is taken away ends, whatever becomes of the rest of the reload.

use serde_json::{Value, json};

use super::{call, query};
use crate::harness::{
    Config, Database, HttpServer, Issuer, Proxy, TOKEN, Transport, each, sha256_hex, wait_until,
};

/// Saves access.yaml, and waits until a reload has been refused.
fn refused_reload(server: &HttpServer, config: &Config) {
    let before = server.process.stderr().matches("not reloaded").count();
    config.save_access();
    server.process.signal("HUP");
    server.wait_for_log("not reloaded", before + 1);
}

fn status(server: &HttpServer, token: &str) -> u16 {
    server.post(call("list_databases", json!({})).token(token)).status
}

#[test]
fn a_replaced_token_is_out_whatever_else_is_wrong() {
    let db = Database::new("");
    let faults = ["silent database", "server key", "server syntax", "own entry", "other entry"];
    each(faults, |fault| {
        let proxy = Proxy::new(db.write.port);
        let mut config =
            Config::with_logins(&db.read, &db.write.via(proxy.port)).other_caller("leaked");
        let server = HttpServer::start(&config, Transport::Http1);
        assert_eq!(status(&server, "leaked"), 200);
        match fault {
            "silent database" => proxy.silence_for_good(),
            "server key" => server.set(&config, "lmits", json!(1)),
            "server syntax" => drop(config.folder.write("http.yaml", "mode: [")),
            "own entry" => config.access["callers"][1]["tabels"] = json!([]),
            _ => config.access["callers"][0]["tools"] = "all".into(),
        }
        config.access["callers"][1]["token_sha256"] = sha256_hex("fresh").into();
        config.save_access();
        server.process.signal("HUP");
        wait_until("the leaked token is out", || status(&server, "leaked") == 401);
        assert_eq!([status(&server, "fresh"), status(&server, TOKEN)], [401, 200]);
    });
}

#[test]
fn an_entry_with_a_fault_keeps_nothing_that_it_no_longer_gives() {
    let db = Database::new("");
    let mut config = Config::new(&db).caller("tools", json!(["query_sql", "list_databases"]));
    let server = HttpServer::start(&config, Transport::Http1);
    let original = config.access.clone();
    each([None, Some(json!("revoked")), Some(Value::Null)], |proof| {
        config.access = original.clone();
        let entry = config.access["callers"][0].as_object_mut().unwrap();
        entry.remove("token_sha256");
        entry.extend(proof.map(|it| ("token_sha256".into(), it)));
        refused_reload(&server, &config);
        assert_eq!(status(&server, TOKEN), 401);
    });
    each([("tabels", true), ("expires", false)], |(key, keeps_the_rest)| {
        config.access = original.clone();
        config.access["callers"][0]["tools"] = json!(["list_databases"]);
        config.access["callers"][0][key] = "soon".into();
        refused_reload(&server, &config);
        let is_gone = |post| server.post(post).text().contains("unknown tool");
        wait_until("the tool is gone", || is_gone(query("SELECT 1")));
        wait_until("the rest fits", || {
            is_gone(call("list_databases", json!({}))) != keeps_the_rest
        });
    });
    config.folder.write("access.yaml", "version: 1\ncallers:\n");
    server.process.signal("HUP");
    server.wait_for_log("reloaded the configuration", 1);
    assert_eq!(status(&server, TOKEN), 401);
}

#[test]
fn access_yaml_is_still_watched_while_server_yaml_does_not_parse() {
    let db = Database::new("");
    let mut config = Config::new(&db).other_caller("leaver");
    let server = HttpServer::start(&config, Transport::Http1);
    let good = config.folder.read("http.yaml");
    config.folder.write("http.yaml", "mode: [");
    refused_reload(&server, &config);
    config.access["callers"][1]["token_sha256"] = sha256_hex("fresh").into();
    config.save_access();
    wait_until("the caller is out", || status(&server, "leaver") == 401);

    config.folder.write("access.yaml", "callers: [");
    server.process.signal("HUP");
    server.wait_for_log("with all its callers", 1);
    assert_eq!([status(&server, "leaver"), status(&server, TOKEN)], [401, 200]);

    config.save_access();
    config.folder.write("http.yaml", good);
    server.process.signal("HUP");
    wait_until("the new token is in", || status(&server, "fresh") == 200);
}

#[test]
fn each_right_that_is_taken_away_ends_and_none_that_is_added_begins() {
    let db = Database::new("CREATE TABLE t AS SELECT generate_series(1, 3) id; CREATE TABLE u ()");
    let mut config = Config::new(&db)
        .database("two", &[("read", &db.read), ("write", &db.write)])
        .caller("tools", json!(["read_rows", "insert_rows"]))
        .caller("limits", json!({"rows": 2}));
    let server = HttpServer::start(&config, Transport::Http1);
    server.set(&config, "lmits", json!(1));
    let read = |database, table| call("read_rows", json!({"database": database, "table": table}));
    let insert = call("insert_rows", json!({"database": "db", "table": "t", "rows": [{"id": 4}]}));
    let rows = |count| format!(r#""rowCount":{count}"#);
    let cases: [(&str, Value, _, String); _] = [
        ("tools", json!(["read_rows", "health"]), insert.clone(), "unknown tool".into()),
        ("tools", json!(["query_sql"]), query("SELECT 1"), "unknown tool".into()),
        ("databases", json!(["db"]), read("two", "t"), "has no database".into()),
        ("tables", json!(["u"]), read("db", "t"), "not among your tables".into()),
        ("expires", json!("2020-01-01"), read("db", "t"), "passed its date".into()),
        ("limits", json!({"rows": 1}), read("db", "t"), rows(1)),
        ("limits", json!({"rows": 3}), read("db", "t"), rows(2)),
        ("limits", json!({"write_rows": 0}), insert.clone(), "query_rejected".into()),
        ("approve_writes", json!(true), insert, "approval".into()),
        ("logins", json!({"read": "write"}), read("db", "t"), "unknown tool".into()),
        ("context", json!({"app.t": {"value": "7"}}), read("db", "t"), "unknown tool".into()),
        ("name", json!("renamed"), read("two", "t"), rows(2)),
    ];
    let original = config.access.clone();
    each(cases, |(key, value, post, expected)| {
        config.access = original.clone();
        config.access["callers"][0][key] = value;
        refused_reload(&server, &config);
        let response = server.post(post);
        assert!(response.text().contains(&expected), "{}", response.text());
    });
    config.access["callers"][0]["calls_per_minute"] = 1.into();
    refused_reload(&server, &config);
    assert_eq!([(); 2].map(|()| server.post(read("db", "t")).status), [200, 429]);
}

#[test]
fn a_person_and_a_group_can_be_shut_out() {
    let (db, issuer) = (Database::new(""), Issuer::new(""));
    let mut config = issuer.trusted_by(Config::new(&db));
    let server = HttpServer::start(&config, Transport::Http1);
    server.set(&config, "lmits", json!(1));
    let ask = |name| server.post(query("SELECT 1").token(&issuer.token(json!({"sub": name}))));
    let revoked =
        json!({"name": "revoked", "oidc": {"subjects": ["ada"]}, "tools": [], "databases": []});
    config.access["callers"].as_array_mut().unwrap().insert(0, revoked);
    refused_reload(&server, &config);
    assert!(ask("ada").text().contains("unknown tool"));
    ask("bo").outcome().ok();
    config.access["callers"][2]["oidc"] = json!({"groups": ["dba"]});
    refused_reload(&server, &config);
    assert_eq!(ask("bo").status, 403);
}

#[test]
fn a_gateways_token_is_out_although_server_yaml_has_a_fault() {
    let db = Database::new("");
    let hashes = |tokens: [&str; 2]| json!(tokens.map(sha256_hex));
    let mut config = Config::new(&db)
        .set("mode", "straza")
        .set("gateway_tokens_sha256", hashes([TOKEN, "leaked"]));
    config.server.as_object_mut().unwrap().remove("access");
    let server = HttpServer::start(&config, Transport::Http1);
    server.set(&config, "lmits", json!(1));
    server.set(&config, "gateway_tokens_sha256", hashes([TOKEN, "fresh"]));
    refused_reload(&server, &config);
    assert_eq!([TOKEN, "leaked", "fresh"].map(|token| status(&server, token)), [200, 401, 401]);
    server.set(&config, "gateway_tokens_sha256", json!(["revoked"]));
    refused_reload(&server, &config);
    wait_until("the last token is out", || status(&server, TOKEN) == 401);
}

/// The refused reload makes the check due, as a minute would.
#[test]
fn a_new_way_to_a_hidden_column_stops_that_login_until_it_is_closed() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, ssn text); INSERT INTO t VALUES (1, 'canary'); REVOKE SELECT ON t FROM :read",
    );
    let config = Config::new(&db)
        .set("databases.db.logins.read.must_not_read", json!(["t.ssn"]))
        .set("admin_listen", "127.0.0.1:0");
    let server = HttpServer::start(&config, Transport::Http1);
    server.post(query("SELECT 1")).outcome().ok();
    db.sql("CREATE VIEW v AS TABLE t; GRANT SELECT ON t TO :read");
    refused_reload(&server, &config);
    server.post(query("TABLE v")).outcome().error_with("query_rejected", &["must_not_read"]);
    server.wait_for_log("its calls are refused", 1);
    assert!(server.admin("/metrics").1.contains(r#"login_stopped{database="db",login="read"} 1"#));
    let deleted = server.post(call("execute_sql", json!({"sql": "DELETE FROM t"}))).outcome();
    assert!(
        deleted.ok()["rowsAffected"] == 1 && !deleted.text.contains("canary"),
        "{}",
        deleted.text
    );

    db.sql("DROP VIEW v; REVOKE SELECT ON t FROM :read");
    server.post(query("SELECT 1")).outcome().ok();
}
