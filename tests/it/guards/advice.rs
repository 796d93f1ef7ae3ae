//! Advice that works when it is followed.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Client, Config, Database, binary, each, run};

const TABLES: &str = "
    SET ROLE :write;
    CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0);
    CREATE TABLE child (parent int REFERENCES t DEFERRABLE INITIALLY DEFERRED); INSERT INTO child VALUES (NULL);
    CREATE TABLE whole (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF whole FOR VALUES IN (1)";

fn list(statements: &[&str]) -> Value {
    json!({"statements": Value::from_iter(statements.iter().map(|sql| json!({"sql": sql})))})
}

#[test]
fn an_insert_over_the_cap_is_told_of_the_flag_and_not_of_a_bulk_change() {
    let db = Database::new(TABLES);
    let client = Client::with_dsn(&db.write.dsn(), &["-write", "-bulk-rows", "9999"]);
    let fill = |rows| format!("INSERT INTO t SELECT generate_series(1, {rows})");
    let rows = Value::from_iter((1..=101).map(|id| json!({"id": id})));
    let cases = [
        ("execute_sql", json!({"sql": fill(101)})),
        ("execute_sql", json!({"sql": fill(5000)})),
        ("execute_sql", json!({"sql": format!("DO $$ BEGIN {}; END $$", fill(101))})),
        ("execute_batch", list(&["SELECT 1", &fill(5000)])),
        ("insert_rows", json!({"table": "t", "rows": rows})),
    ];
    each(cases, |(tool, arguments)| {
        let outcome = client.call(tool, arguments);
        outcome.error_with("query_rejected", &["-write-rows N"]);
        assert!(!outcome.text.contains("bulk"), "{}", outcome.text);
    });
    Client::with_dsn(&db.write.dsn(), &["-write", "-write-rows", "101"]).execute(&fill(101)).ok();
    client
        .execute("DELETE FROM t WHERE id > 0")
        .error_with("query_rejected", &["use execute_bulk"]);
}

#[test]
fn what_no_tool_can_run_is_left_to_a_person() {
    let db = Database::new(TABLES);
    let client = Config::new(&db).serve();
    let statements = [
        "VACUUM FULL t",
        "/* shrink */ vacuum (full, analyze) t",
        "CLUSTER",
        "CREATE DATABASE other",
        "DROP DATABASE other",
        "CREATE ROLE other",
        "ALTER ROLE CURRENT_USER SET work_mem = '1MB'",
        "GRANT pg_monitor TO CURRENT_USER",
        "ALTER SYSTEM SET work_mem = '1MB'",
        "CREATE TABLESPACE other LOCATION '/nowhere'",
        "CREATE SUBSCRIPTION other CONNECTION 'host=127.0.0.1 port=1' PUBLICATION p",
        "REINDEX SCHEMA public",
    ];
    each(statements, |sql| {
        let single =
            ["query_sql", "execute_sql", "execute_ddl"].map(|it| (it, json!({"sql": sql})));
        each(
            single.into_iter().chain([("migrate", list(&["SELECT 1", sql]))]),
            |(tool, arguments)| {
                let outcome = client.call(tool, arguments);
                let text = outcome.refused();
                assert!(text.contains("ask a person"), "{text}");
                assert!(
                    !["maintain", "CONCURRENTLY", "execute_"].iter().any(|it| text.contains(it)),
                    "{text}"
                );
            },
        );
    });

    let ddl = |sql: &str| client.call("execute_ddl", json!({"sql": sql}));
    ddl("VACUUM t").error_with("query_rejected", &["use maintain"]);
    let detach = "ALTER TABLE whole DETACH PARTITION part";
    ddl(&format!("{detach} CONCURRENTLY"))
        .error_with("query_rejected", &["Leave out CONCURRENTLY"]);
    ddl(detach).ok();
    let clustered = ddl("CLUSTER t USING t_pkey");
    assert!(clustered.ok()["note"].as_str().unwrap().contains("quiet time"), "{}", clustered.text);
    assert!(!clustered.text.contains("call of its own"), "{}", clustered.text);
}

#[test]
fn a_refusal_names_the_flag_that_would_allow_the_statement() {
    let db = Database::new(TABLES);
    let serve = |flags| Client::with_dsn(&db.write.dsn(), flags);
    let (ddl, client) = ("CREATE TABLE made ()", serve(&["-write"]));
    client.execute(ddl).error_with("query_rejected", &["with -ddl"]);
    client.call("execute_batch", list(&[ddl])).error_with("query_rejected", &["with -ddl"]);
    serve(&[]).query("DELETE FROM child").error_with("query_rejected", &["with -write"]);
    serve(&["-ddl"]).call("execute_ddl", json!({"sql": ddl})).ok();
}

#[test]
fn pending_checks_before_an_alter_are_run_by_set_constraints() {
    let db = Database::new(TABLES);
    let client = Config::new(&db).serve();
    let [fill, alter] =
        ["UPDATE child SET parent = 0", "ALTER TABLE child ALTER parent SET NOT NULL"];
    let advice = "SET CONSTRAINTS ALL IMMEDIATE";
    client.call("migrate", list(&[fill, alter])).error_with("query_failed", &["55006", advice]);
    client.call("migrate", list(&[fill, advice, alter])).ok();
    assert!(db.psql.try_run("INSERT INTO child VALUES (NULL)").is_err());
}

#[test]
fn a_batch_expects_the_counts_of_its_plain_statements_and_all_rows_of_the_others() {
    let db = Database::new(&format!(
        "{TABLES}; CREATE TABLE log (id int);
         CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (1); RETURN NULL; END';
         CREATE TRIGGER log AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION log()"
    ));
    let client = Config::new(&db).serve();
    let [insert, update] = ["INSERT INTO t VALUES (1)", "UPDATE child SET parent = 0"];
    let block = "DO $$ BEGIN INSERT INTO t VALUES (2); END $$";
    let cases = [
        (&[insert, update][..], 2),
        (&[insert, update, "TABLE t"], 2),
        (&[insert, block, update], 4),
    ];
    each(cases, |(statements, rows)| {
        let mut arguments = list(statements);
        (arguments["expect_rows"], arguments["dry_run"]) = (rows.into(), true.into());
        assert_eq!(client.call("execute_batch", arguments).ok()["rowsAffected"], rows);
    });
}

#[test]
fn describe_table_says_when_policies_are_idle() {
    let db = Database::new(&format!("{TABLES}; CREATE POLICY own ON t USING (id = 1)"));
    let describe = |client: &Client| client.call("describe_table", json!({"table": "t"})).ok();
    let [reader, owner] = [&db.read, &db.write].map(|it| Client::with_dsn(&it.dsn(), &[]));
    let idle = describe(&reader);
    assert_eq!(idle["table"]["rowSecurity"], false);
    assert!(idle["note"].as_str().unwrap().contains("policies are idle"));
    db.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    assert_eq!(describe(&reader).get("note"), None);
    assert!(describe(&owner)["note"].as_str().unwrap().contains("no policy applies"));
}

#[test]
fn a_full_width_formula_becomes_text_in_every_csv() {
    let db = Database::new("");
    let sql = r#"SELECT unnest(ARRAY['＝1', '＋1', '－1', '＠a', 'ａ']) AS "＝""#;
    let expected = ["\"'＝\"", "\"'＝1\"", "\"'＋1\"", "\"'－1\"", "\"'＠a\"", "ａ"];
    let config = Config::new(&db).with_jobs();
    let export = config.serve().call("export", json!({"sql": sql, "format": "csv"})).ok();
    let exported = fs::read_to_string(export["path"].as_str().unwrap()).unwrap();
    let arguments = json!({"sql": sql}).to_string();
    let called = run(binary().args([
        "call",
        "-dsn",
        &db.read.dsn(),
        "-format",
        "csv",
        "query_sql",
        &arguments,
    ]));
    each([exported, called.stdout], |csv| assert_eq!(Vec::from_iter(csv.lines()), expected));
}
