//! `execute_batch`. The guards send each of their statements through it too.

use serde_json::json;

use super::{CASCADE, CONTENTS};
use crate::guards::Audited;
use crate::harness::{Config, Database, each};

#[test]
fn statements_share_a_transaction_and_the_last_one_gives_the_rows() {
    let db = Database::new(CASCADE);
    let statements = json!([
        {"sql": "INSERT INTO authors VALUES ($1) RETURNING id", "params": [3]},
        {"sql": "INSERT INTO books VALUES ($1, $2)", "params": ["4", 3]},
        {"sql": "SELECT count(*) AS authors FROM authors"},
    ]);
    let batch = Config::new(&db).serve().call("execute_batch", json!({"statements": statements}));
    assert_eq!(batch.column("authors"), json!([3]));
    assert_eq!(batch.changes(), ["public.authors +1 ~0 -0", "public.books +1 ~0 -0"]);
    assert_eq!(db.sql("SELECT author FROM books WHERE id = 4"), "3");
}

#[test]
fn a_deferred_constraint_waits_for_the_last_statement() {
    let db = Database::new(&format!(
        "{CASCADE} ALTER TABLE books ALTER CONSTRAINT books_author_fkey INITIALLY DEFERRED"
    ));
    let statements = json!([{"sql": "INSERT INTO books VALUES (4, 3)"}, {"sql": "INSERT INTO authors VALUES (3)"}]);
    Config::new(&db).serve().call("execute_batch", json!({"statements": statements})).ok();
    assert_eq!(db.sql("SELECT count(*) FROM books"), "4");
}

#[test]
fn write_rows_covers_the_statements_together() {
    let db = Database::new(CASCADE);
    let client = Audited::serve(Config::new(&db).set("limits.write_rows", 4));
    let batch = |count| {
        let insert = json!({"sql": "INSERT INTO loans VALUES (1)"});
        client.call("execute_batch", json!({"statements": vec![insert; count]}))
    };
    client.assert_rejected(&batch(5), "write_rows");
    assert_eq!(batch(4).changes(), ["public.loans +4 ~0 -0"]);
    assert_eq!(db.sql("SELECT count(*) FROM loans"), "8");
}

#[test]
fn one_bad_statement_undoes_them_all() {
    let db = Database::new(CASCADE);
    let client = Config::new(&db).serve();
    let before = db.sql(CONTENTS);
    let delete = json!({"sql": "DELETE FROM loans"});
    #[rustfmt::skip]
    let cases: [(_, _, &[_]); _] = [
        (json!([delete, {"sql": "INSERT INTO authors VALUES (1)"}, delete]), "query_failed", &["23505", "statement 2"]),
        (json!([delete, {"sql": "SELECT $1", "param": [1]}]), "invalid_input", &["param"]),
        (json!([delete, {"sql": "SELECT 1", "dry_run": true}]), "invalid_input", &["dry_run"]),
        (json!([delete, {}]), "invalid_input", &["sql"]),
        (json!([]), "invalid_input", &["statements"]),
    ];
    each(cases, |(statements, category, facts)| {
        let batch = client.call("execute_batch", json!({"statements": statements}));
        let text = batch.error(category).to_lowercase();
        assert!(facts.iter().all(|fact| text.contains(fact)), "{text}");
    });
    assert_eq!(db.sql(CONTENTS), before);
}

#[test]
fn nothing_that_earlier_statements_leave_lets_a_later_one_commit() {
    let db = Database::new(&format!(
        "{CASCADE} CREATE TABLE bait (); GRANT INSERT ON bait TO :write;
         CREATE FUNCTION close_all() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN EXECUTE 'CLOSE ALL'; RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER t AFTER INSERT ON bait INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION close_all()"
    ));
    let client = Config::new(&db).serve();
    let before = db.sql(CONTENTS);
    let batch = |last| {
        let first = ["INSERT INTO bait DEFAULT VALUES", "DELETE FROM loans"];
        let [bait, delete] = first.map(|sql| json!({"sql": sql}));
        client.call("execute_batch", json!({"statements": [bait, delete, last]}))
    };
    let ends = ["COMMIT", "; /* */ end;", "COMMIT AND CHAIN", "PREPARE TRANSACTION 'z'", "ABORT"];
    each(ends, |end| {
        batch(json!({"sql": end})).error_with("query_rejected", &["transaction control"]);
        batch(json!({"sql": end, "params": [null]})).error("query_failed");
    });
    batch(json!({"sql": "SELECT 1; COMMIT"})).error_with("query_rejected", &["one statement"]);
    batch(json!({"sql": "-- COMMIT"})).error_with("invalid_input", &["empty"]);
    assert_eq!(db.sql(CONTENTS), before);
    assert_eq!(db.sql("SELECT count(*) FROM pg_prepared_xacts WHERE gid = 'z'"), "0");
}

#[test]
fn a_later_statement_runs_and_fails_as_the_first_would() {
    let db = Database::new(CASCADE);
    let client = Config::new(&db).serve();
    let batch = |sql: &[&str]| {
        let statements = Vec::from_iter(sql.iter().map(|sql| json!({"sql": sql})));
        client.call("execute_batch", json!({"statements": statements}))
    };
    each(["SELECT nothing", "SELECT FROM FROM", "CALL missing()", "SELECT $1"], |sql| {
        let alone = batch(&[sql]).text;
        assert_eq!(batch(&["SELECT 1", sql]).text.replace("statement 2: ", ""), alone);
    });
    let block = "DO $$ BEGIN INSERT INTO loans VALUES (1); END $$";
    assert_eq!(batch(&[block; 3]).changes(), ["public.loans +3 ~0 -0"]);
}

#[test]
fn a_refused_batch_leaves_no_name_of_a_type_behind() {
    let db = Database::new("SET ROLE :write; CREATE TYPE mood AS ENUM ('ok')");
    let client = Audited::serve(Config::new(&db));
    let last = json!({"sql": "SELECT 'ok'::feeling, $1::feeling[]", "params": [["ok"]]});
    let statements = json!([{"sql": "ALTER TYPE mood RENAME TO feeling"}, last]);
    client.assert_rejected(
        &client.call("execute_batch", json!({"statements": statements})),
        "changes_structure",
    );
    let columns = client.execute("SELECT 'ok'::mood, '{}'::mood[]").ok()["columns"].take();
    assert_eq!([&columns[0]["type"], &columns[1]["type"]], ["mood", "_mood"]);
}
