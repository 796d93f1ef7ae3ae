//! No rollback restores a sequence, so the server does.

use serde_json::json;

use crate::harness::{Config, Database, each};

const SCHEMA: &str = "CREATE TABLE orders (id serial PRIMARY KEY);
    INSERT INTO orders SELECT FROM generate_series(1, 50);
    CREATE SEQUENCE falling INCREMENT -1; SELECT setval('falling', -50);
    CREATE SEQUENCE unused START 50;";
const POSITIONS: &str = "SELECT last_value, is_called FROM orders_id_seq;
    SELECT last_value, is_called FROM falling; SELECT last_value, is_called FROM unused";

#[test]
fn a_write_that_is_not_applied_leaves_no_sequence_behind_where_it_was() {
    let db = Database::new(SCHEMA);
    let (client, before) =
        (Config::new(&db).set("limits.timeout", "3s").serve(), db.sql(POSITIONS));
    let back = "setval('orders_id_seq', 1)";
    #[rustfmt::skip]
    let cases = [
        ("execute_sql", json!({"sql": format!("SELECT {back}"), "dry_run": true})),
        ("execute_sql", json!({"sql": "SELECT setval('orders_id_seq', 50, false)", "dry_run": true})),
        ("execute_sql", json!({"sql": "SELECT setval('falling', -1), setval('unused', 1)", "dry_run": true})),
        ("execute_sql", json!({"sql": format!("SELECT {back}"), "expect_rows": 7})),
        ("execute_sql", json!({"sql": format!("SELECT 1 / ({back} - 1)")})),
        ("execute_sql", json!({"sql": format!("SELECT {back}, pg_sleep(30)")})),
        ("execute_sql", json!({"sql": format!("SELECT {back}, pg_terminate_backend(pg_backend_pid())")})),
        ("execute_batch", json!({"statements": [{"sql": format!("SELECT {back}")}, {"sql": "INSERT INTO orders DEFAULT VALUES"}]})),
        ("execute_ddl", json!({"sql": format!("CREATE TABLE made AS SELECT {back}"), "dry_run": true})),
    ];
    each(cases, |(tool, arguments)| {
        let outcome = client.call(tool, arguments);
        assert!(outcome.is_error || outcome.ok()["dryRun"] == true);
        assert_eq!(db.sql(POSITIONS), before, "{}", outcome.text);
    });
}

#[test]
fn a_write_that_is_applied_shows_a_sequence_that_it_set_back() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).serve();
    assert_eq!(client.execute("INSERT INTO orders DEFAULT VALUES").ok().get("note"), None);
    assert_eq!(client.execute("SELECT setval('orders_id_seq', 52, false)").ok().get("note"), None);
    db.sql("SELECT setval('orders_id_seq', 51)");
    assert!(client.execute("SELECT setval('unused', 1, false)").text.contains("set back to 1"));
    let note = client.execute("SELECT setval('orders_id_seq', 1)").ok()["note"].to_string();
    assert!(note.contains("public.orders_id_seq, at 51, is set back to 1"), "{note}");
    assert_eq!(db.sql("SELECT last_value FROM orders_id_seq"), "1");
}

#[test]
fn past_a_thousand_sequences_the_answer_says_that_they_were_not_checked() {
    let db =
        Database::new("SELECT 'CREATE SEQUENCE s' || i FROM generate_series(1, 1001) i \\gexec");
    let client = Config::new(&db).serve();
    let tried =
        client.call("execute_sql", json!({"sql": "SELECT setval('s1', 1)", "dry_run": true}));
    assert_eq!(tried.text.matches("Sequences were not checked").count(), 1, "{}", tried.text);
    client.execute("SELECT 1 / (setval('s1', 1) - 1)").error_with("query_failed", &["not checked"]);
}

#[test]
fn what_another_session_does_to_a_sequence_stays() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).serve();
    let cases = [
        ("SELECT pg_sleep(0.5)", "SELECT setval('orders_id_seq', 7)", "7"),
        ("SELECT 1 / length(pg_sleep(0.5)::text)", "ALTER SEQUENCE orders_id_seq RESTART 3", "3"),
        (
            "SELECT setval('orders_id_seq', 1), 1 / length(pg_sleep(0.5)::text)",
            "DROP SEQUENCE unused",
            "3",
        ),
    ];
    each(cases, |(sql, meanwhile, last)| {
        let call = client.start("execute_sql", json!({"sql": sql, "dry_run": true}));
        db.wait_until_sleeping();
        db.sql(meanwhile);
        client.outcome(call);
        assert_eq!(db.sql("SELECT last_value FROM orders_id_seq"), last);
    });
}

#[test]
fn catalogs_that_only_add_detail_may_be_revoked() {
    let db = Database::new(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a int REFERENCES a ON DELETE CASCADE);
         INSERT INTO a VALUES (1); INSERT INTO b VALUES (1);
         REVOKE SELECT ON pg_sequence, pg_rewrite FROM PUBLIC",
    );
    let client = Config::new(&db).serve();
    assert_eq!(client.execute("DELETE FROM a").ok()["rowsAffected"], 1);
    db.sql("REVOKE SELECT ON pg_locks FROM PUBLIC");
    assert_eq!(Config::new(&db).serve().query("TABLE b").rows(), json!([]));
}
