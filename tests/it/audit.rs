//! The audit log.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::harness::{
    Client, Config, Database, Fault, HttpServer, Post, Proxy, Transport, each, tool_call,
    wait_until,
};

const SETUP: &str = "CREATE TABLE t (note text); INSERT INTO t VALUES ('stored canary')";
const INSERT: &str = "INSERT INTO t VALUES ('x')";

fn audited(db: &Database) -> Config {
    Config::new(db).set("audit", "audit.log")
}

/// Starts an insert, and returns with its request's id once the proxy holds its `COMMIT`.
fn held_at_commit(db: &Database) -> (Proxy, Config, Client, u64) {
    let proxy = Proxy::new(db.write.port);
    let config = Config::with_logins(&db.read, &db.write.via(proxy.port)).set("audit", "audit.log");
    let client = config.serve();
    proxy.on(b"COMMIT\0", Fault::Hold);
    let id = client.start("execute_sql", json!({"sql": INSERT}));
    wait_until("COMMIT is sent", || proxy.sprung());
    (proxy, config, client, id)
}

fn entries(config: &Config) -> Vec<Value> {
    config.folder.read("audit.log").lines().map(|line| line.parse().unwrap()).collect()
}

fn outcomes(config: &Config) -> Value {
    entries(config).iter().map(|entry| entry["outcome"].clone()).collect()
}

#[test]
fn each_call_is_one_line_with_no_value_and_no_result() {
    let db = Database::new(SETUP);
    let config = audited(&db);
    let client = config.serve();
    let sql = "SELECT note, $1::text\n  FROM t -- \"é\"";
    let filter = json!([{"column": "note", "op": "<>", "value": "canary"}]);
    let change =
        json!({"schema": "public", "table": "t", "inserted": 0, "updated": 1, "deleted": 0});
    let cases = [
        ("list_databases", json!({}), json!({"database": null, "rowCount": 1})),
        (
            "query_sql",
            json!({"sql": sql, "params": ["canary"]}),
            json!({"sql": sql, "rowCount": 1}),
        ),
        (
            "read_rows",
            json!({"table": "t", "where": filter}),
            json!({"table": "public.t", "rowCount": 1}),
        ),
        (
            "execute_ddl",
            json!({"sql": "TRUNCATE t", "dry_run": true}),
            json!({"sql": "TRUNCATE t", "dryRun": true, "replaced": [
                {"schema": "public", "table": "t", "effect": "rewritten", "estimatedRows": null}
            ]}),
        ),
        (
            "update_rows",
            json!({"table": "t", "set": {"note": "canary"}, "where": filter, "dry_run": true}),
            json!({"table": "public.t", "dryRun": true, "changes": [change]}),
        ),
        (
            "execute_batch",
            json!({"statements": [{"sql": INSERT}, {"sql": "SELECT $1::int", "params": ["canary"]}]}),
            json!({"sql": format!("{INSERT};\nSELECT $1::int"), "outcome": "query_failed"}),
        ),
        (
            "execute_sql",
            json!({"sql": INSERT, "expect_rows": 2}),
            json!({"sql": INSERT, "outcome": "query_rejected", "reason": "expect_rows"}),
        ),
        ("read_rows", json!({"wher": "canary"}), json!({"outcome": "invalid_input"})),
    ];
    let mut ids = Vec::new();
    each(cases, |(tool, arguments, particular)| {
        client.call(tool, arguments);
        let mut entry = entries(&config).pop().unwrap();
        let [time, id, duration] = ["time", "callId", "durationMs"]
            .map(|key| entry.as_object_mut().unwrap().remove(key).unwrap());
        let is_now =
            format!("SELECT abs(extract(epoch FROM now() - '{}')) < 60", time.as_str().unwrap());
        assert!(db.sql(&is_now) == "t" && duration.is_u64() && !ids.contains(&id));
        ids.push(id);
        let mut expected = json!({
            "caller": "tester", "tool": tool, "database": "db",
            "outcome": "ok", "rowCount": 0, "changes": [],
        });
        expected.as_object_mut().unwrap().extend(particular.as_object().unwrap().clone());
        assert_eq!(entry, expected);
    });
    assert_eq!(entries(&config).len(), ids.len());
    assert!(!config.folder.read("audit.log").contains("canary"));
}

#[test]
fn a_write_is_logged_before_its_commit_is_sent() {
    let db = Database::new(SETUP);
    let (proxy, config, client, id) = held_at_commit(&db);
    assert_eq!(outcomes(&config), json!(["committing"]));
    proxy.release();
    let changes = client.outcome(id).ok()["changes"].take();
    assert_eq!(outcomes(&config), json!(["committing", "ok"]));
    let [before, after] = entries(&config).try_into().unwrap();
    assert_eq!(before["callId"], after["callId"]);
    assert!(before["changes"] == changes && after["changes"] == changes);
}

#[test]
fn a_write_that_cannot_be_logged_is_not_committed() {
    let db = Database::new(SETUP);
    let config = audited(&db);
    let client = config.serve();
    let path = config.folder.path().join("audit.log");
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    let refused = client.execute(INSERT);
    refused.error_with("internal_error", &["not applied"]);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "1");
    let id = refused.text.split_once("under call ").unwrap().1.split('.').next().unwrap();
    let explains = |line: &str| line.contains(id) && line.contains("audit log");
    wait_until("the log has the detail", || client.stderr().lines().any(explains));
    assert!(config.check().found("refusal", &["audit"]));

    fs::remove_dir(&path).unwrap();
    client.execute(INSERT).ok();
}

