//! The shape of a read's result and of its errors, and the parameters of free SQL.

use serde_json::json;

use crate::harness::{Client, Config, Database, each};

#[test]
fn a_result_names_its_columns_and_ends_with_its_rows() {
    let db = Database::new("CREATE TYPE mood AS ENUM ('calm')");
    let client = Config::new(&db).serve();
    let outcome =
        client.query("SELECT 1 AS id, 2.5 AS id, 'calm'::mood, '{}'::mood[] AS \"a\"\"\"");
    let mut result = outcome.ok();
    assert!(result["durationMs"].take().is_u64());
    let columns = [("id", "int4"), ("id", "numeric"), ("mood", "mood"), ("a\"", "_mood")];
    let columns = columns.map(|(name, kind)| json!({"name": name, "type": kind}));
    let rows = json!([[1, 2.5, "calm", "{}"]]);
    assert_eq!(
        result,
        json!({"rowCount": 1, "truncated": false, "durationMs": null, "columns": columns, "rows": rows})
    );
    assert!(outcome.text.ends_with(&format!(r#""rows":{rows}}}"#)), "{}", outcome.text);

    let empty = client.query("SELECT 1 AS n LIMIT 0");
    assert_eq!(empty.column("n"), json!([]));
    assert_eq!([&empty.ok()["rowCount"], &empty.ok()["truncated"]], [&json!(0), &json!(false)]);
}

#[test]
fn a_type_made_while_the_server_runs_has_its_name() {
    let db = Database::new("");
    let client = Config::new(&db).serve();
    client.query("SELECT 1").ok();
    db.sql("CREATE TYPE later AS ENUM ('a')");
    assert_eq!(client.query("SELECT 'a'::later").ok()["columns"][0]["type"], "later");
    db.sql("CREATE TYPE latest AS ENUM ('a')");
    assert_eq!(client.execute("SELECT 'a'::latest").ok()["columns"][0]["type"], "latest");
}

#[test]
fn the_byte_cap_is_the_exact_size_of_rows() {
    let sql = r#"VALUES ('é"', 1, NULL), (E'\n', 22, true), (repeat('x', 2000), 333, false)"#;
    let db = Database::new("");
    let read = |bytes: usize| Config::new(&db).set("limits.bytes", bytes).serve().query(sql);
    let size = read(10_000).raw_rows().len();
    each([(size, 3, false), (size - 1, 2, true)], |(bytes, rows, truncated)| {
        let result = read(bytes).ok();
        assert_eq!(result["rows"].as_array().unwrap().len(), rows);
        assert_eq!(result["rowCount"], rows);
        assert_eq!(result["truncated"], truncated);
        assert_eq!(result["note"].is_string(), truncated);
    });
}

#[test]
fn the_note_says_which_cap_cut_the_result() {
    let db = Database::new("");
    let client = Config::new(&db).set("limits.rows", 17).serve();
    each(
        [
            ("SELECT generate_series(1, 18)", 17, &["17"][..]),
            ("SELECT 1 AS id, repeat('x', 5000000) AS essay", 0, &["essay", "5000000"]),
        ],
        |(sql, rows, facts)| {
            let result = client.query(sql).ok();
            assert_eq!([&result["rowCount"], &result["truncated"]], [&json!(rows), &json!(true)]);
            let note = result["note"].as_str().unwrap().replace(',', "");
            assert!(facts.iter().all(|fact| note.contains(fact)), "{note}");
        },
    );
}

#[test]
fn params_are_bound_as_text() {
    let db = Database::new("");
    let client = Config::new(&db).serve();
    #[rustfmt::skip]
    let cases = [
        ("$1::int + 1, $2::text", r#"["41", "'; DROP TABLE t; --"]"#, r#"42,"'; DROP TABLE t; --""#),
        ("$1::int, $2::bool, $3::text, $4::text", r#"[7, true, null, ""]"#, r#"7,true,null,"""#),
        ("$1::text, $2::text", "[9007199254740993, 0.10000000000000000000001]", r#""9007199254740993","0.10000000000000000000001""#),
        ("$1::int", r#""[7]""#, "7"),
        ("$1::jsonb -> 'a', $2::jsonb -> 0, $3::jsonb -> 'a'", r#"[{"a": 1}, [2], "{\"a\": 3}"]"#, "1,2,3"),
        ("2 = ANY ($1), ($2::text[])[1], ($2::text[])[2]", r#"[[1, 2], ["a\",b", null]]"#, r#"true,"a\",b",null"#),
        ("cardinality($1::int[])", r#"["{1,2,3}"]"#, "3"),
    ];
    each(cases, |(select, params, row)| {
        for tool in ["query_sql", "execute_sql"] {
            let arguments = format!(r#"{{"sql": "SELECT {select}", "params": {params}}}"#);
            assert_eq!(client.call(tool, arguments).raw_rows(), format!("[[{row}]]"));
        }
    });
}

#[test]
fn a_list_is_not_taken_for_one_value() {
    let db = Database::new(
        "CREATE EXTENSION citext; CREATE DOMAIN label AS text;
         CREATE TABLE t (a text, b varchar, c citext, d bytea, e label, f interval, g tsvector);
         INSERT INTO t VALUES ('1 day', '1 day', '1 day', '1 day', '1 day', '1 day', '1 day')",
    );
    let client = Config::new(&db).serve();
    each(["a", "b", "c", "d", "e", "f", "g"], |column| {
        let call =
            |tool, sql: String| client.call(tool, json!({"sql": sql, "params": [["1 day"]]}));
        for (tool, command) in [("query_sql", "SELECT"), ("execute_sql", "DELETE")] {
            call(tool, format!("{command} FROM t WHERE {column} NOT IN ($1)"))
                .error_with("invalid_input", &["<> ALL($1)"]);
        }
        let advised = call("query_sql", format!("SELECT 1 FROM t WHERE {column} = ANY($1)"));
        assert_eq!(advised.rows(), json!([[1]]));
    });
}

#[test]
fn sql_that_cannot_be_sent_or_is_empty_is_refused() {
    let db = Database::new("");
    let client = Config::new(&db).serve();
    let cases = [
        json!({"sql": ""}),
        json!({"sql": " -- nothing\n;"}),
        json!({"sql": "SELECT 1\0; SELECT 2"}),
        json!({"sql": "SELECT $1::text", "params": ["a\0b"]}),
        json!({"sql": "SELECT $1::int, $2::int", "params": [1]}),
        json!({"sql": "SELECT 1", "params": [1]}),
        json!({"sql": "SELECT 1", "params": vec![0; 70_000]}),
    ];
    each(["query_sql", "execute_sql"], |tool| {
        each(&cases, |arguments| {
            let outcome = client.call(tool, arguments);
            if !outcome.text.starts_with("invalid_input: ") {
                outcome.refused();
            }
        });
    });
    assert_eq!(client.query("SELECT 1").rows(), json!([[1]]));
}

#[test]
fn an_error_carries_what_postgres_said() {
    let db = Database::new("CREATE TABLE t (title text); REVOKE ALL ON t FROM :read");
    let client = Config::new(&db).serve();
    #[rustfmt::skip]
    let cases: [(&str, &[&str]); 6] = [
        ("SELECT          titel FROM t", &["42703", "titel", "t.title", "17", "search_schema"]),
        ("TABLE missing", &["42P01", "missing", "search_schema"]),
        ("SELEKT 1", &["42601", "SELEKT"]),
        ("TABLE t", &["42501"]),
        ("SELECT 1 / (500 - i) FROM generate_series(1, 600) i", &["22012"]),
        ("DO $$ BEGIN RAISE 'what' USING DETAIL = 'why', HINT = 'how'; END $$", &["P0001", "what", "why", "how"]),
    ];
    each(cases, |(sql, facts)| client.query(sql).error_with("query_failed", facts));
}

#[test]
fn the_wrong_tool_names_the_right_one() {
    let db = Database::new("CREATE TABLE t (id int)");
    let client = Config::new(&db).serve();
    each(
        [
            ("query_sql", "DELETE FROM t", "execute_sql"),
            ("execute_sql", "TRUNCATE t", "execute_ddl"),
            ("execute_ddl", "DELETE FROM t", "execute_sql"),
        ],
        |(tool, sql, right)| {
            client.call(tool, json!({"sql": sql})).error_with("query_rejected", &[right]);
        },
    );
}

#[test]
fn huge_errors_and_floods_of_notices_stay_out_of_the_answer() {
    let db = Database::new("ALTER ROLE :read SET log_min_messages = panic");
    let client = Config::new(&db).serve();
    let error = client.query("DO $$ BEGIN RAISE '%', repeat('é', 5000000); END $$");
    assert!(error.error("query_failed").len() < 100_000);
    let flood = "DO $$ BEGIN FOR i IN 1..20000 LOOP RAISE NOTICE '%', i; END LOOP; END $$";
    let outcome = client.query(flood);
    assert!(outcome.ok()["rowCount"] == 0 && outcome.text.len() < 100_000);
}

#[test]
fn a_call_runs_as_its_login_under_that_login_s_settings_and_policies() {
    let db = Database::new(
        "CREATE SCHEMA app;
         CREATE TABLE app.t AS SELECT unnest(ARRAY[:'read', :'write']) AS owner;
         ALTER TABLE app.t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON app.t USING (owner = current_user);
         ALTER DATABASE :db SET search_path = app",
    );
    let client = Config::new(&db).serve();
    let own = |user: &str| json!([[user]]);
    assert_eq!(client.query("TABLE t").rows(), own(&db.read.user));
    assert_eq!(client.execute("DELETE FROM t RETURNING owner").rows(), own(&db.write.user));
    let table = json!({"schema": "app", "table": "t"});
    assert_eq!(client.call("read_rows", table).rows(), own(&db.read.user));
}

#[test]
fn without_a_file_the_caps_fit_a_client_and_flags_change_them() {
    let db = Database::new("");
    let count = |client: &Client, width: usize| {
        let sql = format!("SELECT repeat('x', {width}) FROM generate_series(1, 2000)");
        client.query(&sql).ok()["rowCount"].take()
    };
    let client = Client::with_dsn(&db.read.dsn(), &[]);
    assert_eq!([count(&client, 1), count(&client, 9000)], [1000, 4]);
    let client = Client::with_dsn(&db.read.dsn(), &["-rows", "10", "-bytes", "20000"]);
    assert_eq!([count(&client, 1), count(&client, 9000)], [10, 2]);
}
