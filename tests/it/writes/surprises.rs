//! Writes that do something else than their caller would think, unless the answer says so.

use serde_json::json;

use crate::guards::Audited;
use crate::harness::{Config, Database, each};

#[test]
fn a_list_sent_as_a_string_never_decides_rows_as_one_text() {
    let db = Database::new(
        "CREATE TABLE w AS SELECT chr(96 + i) AS k, '' AS v FROM generate_series(1, 26) i;
         CREATE FUNCTION keep(text) RETURNS void LANGUAGE plpgsql
             AS $$ BEGIN DELETE FROM w WHERE k NOT IN ($1); END $$",
    );
    let client = Config::new(&db).serve();
    let call = |tool, sql: &str| client.call(tool, json!({"sql": sql, "params": [r#"["a","b"]"#]}));
    let slips = [
        "DELETE FROM w WHERE k NOT IN ($1)",
        "DELETE FROM w WHERE k IN ($1)",
        "UPDATE w SET v = 'x' WHERE k <> $1 AND k = 'a'",
        "INSERT INTO w SELECT * FROM w WHERE k NOT IN ($1)",
        "SELECT keep($1)",
    ];
    each(slips, |sql| {
        let words = ["<> ALL($1)", "$1::json::text", "not applied"];
        call("execute_sql", sql).error_with("invalid_input", &words);
    });
    let read = call("query_sql", "SELECT count(*) FROM w WHERE k NOT IN ($1)");
    assert!(read.ok()["note"].as_str().unwrap().contains("<> ALL($1)"));
    let meant = [
        ("UPDATE w SET v = $1 WHERE k = 'z'", 1),
        ("DELETE FROM w WHERE v = $1::json::text", 1),
        ("UPDATE w SET v = 'x' WHERE k = ANY($1)", 2),
        ("DELETE FROM w WHERE k <> ALL($1)", 23),
    ];
    each(meant, |(sql, rows)| assert_eq!(call("execute_sql", sql).ok()["rowsAffected"], rows));
}

#[test]
fn a_whole_number_with_a_fraction_of_zero_fits_an_integer() {
    let db = Database::new(
        "CREATE DOMAIN age AS int; CREATE TABLE t (i int8, a age, l int[], n numeric)",
    );
    let client = Config::new(&db).serve();
    let insert = |params: &str| {
        let sql = "INSERT INTO t VALUES ($1, $2, $3, $4)";
        client.call("execute_sql", format!(r#"{{"sql": "{sql}", "params": {params}}}"#))
    };
    insert(r#"[3.0, "1e1", [2.0], 3.0]"#).ok();
    insert("[3.5, 1, [2], 3]").error_with("query_failed", &["22P02"]);
    assert_eq!(db.sql("TABLE t"), "3|10|{2}|3.0");
    let read =
        client.call("query_sql", r#"{"sql": "SELECT a FROM t WHERE i = $1", "params": [3.0]}"#);
    assert_eq!(read.rows(), json!([[10]]));
}

#[test]
fn where_a_rule_or_trigger_redirects_a_write_rows_affected_is_what_changed() {
    let db = Database::new(
        "CREATE TABLE ruled AS SELECT generate_series(1, 90) AS id, false AS gone;
         CREATE RULE soft AS ON DELETE TO ruled DO INSTEAD UPDATE ruled SET gone = true WHERE id = OLD.id;
         CREATE TABLE partly AS TABLE ruled;
         CREATE FUNCTION soft() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF OLD.id <= 10 THEN RETURN OLD; END IF;
             UPDATE partly SET gone = true WHERE id = OLD.id; RETURN NULL; END $$;
         CREATE TRIGGER t BEFORE DELETE ON partly FOR EACH ROW EXECUTE FUNCTION soft();
         CREATE VIEW claimed AS TABLE ruled;
         CREATE FUNCTION claim() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN OLD; END $$;
         CREATE TRIGGER t INSTEAD OF DELETE ON claimed FOR EACH ROW EXECUTE FUNCTION claim();
         CREATE TABLE logged AS TABLE ruled; CREATE TABLE log (at timestamp);
         CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN INSERT INTO log VALUES (now()); RETURN NULL; END $$;
         CREATE TRIGGER t AFTER DELETE ON logged EXECUTE FUNCTION log();",
    );
    let client = Config::new(&db).serve();
    each([("ruled", 90), ("partly", 90), ("claimed", 0), ("logged", 90)], |(table, rows)| {
        let all = json!([{"column": "id", "op": ">", "value": 0}]);
        let tried =
            client.call("delete_rows", json!({"table": table, "where": all, "dry_run": true}));
        assert_eq!(tried.ok()["rowsAffected"], rows);
        let sql = format!("DELETE FROM {table}");
        let outcome = client.call("execute_sql", json!({"sql": sql, "expect_rows": 0}));
        assert_eq!(outcome.is_error, rows > 0);
    });
    assert_eq!(db.sql("SELECT count(*) FROM ruled WHERE gone"), "0");
    assert_eq!(client.execute("DELETE FROM logged WHERE false").ok()["rowsAffected"], 0);
}

#[test]
fn a_note_tells_what_no_count_does() {
    let db = Database::new(
        "CREATE TABLE t AS SELECT generate_series(1, 1000) AS id;
         CREATE FUNCTION warn() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RAISE WARNING 'stale'; RETURN 1; END $$",
    );
    let client = Config::new(&db).serve();
    #[rustfmt::skip]
    let cases = [
        ("execute_ddl", "CREATE TEMP TABLE backup AS TABLE t", "ends with the call"),
        ("execute_sql", "DO $$ BEGIN RAISE NOTICE 'found 7'; END $$", "found 7"),
        ("query_sql", "DO $$ BEGIN RAISE NOTICE 'found 7'; END $$", "found 7"),
        ("query_sql", "SELECT warn()", "stale"),
        ("query_sql", "SELECT 'null'::jsonb AS a, NULL::jsonb AS b", r#"every row of column 1 ("a"). Any other"#),
        ("query_sql", "VALUES ('1'::json), (NULL), (' null')", r#"column 1 ("column1"), row 3."#),
    ];
    each(cases, |(tool, sql, words)| {
        let result = client.call(tool, json!({"sql": sql})).ok();
        assert!(result["note"].as_str().unwrap().contains(words), "{result}");
        assert!(result["rowsAffected"].is_null() || result["rowsAffected"] == 0);
    });
}

#[test]
fn a_catalog_tool_s_error_names_the_constraint_and_no_stored_value() {
    let db = Database::new(
        "CREATE TABLE staff (id int, pin text UNIQUE, days int CONSTRAINT enough CHECK (days >= 0));
         INSERT INTO staff VALUES (1, 'canary', 5), (2, 'other', 5)",
    );
    let tool =
        json!({"description": "A write.", "mode": "write", "databases": ["db"], "login": "write"});
    let client = Config::new(&db)
        .catalog(
            "-- name: take\nUPDATE staff SET days = -1\n-- name: copy\nUPDATE staff SET pin = 'can' || 'ary'",
            json!({"take": tool, "copy": tool}),
        )
        .serve();
    each([("take", "enough"), ("copy", "staff_pin_key")], |(tool, constraint)| {
        let outcome = client.call(tool, "{}");
        let text = outcome.error("query_failed");
        assert!(text.contains(constraint) && !text.contains("canary"), "{text}");
    });
}

#[test]
fn advice_names_only_tools_that_the_caller_has_and_works() {
    let db = Database::new("CREATE TABLE t (id int)");
    let client = Config::new(&db).serve();
    let two = "CREATE TABLE a (); CREATE TABLE b ()";
    let refused = client.call("execute_ddl", json!({"sql": two}));
    refused.error_with("query_rejected", &["use migrate"]);
    assert!(!refused.text.contains("execute_batch"));
    client
        .call(
            "migrate",
            json!({"statements": Vec::from_iter(two.split(';').map(|sql| json!({"sql": sql})))}),
        )
        .ok();

    let client =
        Audited::serve(Config::new(&db).caller("tools", json!(["query_sql", "execute_sql"])));
    let cases = [
        ("execute_sql", "TRUNCATE t", "changes_structure"),
        ("execute_sql", "SELECT 1; SELECT 2", "two_statements"),
        ("execute_sql", "COMMIT", "transaction_control"),
        ("query_sql", "CREATE TABLE c ()", "read_only"),
    ];
    for (tool, sql, reason) in cases {
        let outcome = client.call(tool, json!({"sql": sql}));
        client.assert_rejected(&outcome, reason);
        let text = &outcome.text;
        assert!(
            !["execute_ddl", "execute_batch", "_rows"].iter().any(|it| text.contains(it)),
            "{text}"
        );
    }
}

#[test]
fn row_security_is_never_silent() {
    let db = Database::new(
        "CREATE TABLE doc AS SELECT generate_series(1, 30) AS id, repeat('x', 500) AS body;
         CREATE TABLE open AS TABLE doc;
         CREATE FUNCTION docs() RETURNS int8 LANGUAGE plpgsql AS $$ BEGIN RETURN count(*) FROM doc; END $$",
    );
    let client = Config::new(&db).set("limits.bytes", 2000).serve();
    let some = json!([{"column": "id", "op": ">", "value": 0}]);
    let calls = [
        ("query_sql", json!({"sql": "SELECT count(*) FROM doc"})),
        ("query_sql", json!({"sql": "SELECT docs()"})),
        ("query_sql", json!({"sql": "TABLE open UNION ALL TABLE doc"})),
        ("aggregate", json!({"table": "doc", "function": "count"})),
        ("read_rows", json!({"table": "doc"})),
        ("delete_rows", json!({"table": "doc", "where": some, "dry_run": true})),
        ("execute_sql", json!({"sql": "UPDATE doc SET id = 1", "dry_run": true})),
    ];
    each(&calls, |(tool, arguments)| {
        assert_eq!(client.call(tool, arguments).ok().get("rowSecurity"), None);
    });
    db.sql("ALTER TABLE doc ENABLE ROW LEVEL SECURITY");
    each(&calls, |(tool, arguments)| {
        assert_eq!(client.call(tool, arguments).ok()["rowSecurity"], json!(["public.doc"]));
    });
    assert_eq!(client.query("SELECT count(*) FROM open").ok().get("rowSecurity"), None);
}

#[test]
fn with_the_default_flags_the_whole_text_fits_in_what_clients_keep() {
    let columns =
        Vec::from_iter((0..90).map(|i| format!("i AS a_rather_long_name_{i}"))).join(", ");
    let db = Database::new(&format!(
        "CREATE TABLE t AS SELECT {columns} FROM generate_series(1000, 1999) i"
    ));
    let client = crate::harness::Client::with_dsn(&db.write.dsn(), &["-write"]);
    let noisy =
        "DO $$ BEGIN FOR i IN 1..4 LOOP RAISE WARNING '%', repeat('w', 900); END LOOP; END $$";
    let update =
        "UPDATE t SET a_rather_long_name_1 = 0 WHERE a_rather_long_name_0 < 1100 RETURNING *";
    let calls = [
        ("read_rows", json!({"table": "t"})),
        ("query_sql", json!({"sql": "SELECT repeat('x', 50) FROM t"})),
        ("execute_batch", json!({"statements": [{"sql": noisy}, {"sql": update}]})),
    ];
    each(calls, |(tool, arguments)| {
        let outcome = client.call(tool, arguments);
        assert_eq!(outcome.ok()["truncated"], true);
        assert!((15_000..=40_000).contains(&outcome.text.len()), "{}", outcome.text.len());
    });
}

#[test]
fn a_trigger_that_diverts_nothing_leaves_rows_affected_alone() {
    let db = Database::new(
        "CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN coalesce(NEW, OLD); END $$;
         CREATE TABLE log (n int);
         CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN INSERT INTO log VALUES (1), (2); RETURN NULL; END $$;
         CREATE TABLE emp (id int PRIMARY KEY, boss int REFERENCES emp ON DELETE SET NULL);
         INSERT INTO emp VALUES (1, NULL), (2, 1), (3, 1);
         CREATE TRIGGER a BEFORE INSERT ON log FOR EACH ROW EXECUTE FUNCTION pass();
         CREATE TRIGGER a BEFORE UPDATE OR DELETE ON emp FOR EACH ROW EXECUTE FUNCTION pass();
         CREATE TRIGGER b AFTER INSERT OR UPDATE ON emp EXECUTE FUNCTION log();",
    );
    let client = Config::new(&db).serve();
    let cases = [
        ("UPDATE emp SET boss = 1 WHERE id = 42", 0),
        ("INSERT INTO emp VALUES (4)", 1),
        ("DELETE FROM emp WHERE id = 1", 1),
    ];
    each(cases, |(sql, rows)| assert_eq!(client.execute(sql).ok()["rowsAffected"], rows));
}
