//! A write that waits for a table which another session replaces is still counted.

use serde_json::json;

use crate::harness::{Config, Database, Outcome, each};

/// Runs a call that begins before the table `live` is made anew, and reaches it afterwards.
fn across_a_swap(isolation: &str, tool: &str, sql: &str) -> (Outcome, String) {
    let db = Database::new(&format!(
        "CREATE TABLE live (id int); ALTER ROLE :write SET default_transaction_isolation = '{isolation}'"
    ));
    let client = Config::new(&db).serve();
    let swap = format!(
        "BEGIN; DROP TABLE live; CREATE TABLE live (id int); ALTER TABLE live OWNER TO {};",
        db.write.user
    );
    let mut other = db.psql.hold(&swap);
    let call = client.start(tool, json!({"sql": sql}));
    db.wait_until_blocked();
    other.run("COMMIT;");
    (client.outcome(call), db.sql("SELECT count(*) FROM live"))
}

#[test]
fn a_table_that_is_newer_than_the_snapshot_is_counted() {
    each(["read committed", "repeatable read", "serializable"], |isolation| {
        let insert = |rows| format!("INSERT INTO live SELECT generate_series(1, {rows})");
        let (outcome, rows) = across_a_swap(isolation, "execute_sql", &insert(101));
        outcome.error_with("query_rejected", &["public.live: 101 inserted"]);
        assert_eq!(rows, "0");
        let (outcome, rows) = across_a_swap(isolation, "execute_sql", &insert(100));
        assert_eq!(outcome.changes(), ["public.live +100 ~0 -0"]);
        assert_eq!(rows, "100");
    });
}

#[test]
fn ddl_does_not_take_another_s_new_table_for_its_own() {
    let fill = "INSERT INTO live SELECT generate_series(1, 101)";
    let cases = [
        ("read committed", format!("CREATE TABLE made (); {fill}")),
        ("read committed", format!("LOCK live; GRANT SELECT (ctid) ON live TO PUBLIC; {fill}")),
        ("read committed", "TRUNCATE live".into()),
        ("repeatable read", format!("LOCK live; CREATE TABLE made (); {fill}")),
    ];
    each(cases, |(isolation, work)| {
        let sql = format!("DO $$ BEGIN SET LOCAL lock_timeout = 0; {work}; END $$");
        let (outcome, rows) = across_a_swap(isolation, "execute_ddl", &sql);
        outcome.error_with("query_rejected", &["another session made"]);
        assert_eq!(rows, "0");
    });
}

#[test]
fn what_another_session_empties_meanwhile_is_not_shown_as_replaced() {
    let db = Database::new("CREATE TABLE live (); CREATE TABLE staging ()");
    let client = Config::new(&db).serve();
    let mut other = db.psql.hold("BEGIN; LOCK live; TRUNCATE staging;");
    let block = "DO $$ BEGIN LOCK live; CREATE TABLE made (); END $$";
    let call = client.start("execute_ddl", json!({"sql": block}));
    db.wait_until_blocked();
    other.run("COMMIT;");
    assert_eq!(client.outcome(call).ok()["replaced"], json!([]));
}

#[test]
fn another_session_s_temporary_table_neither_blocks_a_drop_nor_shows_in_it() {
    let db = Database::new("SET ROLE :write; CREATE TABLE live (id serial)");
    let _other = db.psql.hold(
        "CREATE TEMP TABLE staging (LIKE live INCLUDING ALL); CREATE TEMP TABLE child () INHERITS (live);",
    );
    let dropped = Config::new(&db)
        .serve()
        .call("execute_ddl", json!({"sql": "DROP TABLE live CASCADE", "no_undo": true}));
    let entry =
        json!({"schema": "public", "table": "live", "effect": "dropped", "estimatedRows": null});
    assert_eq!(dropped.ok()["replaced"], json!([entry]));
}
