//! `explain`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::serve;
use crate::harness::{Client, Cluster, ClusterOptions, Config, Database, each};

const TABLE: &str =
    "CREATE TABLE t AS SELECT n AS id, -n AS other FROM generate_series(1, 10000) n; ANALYZE t;";
const LOOKUP: &str = "SELECT * FROM t WHERE id = 7";

#[track_caller]
fn plan(client: &Client, arguments: Value) -> String {
    let lines: Vec<String> =
        serde_json::from_value(client.call("explain", arguments).column("plan")).unwrap();
    lines.join("\n")
}

#[test]
fn a_plan_is_what_psql_shows_and_runs_only_with_analyze() {
    let (db, client) = serve(TABLE);
    let bound = json!({"sql": "SELECT * FROM t WHERE id = $1", "params": [7]});
    assert_eq!(plan(&client, bound), db.sql(&format!("EXPLAIN {LOOKUP}")));
    assert!(
        plan(&client, json!({"sql": LOOKUP, "analyze": true})).contains("Removed by Filter: 9999")
    );
    let fails = "SELECT 1 / (id - 7) FROM t";
    assert!(plan(&client, json!({"sql": fails})).starts_with("Limit"));
    client
        .call("explain", json!({"sql": fails, "analyze": true}))
        .error_with("query_failed", &["22012"]);
    client
        .call("explain", json!({"sql": "SELECT idd FROM t"}))
        .error_with("query_failed", &["position 8"]);
    let indexes = json!({"sql": LOOKUP, "indexes": ["CREATE INDEX ON t (id)"]});
    client.call("explain", indexes).error_with("query_rejected", &["HypoPG"]);
}

#[test]
fn it_changes_nothing_even_on_a_login_that_may() {
    let db = Database::new(TABLE);
    let client = Config::with_logins(&db.write, &db.write).serve();
    assert!(plan(&client, json!({"sql": "DELETE FROM t"})).starts_with("Delete on t"));
    let cases = [
        ("DELETE FROM t", true),
        ("ANALYZE DELETE FROM t", false),
        ("(ANALYZE) DELETE FROM t", false),
        ("SELECT 1; COMMIT; DELETE FROM t", false),
    ];
    each(cases, |(sql, analyze)| {
        client.call("explain", json!({"sql": sql, "analyze": analyze})).refused();
    });
    client.call("explain", json!({"sql": "CREATE TABLE made AS SELECT 1", "analyze": true}));
    assert_eq!(db.sql("SELECT count(*), to_regclass('made') FROM t"), "10000|");
}

#[test]
fn hypothetical_indexes_last_for_one_call() {
    let bin = std::env::var_os("HYPOPG_PG_BIN").map(PathBuf::from);
    let cluster = Cluster::new(ClusterOptions { bin: bin.as_deref(), ..Default::default() });
    let found = cluster.sql("SELECT name FROM pg_available_extensions WHERE name = 'hypopg'");
    assert_eq!(found, "hypopg", "run `make test`, or install HypoPG and set HYPOPG_PG_BIN");
    let setup = format!("{TABLE} CREATE SCHEMA \"Ext\"; CREATE EXTENSION hypopg SCHEMA \"Ext\"");
    let db = Database::create(&cluster, "", &setup);
    let index = "CREATE INDEX ON t (id)";
    each([false, true], |reuse| {
        let client = Config::new(&db).set("databases.db.reuse_connections", reuse).serve();
        let pid = || client.query("SELECT pg_backend_pid()").rows();
        let first = pid();
        let cases = [
            (json!({"sql": LOOKUP, "indexes": ["CREATE INDEX ON t (other)", index]}), "Index Scan"),
            (
                json!({"sql": "SELECT * FROM t WHERE id = ANY ($1)", "params": [[7]], "indexes": [index]}),
                "Index Scan",
            ),
            (json!({"sql": "SELECT idd FROM t", "indexes": [index]}), "query_failed: 42703"),
            (json!({"sql": LOOKUP, "indexes": [index, "CREATE INDEX ON t (idd)"]}), "query_failed"),
            (json!({"sql": LOOKUP, "indexes": [index, "DROP TABLE t"]}), "invalid_input: indexes"),
            (json!({"sql": LOOKUP, "indexes": [index], "analyze": true}), "invalid_input: analyze"),
        ];
        each(cases, |(arguments, expected)| {
            let text = client.call("explain", arguments).text;
            assert!(text.contains(expected), "{text}");
            assert!(plan(&client, json!({"sql": LOOKUP})).starts_with("Seq Scan"));
        });
        assert_eq!(pid() == first, reuse);
    });
    assert_eq!(db.sql("SELECT count(*) FROM pg_indexes WHERE tablename = 't'"), "0");
}

#[test]
fn placeholders_without_params_get_the_generic_plan() {
    let (_db, client) = serve(&format!("{TABLE} CREATE INDEX ON t (id)"));
    let generic = plan(&client, json!({"sql": "SELECT * FROM t WHERE id = $1 AND other <> $2;"}));
    assert!(generic.starts_with("Index Scan") && generic.contains("id = $1"), "{generic}");
    let run = json!({"sql": "SELECT * FROM t WHERE id = $1", "analyze": true});
    client.call("explain", run).error_with("query_failed", &["params needs"]);
}
