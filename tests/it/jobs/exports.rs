//! An export is exact and whole, stays in its folder, and is its caller's alone.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    Client, Config, Database, HttpServer, Post, Proxy, TYPES, Transport, each, run, tool_call,
    wait_until,
};

fn files(config: &Config) -> Vec<String> {
    let entries = fs::read_dir(config.folder.path().join("exports")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[track_caller]
fn exported(client: &Client, arguments: Value) -> (Value, String) {
    let result = client.call("export", arguments).ok();
    let content = fs::read_to_string(result["path"].as_str().unwrap()).unwrap();
    assert_eq!(result["bytes"], content.len());
    (result, content)
}

#[test]
fn every_built_in_type_reads_back_equal() {
    let columns =
        Vec::from_iter(TYPES.iter().zip(0..).map(|((kind, _), at)| format!("c{at} {kind}")))
            .join(", ");
    let row = |side: usize| {
        Vec::from_iter(TYPES.iter().map(|(_, values)| format!("'{}'", values[side]))).join(", ")
    };
    let db = Database::new(&format!(
        "CREATE TABLE t ({columns}); INSERT INTO t VALUES ({}), ({}); INSERT INTO t DEFAULT VALUES;
         CREATE TABLE csv (LIKE t); CREATE TABLE jsonl (LIKE t)",
        row(0),
        row(1)
    ));
    let config = Config::new(&db).with_jobs();
    let client = config.serve();
    let dump = |table: &str| db.sql(&format!("SELECT t::text FROM {table} t"));
    let (csv, _) = exported(&client, json!({"sql": "TABLE t", "format": "csv"}));
    db.sql(&format!("\\copy csv FROM '{}' (FORMAT csv, HEADER)", csv["path"].as_str().unwrap()));
    assert_eq!((dump("csv"), csv.get("note")), (dump("t"), None));

    // Postgres parses the JSON, since it keeps every digit. `json` loses only its white space.
    let (result, content) = exported(&client, json!({"sql": "TABLE t"}));
    db.sql(r#"UPDATE t SET c23 = regexp_replace(c23::text, '\s', '', 'g')::json"#);
    for line in content.lines() {
        assert_eq!(
            serde_json::from_str::<Value>(line).unwrap().as_object().unwrap().len(),
            TYPES.len()
        );
        db.sql(&format!(
            "INSERT INTO jsonl SELECT * FROM json_populate_record(NULL::t, $j${line}$j$)"
        ));
    }
    assert_eq!((dump("jsonl"), &result["rows"]), (dump("t"), &client.query("TABLE t").rows()));
}

#[test]
fn a_large_export_shows_five_rows_and_a_formula_becomes_text() {
    let db = Database::new("");
    let config = Config::new(&db).with_jobs();
    let client = config.serve();
    let many = json!({"sql": "SELECT i, i FROM generate_series(1, $1::int) i", "params": [100_000], "name": "many"});
    let (result, content) = exported(&client, many);
    assert_eq!(
        (&result["rowCount"], &result["truncated"], result["rows"].as_array().unwrap().len()),
        (&json!(100_000), &json!(false), 5)
    );
    assert_eq!(
        (content.lines().count(), content.lines().last()),
        (100_000, Some(r#"{"i":100000,"i_2":100000}"#))
    );
    let sql = r#"SELECT '=1+1' AS "@", -5 AS n, '' AS empty, NULL AS absent, '"7"'::json AS j"#;
    let (result, content) = exported(&client, json!({"sql": sql, "name": "cells.csv"}));
    assert_eq!(content, "\"'@\",n,empty,absent,j\n\"'=1+1\",-5,\"\",,\"\"\"7\"\"\"\n");
    assert!(result["note"].as_str().unwrap().starts_with("1 cells"));
    let call = |format| {
        run(&mut config.command(&[
            "call",
            "-format",
            format,
            "query_sql",
            &json!({"sql": sql}).to_string(),
        ]))
    };
    assert_eq!(call("csv").stdout, content);
    assert_eq!(call("jsonl").stdout, exported(&client, json!({"sql": sql})).1);
    assert!(
        client.query("SELECT generate_series(1, 2000)").ok()["note"]
            .to_string()
            .contains("use export")
    );
}

#[test]
fn a_failed_export_leaves_no_file_and_replaces_none() {
    let db = Database::new("CREATE TABLE t (id int)");
    let proxy = Proxy::new(db.read.port);
    let config = Config::with_logins(&db.read.via(proxy.port), &db.write)
        .with_jobs()
        .set("exports.bytes", 1_000_000);
    config.folder.write("exports/old.jsonl", "kept");
    let client = config.serve();
    let named = |name: &str| json!({"sql": "SELECT 1", "name": name});
    let cases = [
        (named("old"), "replaces none"),
        (named("../out"), "name: "),
        (named("/tmp/out"), "name: "),
        (named(".."), "name: "),
        (named("nul"), "for a device"),
        (named("con.csv"), "for a device"),
        (named("COM1"), "for a device"),
        (json!({"sql": "SELECT 1 / (50000 - generate_series(1, 60000))"}), "22012"),
        (json!({"sql": "SELECT generate_series(1, 1000000000)"}), "exports.bytes"),
        (json!({"sql": "DELETE FROM t RETURNING id"}), "read-only"),
    ];
    each(cases, |(call, why)| {
        let refusal = client.call("export", call);
        assert!(refusal.is_error && refusal.text.contains(why), "{}", refusal.text);
    });
    each([true, false], |cancels| {
        let call = client.start(
            "export",
            json!({"sql": "SELECT i, pg_sleep(i / 30000 * 50) FROM generate_series(1, 30000) i"}),
        );
        db.wait_until_sleeping();
        assert_eq!(files(&config).len(), 2);
        if cancels {
            client.cancel(call)
        } else {
            proxy.cut()
        }
        wait_until("its draft is gone", || files(&config).len() == 1);
        db.wait_until_idle();
    });
    // No file may hold a byte, as on a full disk.
    let mut limited = Command::new("/bin/sh");
    limited
        .args(["-c", r#"trap '' XFSZ; ulimit -f 0; exec "$0" serve"#])
        .arg(config.command(&[]).get_program());
    let full = Client::connect(limited.envs(&config.env).current_dir(config.folder.path()));
    full.call("export", named("new")).error_with("query_rejected", &["cannot be written"]);
    assert_eq!(
        (files(&config), config.folder.read("exports/old.jsonl")),
        (vec!["old.jsonl".into()], "kept".into())
    );
}

#[test]
fn on_http_only_its_caller_can_fetch_a_file_until_it_expires() {
    let db = Database::new("");
    let config = Config::new(&db).with_jobs().other_caller("other");
    let server = HttpServer::start(&config, Transport::Https2);
    let call = tool_call(
        1,
        "export",
        json!({"sql": "SELECT generate_series(1, 50000) AS n", "name": "n.csv"}),
    );
    let result = server.post(call).outcome().ok();
    assert_eq!(result["url"], server.url.replace("/mcp", "/exports/n.csv"));
    let get = |path| Post { method: "GET", path, ..Post::bare("") };
    let path = result["path"].as_str().unwrap();
    assert_eq!(server.post(get("/exports/n.csv")).text(), fs::read_to_string(path).unwrap());
    assert_eq!(server.post(get("/exports/n.csv").token("other")).status, 404);
    assert_eq!(server.post(get("/exports/n.csv").without("authorization")).status, 401);
    assert_eq!(server.post(get("/exports/../server.yaml")).status, 404);

    let other = config.folder.write("exports/notes.txt", "");
    let config = config.set("exports.keep", "1ms");
    let _server = config.serve();
    wait_until("the file has expired", || !fs::exists(path).unwrap());
    assert!(other.exists());
}
