//! Which table a name means.

use serde_json::json;

use super::{filter, serve};
use crate::harness::{Client, Config, Database, each};

const NOTES: &str = "
    CREATE SCHEMA sales; CREATE SCHEMA closed; REVOKE ALL ON SCHEMA closed FROM :read, :write;
    CREATE TABLE topics (id int PRIMARY KEY);
    CREATE TABLE closed.notes (id int);
    CREATE TABLE public.notes (id int PRIMARY KEY REFERENCES topics);
    CREATE TABLE sales.notes (id int PRIMARY KEY REFERENCES topics, sold bool);
    INSERT INTO topics VALUES (1), (2), (3);
    INSERT INTO public.notes VALUES (1); INSERT INTO sales.notes VALUES (2);
    ALTER DATABASE :db SET search_path = closed, sales;";

#[test]
fn a_bare_name_follows_the_search_path_and_then_public() {
    let (db, client) = serve(&format!("{NOTES} CREATE TABLE public.pg_am ()"));
    let call = |tool, mut arguments: serde_json::Value| {
        arguments["table"] = "notes".into();
        client.call(tool, arguments)
    };
    assert_eq!(call("read_rows", json!({})).column("id"), json!([2]));
    assert_eq!(call("read_rows", json!({"schema": "public"})).column("id"), json!([1]));
    assert_eq!(call("aggregate", json!({"function": "max", "column": "id"})).rows(), json!([[2]]));
    assert_eq!(call("describe_table", json!({})).column("name"), json!(["id", "sold"]));
    let path = client.call("join_path", json!({"tables": ["notes", "topics"]}));
    assert!(path.text.contains("FROM sales.notes JOIN public.topics"), "{}", path.text);
    let hint = client.call("read_rows", json!({"table": "note"}));
    hint.error_with("invalid_input", &[r#"Nearest: "notes" in schema "sales""#]);
    assert_eq!(client.call("read_rows", json!({"table": "topics"})).ok()["rowCount"], 3);
    assert!(client.call("read_rows", json!({"table": "pg_am"})).text.contains("btree"));

    let any = filter("id", ">", 0);
    call("insert_rows", json!({"rows": [{"id": 3}]})).ok();
    call("update_rows", json!({"set": {"sold": true}, "where": any})).ok();
    assert_eq!(call("delete_rows", json!({"where": any})).changes(), ["sales.notes +0 ~0 -2"]);
    assert_eq!(db.sql("TABLE public.notes"), "1");
}

#[test]
fn the_very_next_read_sees_a_name_move() {
    let (db, client) = serve(NOTES);
    let steps = [
        ("SELECT", json!([2])),
        ("ALTER TABLE sales.notes RENAME TO old", json!([1])),
        ("CREATE VIEW sales.notes AS SELECT 7 AS id", json!([7])),
        ("GRANT USAGE ON SCHEMA closed TO :read", json!([])),
        ("REVOKE USAGE ON SCHEMA closed, sales FROM :read", json!([1])),
    ];
    for (change, ids) in steps {
        db.sql(change);
        assert_eq!(client.call("read_rows", json!({"table": "notes"})).column("id"), ids);
    }
    db.sql("DROP TABLE public.notes");
    client.call("read_rows", json!({"table": "notes"})).error_with("invalid_input", &["no table"]);
}

#[test]
fn the_audit_log_names_the_table_that_was_used() {
    let db = Database::new(NOTES);
    let config = Config::new(&db).set("audit", "audit.log");
    let client = config.serve();
    for _ in ["looked up", "remembered"] {
        client.call("read_rows", json!({"table": "notes"})).ok();
    }
    client
        .call("insert_rows", json!({"table": "notes", "rows": [{"id": 2}]}))
        .error("query_failed");
    assert_eq!(config.folder.read("audit.log").matches(r#""table":"sales.notes""#).count(), 3);
}

#[test]
fn a_caller_s_tables_are_checked_against_where_the_name_leads() {
    let db = Database::new(NOTES);
    let config = Config::new(&db).caller("tools", json!(["read_rows", "delete_rows", "join_path"]));
    let client = config.caller("tables", json!(["public.notes", "public.topics"])).serve();
    let calls = [
        ("read_rows", json!({"table": "notes"})),
        ("delete_rows", json!({"table": "notes", "where": filter("id", ">", 0)})),
        ("join_path", json!({"tables": ["notes", "topics"]})),
    ];
    let refusals = || {
        let refusal =
            |(tool, arguments)| client.call(tool, arguments).error("query_rejected").to_owned();
        calls.clone().map(refusal)
    };
    let shadowed = refusals();
    assert!(!shadowed.concat().contains("sales"));
    let named = client.call("read_rows", json!({"table": "notes", "schema": "public"}));
    assert_eq!(named.rows(), json!([[1]]));
    db.sql("DROP TABLE sales.notes");
    assert_eq!(client.call("read_rows", &calls[0].1).rows(), json!([[1]]));
    db.sql("DROP TABLE public.notes");
    assert_eq!(refusals(), shadowed);
}

#[test]
fn a_superuser_reads_the_system_schemas_only_if_that_is_allowed() {
    let db = Database::new("CREATE TABLE t (id int)");
    let dsn = db.login("super", "SUPERUSER").dsn();
    let client = Client::with_dsn(&dsn, &["-write"]);
    let none = filter("rolname", "=", "nobody");
    let calls = [
        ("read_rows", json!({"table": "pg_authid", "schema": "pg_catalog"})),
        ("read_rows", json!({"table": "pg_shadow"})),
        ("read_rows", json!({"table": "user_mapping_options", "schema": "information_schema"})),
        ("read_rows", json!({"table": "pg_toast_1255", "schema": "pg_toast", "limit": 1})),
        ("aggregate", json!({"table": "pg_authid", "function": "max", "column": "rolpassword"})),
        ("delete_rows", json!({"table": "pg_authid", "where": none, "dry_run": true})),
    ];
    each(calls, |(tool, arguments)| {
        client.call(tool, arguments).error_with("query_rejected", &["allow_superuser"]);
    });
    client.call("read_rows", json!({"table": "t"})).ok();
    let allowed = Client::with_dsn(&dsn, &["-allow-superuser"]);
    allowed.call("read_rows", json!({"table": "pg_authid", "columns": ["rolname"]})).ok();
}