/// From now on each write to audit.log fails as on a full disk.
pub fn fill_disk(config: &Config) {
    let path = config.folder.path().join("audit.log");
    fs::remove_file(&path).unwrap();
    symlink("/dev/full", path).unwrap();
}

#[test]
fn nothing_leaves_while_the_disk_is_full() {
    let db = Database::new(SETUP);
    let config = audited(&db).with_jobs().set("admin_listen", "127.0.0.1:0");
    let server = HttpServer::start(&config, Transport::Http1);
    let call = |tool, arguments| server.post(tool_call(1, tool, arguments)).outcome();
    call("export", json!({"sql": "TABLE t", "name": "early"})).ok();
    assert_eq!(server.post(Post::get("/exports/early.jsonl")).status, 200);
    assert_eq!(entries(&config)[1]["download"], "early.jsonl");

    fill_disk(&config);
    let cases = [
        ("query_sql", json!({"sql": "TABLE t"})),
        ("query_sql", json!({"sql": "SELECT note::int FROM t"})),
        ("read_rows", json!({"table": "t"})),
        ("describe_table", json!({"table": "t"})),
        ("list_databases", json!({})),
        ("execute_sql", json!({"sql": "DELETE FROM t RETURNING *", "dry_run": true})),
        ("execute_sql", json!({"sql": "UPDATE t SET note = note::int"})),
        ("export", json!({"sql": "TABLE t", "name": "late"})),
    ];
    each(cases.clone(), |(tool, arguments)| {
        let outcome = call(tool, arguments);
        outcome.error_with("internal_error", &["audit log"]);
        assert!(!outcome.text.contains("canary"));
    });
    assert_eq!(
        [server.post(Post::get("/exports/early.jsonl")).status, server.admin("/readyz").0],
        [503; 2]
    );
    let lost = format!("\nadaptive_pg_mcp_audit_lines_lost_total {}\n", cases.len() + 1);
    assert!(server.admin("/metrics").1.contains(&lost));

    fs::remove_file(config.folder.path().join("audit.log")).unwrap();
    assert_eq!((server.admin("/readyz").0, outcomes(&config)), (200, json!(["resumed"])));
    assert_eq!(server.post(Post::get("/exports/late.jsonl")).status, 404);
}

#[test]
fn a_committed_write_says_so_although_its_last_line_is_lost() {
    let db = Database::new(SETUP);
    let (proxy, config, client, id) = held_at_commit(&db);
    fill_disk(&config);
    proxy.release();
    assert_eq!(client.outcome(id).ok()["rowsAffected"], 1);
}

#[test]
fn the_file_is_private_is_appended_to_and_can_be_rotated() {
    let db = Database::new(SETUP);
    let config = audited(&db);
    let path = config.folder.path().join("audit.log");
    let mode = || path.metadata().unwrap().permissions().mode() & 0o777;
    config.serve().query("SELECT 1");
    let client = config.serve();
    let ids: Vec<_> = (0..20).map(|_| client.start("read_rows", json!({"table": "t"}))).collect();
    ids.into_iter().for_each(|id| drop(client.outcome(id)));
    assert_eq!((entries(&config).len(), mode()), (21, 0o600));
    fs::rename(&path, path.with_extension("1")).unwrap();
    client.query("SELECT 1");
    assert_eq!((entries(&config).len(), mode()), (1, 0o600));
}

#[test]
fn a_cancelled_call_is_logged_too_and_stderr_can_take_the_lines() {
    let db = Database::new("");
    let client = Config::new(&db).set("audit", "stderr").serve();
    let id = client.start("query_sql", json!({"sql": "SELECT pg_sleep(600)"}));
    db.wait_until_sleeping();
    client.cancel(id);
    let log = client.finish().stderr;
    let entries: Vec<Value> = log.lines().filter_map(|line| line.parse().ok()).collect();
    assert!(entries.iter().map(|entry| &entry["outcome"]).eq(["query_rejected"]), "{log}");
}

#[test]
fn a_line_holds_what_its_caller_may_not_see_or_got_wrong() {
    let db = Database::new(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a int REFERENCES a ON DELETE CASCADE);
         INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)",
    );
    let config = audited(&db).caller("tools", json!(["delete_rows"]));
    let config = config.caller("tables", json!(["public.a"]));
    let client = config.serve();
    let filter = json!([{"column": "id", "op": "=", "value": 1}]);
    client.call("delete_rows", json!({"table": "a", "wher": filter})).error("invalid_input");
    let deleted = client.call("delete_rows", json!({"table": "a", "where": filter}));
    assert!(deleted.text.contains("(other tables)"));
    let entries = entries(&config);
    assert_eq!([&entries[0]["database"], &entries[0]["table"]], ["db", "public.a"]);
    assert_eq!(entries[2]["changes"][1]["table"], "b");
}

#[test]
fn check_leaves_no_file_and_half_a_line_spoils_no_other() {
    let db = Database::new("");
    let config = audited(&db);
    assert_eq!(config.check().code, Some(0));
    let names = fs::read_dir(config.folder.path()).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("audit")).count(), 0);

    config.folder.write("audit.log", "{\"time\":");
    config.serve().query("SELECT 1").ok();
    let log = config.folder.read("audit.log");
    assert_eq!(log.lines().nth(1).unwrap().parse::<Value>().unwrap()["outcome"], "ok");
}
