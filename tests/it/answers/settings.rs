//! `settings`, and the time zone that a result names.

use serde_json::json;

use crate::harness::{Config, Database, each};

#[test]
fn a_setting_holds_for_one_call() {
    let db = Database::new("CREATE TABLE t AS SELECT 1 AS id; CREATE INDEX ON t (id)");
    let config = Config::new(&db).with_jobs().set("databases.db.reuse_connections", true);
    let client = config.serve();
    let sql =
        "SELECT current_setting('work_mem'), nullif(current_setting('hnsw.ef_search', true), '')";
    let set = json!({"sql": sql, "settings": {"work_mem": "77MB", "hnsw.ef_search": 200}});
    assert_eq!(client.call("query_sql", &set).rows(), json!([["77MB", "200"]]));
    assert_eq!(client.query(sql).rows(), json!([["4MB", null]]));
    let path = client.call("export", &set).ok()["path"].take();
    assert!(std::fs::read_to_string(path.as_str().unwrap()).unwrap().contains("77MB"));
    let lookup =
        json!({"sql": "SELECT * FROM t WHERE id = 1", "settings": {"enable_seqscan": false}});
    assert!(client.call("explain", lookup).text.contains("Index"));
    let two = client.query("SET LOCAL hnsw.ef_search = 200; SELECT 1");
    assert!(two.refused().contains("settings"));
}

#[test]
fn no_setting_takes_a_guard_away() {
    let db = Database::new("CREATE TABLE t (id int)");
    let client = Config::with_logins(&db.write, &db.write).serve();
    let names = [
        "transaction_read_only",
        "Statement_Timeout",
        "row_security",
        "session_authorization",
        "client_encoding",
        "DateStyle",
        "apm.for_tenant",
    ];
    each(names, |name| {
        let call = json!({"sql": "SELECT 1", "settings": {name: "off"}});
        client.call("query_sql", call).error_with("invalid_input", &["cannot be set"]);
    });
    let settings = json!({"default_transaction_read_only": "off"});
    client
        .call("query_sql", json!({"sql": "INSERT INTO t VALUES (1)", "settings": settings}))
        .refused();
    assert_eq!(db.sql("SELECT count(*) FROM t"), "0");
}

#[test]
fn a_policy_is_tried_as_another_role() {
    let db = Database::new(
        "CREATE TABLE notes AS VALUES ('ann'), ('bob'); ALTER TABLE notes OWNER TO :read",
    );
    let [member, stranger] = ["member", "stranger"].map(|it| db.login(it, "").user);
    db.sql(&format!(
        "GRANT {member} TO :read; GRANT SELECT ON notes TO {member}; ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON notes USING (column1 = current_setting('request.jwt.claims')::json ->> 'sub')"
    ));
    let client = Config::new(&db).serve();
    let as_role = |role: &str| {
        let settings = json!({"role": role, "request.jwt.claims": r#"{"sub": "bob"}"#});
        client.call("query_sql", json!({"sql": "TABLE notes", "settings": settings}))
    };
    let seen = as_role(&member).ok();
    assert_eq!(
        (&seen["rows"], &seen["rowSecurity"]),
        (&json!([["bob"]]), &json!(["public.notes"]))
    );
    assert_eq!(client.query("TABLE notes").ok().get("rowSecurity"), None);
    as_role(&stranger).error_with("query_failed", &["42501"]);
}

#[test]
fn a_result_names_a_time_zone_that_is_not_utc() {
    let db = Database::new("CREATE TABLE t (id int PRIMARY KEY, at timestamptz)");
    assert_eq!(Config::new(&db).serve().query("SELECT now()").ok().get("timeZone"), None);
    db.sql("ALTER DATABASE :db SET timezone = 'Europe/Berlin'");
    let client = Config::new(&db).serve();
    assert_eq!(client.query("SELECT now()").ok()["timeZone"], "Europe/Berlin");
    assert_eq!(client.query("SELECT current_date").ok().get("timeZone"), None);
    assert_eq!(client.execute("INSERT INTO t VALUES (1, now())").ok()["timeZone"], "Europe/Berlin");
    let tokyo = json!({"sql": "SELECT now()", "settings": {"TimeZone": "Asia/Tokyo"}});
    assert_eq!(client.call("query_sql", tokyo).ok()["timeZone"], "Asia/Tokyo");
}

#[test]
fn a_postgis_value_comes_with_the_way_to_read_it() {
    let db = Database::new(
        "CREATE TYPE geometry AS ENUM ('0101000000'); CREATE TABLE t (id int PRIMARY KEY, g geometry)",
    );
    let client = Config::new(&db).serve();
    assert!(client.execute("INSERT INTO t VALUES (1, '0101000000')").text.contains("ST_AsText"));
    assert!(client.query("TABLE t").text.contains("ST_AsText"));
    assert!(!client.query("SELECT id FROM t").text.contains("ST_AsText"));
}
