//! `rowsAffected`, `changes`, `replaced`, `dry_run` and `expect_rows`.

use serde_json::{Value, json};

use super::{CASCADE, CONTENTS};
use crate::guards::SCHEMA;
use crate::harness::{Config, Database, each};

/// A call of each tool that counts rows, with its `rowsAffected` and its `changes`.
fn counted_writes() -> Vec<(&'static str, Value, u64, &'static [&'static str])> {
    let cascade = &["public.authors +0 ~0 -1", "public.books +0 ~0 -2", "public.loans +0 ~0 -3"];
    let first = |column| json!([{"column": column, "op": "=", "value": 1}]);
    let delete = json!({"sql": "DELETE FROM authors WHERE id = 1"});
    #[rustfmt::skip]
    return vec![
        ("insert_rows", json!({"table": "loans", "rows": [{"book": 3}, {}]}), 2, &["public.loans +2 ~0 -0"]),
        ("update_rows", json!({"table": "loans", "set": {"book": 3}, "where": first("book")}), 2, &["public.loans +0 ~2 -0"]),
        ("delete_rows", json!({"table": "authors", "where": first("id")}), 1, cascade),
        ("execute_sql", delete.clone(), 1, cascade),
        ("execute_sql", json!({"sql": "DO $$ BEGIN DELETE FROM authors WHERE id = 1; END $$"}), 6, cascade),
        ("execute_sql", json!({"sql": "WITH d AS (DELETE FROM authors WHERE id = 1) SELECT 1"}), 6, cascade),
        ("execute_batch", json!({"statements": [delete, {"sql": "DELETE FROM authors WHERE false"}]}), 1, cascade),
        ("execute_batch", json!({"statements": [delete, {"sql": "TABLE authors"}]}), 1, cascade),
        ("execute_batch", json!({"statements": [{"sql": "DELETE FROM loans WHERE book = 1"}, {"sql": "DELETE FROM loans"}]}), 4, &["public.loans +0 ~0 -4"]),
    ];
}

#[test]
fn a_dry_run_or_a_wrong_expectation_changes_nothing_and_the_real_run_matches() {
    let db = Database::new("");
    let client = Config::new(&db).serve();
    each(counted_writes(), |(tool, arguments, affected, changes)| {
        db.sql(&format!("DROP TABLE IF EXISTS authors, books, loans; {CASCADE}"));
        let before = db.sql(CONTENTS);
        let call = |dry_run: bool, expect_rows: u64| {
            let mut arguments = arguments.clone();
            (arguments["dry_run"], arguments["expect_rows"]) = (dry_run.into(), expect_rows.into());
            client.call(tool, arguments)
        };
        for (dry_run, wrong) in [(false, 0), (false, affected + 1), (true, affected + 1)] {
            let facts = [wrong.to_string(), affected.to_string()];
            call(dry_run, wrong).error_with("query_rejected", &[&facts[0], &facts[1]]);
        }
        for dry_run in [true, false] {
            let outcome = call(dry_run, affected);
            assert_eq!(outcome.changes(), changes);
            assert_eq!(outcome.ok()["rowsAffected"], affected);
            assert_eq!(outcome.ok()["dryRun"] == true, dry_run);
            assert_eq!(db.sql(CONTENTS) == before, dry_run);
        }
    });
}

#[test]
fn a_refusal_for_write_rows_gives_the_count_per_table() {
    let db = Database::new(&format!(
        "{CASCADE} INSERT INTO loans SELECT 1 FROM generate_series(1, 120)"
    ));
    let client = Config::new(&db).set("limits.write_rows", 77).serve();
    each([false, true], |dry_run| {
        let delete = json!({"sql": "DELETE FROM authors WHERE id = 1", "dry_run": dry_run});
        let facts = ["77", "authors", "books", "loans", "123"];
        client.call("execute_sql", delete).error_with("query_rejected", &facts);
    });
}

#[test]
fn a_dry_run_meets_deferred_constraints() {
    let db = Database::new("CREATE TABLE t (k int UNIQUE INITIALLY DEFERRED)");
    let twice = json!({"sql": "INSERT INTO t VALUES (1), (1)", "dry_run": true});
    Config::new(&db).serve().call("execute_sql", twice).error_with("query_failed", &["23505"]);
}

#[test]
fn a_cut_result_still_counts_the_whole_write() {
    let db = Database::new(CASCADE);
    let client = Config::new(&db).set("limits.rows", 2).serve();
    let result = client.execute("DELETE FROM loans RETURNING book").ok();
    assert_eq!(result["rows"], json!([[1], [1]]));
    assert_eq!([&result["truncated"], &result["rowsAffected"]], [&json!(true), &json!(4)]);
    assert_eq!(db.sql("SELECT count(*) FROM loans"), "0");
}

#[test]
fn ddl_shows_the_tables_that_it_replaces() {
    let db = Database::new("");
    let client = Config::new(&db).serve();
    #[rustfmt::skip]
    let cases: [(_, &[_]); _] = [
        ("DROP TABLE loans", &[("loans", "dropped", 4)]),
        ("TRUNCATE books CASCADE", &[("books", "rewritten", 3), ("loans", "rewritten", 4)]),
        ("ALTER TABLE loans ALTER book TYPE bigint USING 3", &[("loans", "rewritten", 4)]),
        ("DO $$ BEGIN DROP TABLE loans; CREATE TABLE loans (); END $$", &[("loans", "dropped", 4)]),
        ("ALTER TABLE loans ADD note text", &[]),
    ];
    each(cases, |(sql, tables)| {
        db.sql(&format!("DROP TABLE IF EXISTS authors, books, loans; {CASCADE}"));
        let before = db.sql(CONTENTS);
        let entry = |&(table, effect, rows): &(&str, &str, u32)| json!({"schema": "public", "table": table, "effect": effect, "estimatedRows": rows});
        for dry_run in [true, false] {
            let call = json!({"sql": sql, "dry_run": dry_run, "no_undo": true});
            let result = client.call("execute_ddl", call).ok();
            let mut replaced = result["replaced"].as_array().cloned().unwrap_or_default();
            replaced.sort_by_key(|entry| entry["table"].to_string());
            assert_eq!(replaced, tables.iter().map(entry).collect::<Vec<_>>());
            assert_eq!(db.psql.try_run(CONTENTS).as_ref() == Ok(&before), dry_run);
        }
    });
}

#[test]
fn ddl_shows_a_table_that_it_replaces_without_a_lock_or_through_a_temporary_type() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).serve();
    let typed = "DO $$ BEGIN CREATE TYPE pg_temp.shape AS (id int, body text);
        ALTER TABLE docs OF pg_temp.shape; END $$";
    let cases = [
        ("CALL unlocked('TRUNCATE docs')", "rewritten"),
        ("CALL unlocked('DROP TABLE docs')", "dropped"),
        (typed, "dropped"),
    ];
    each(cases, |(sql, effect)| {
        let result = client.call("execute_ddl", json!({"sql": sql, "dry_run": true})).ok();
        let entry =
            json!({"schema": "public", "table": "docs", "effect": effect, "estimatedRows": null});
        assert_eq!(result["replaced"], json!([entry]));
    });
}

#[test]
fn a_refusal_names_only_the_tables_that_change_most() {
    let db = Database::new(
        "CREATE TABLE p (id int) PARTITION BY LIST (id);
         SELECT format('CREATE TABLE p%s PARTITION OF p FOR VALUES IN (%1$s)', generate_series(1, 30)) \\gexec",
    );
    let insert = "INSERT INTO p SELECT id FROM generate_series(1, 30) id, generate_series(1, id)";
    let outcome = Config::new(&db).serve().execute(insert);
    outcome.error_with("query_rejected", &["465 rows", "(public.p30: 30", "10 more tables"]);
    assert!(!outcome.text.contains("p10:"), "{}", outcome.text);
}

#[test]
fn what_postgres_passes_over_or_cascades_to_is_noted() {
    let db = Database::new(&format!("CREATE TABLE theirs (id int); {CASCADE}"));
    let client = Config::new(&db).set("undo", "off").serve();
    let raise = |level| format!("DO $$ BEGIN RAISE {level} '%', repeat('x', 5000); END $$");
    let floods =
        "DO $$ BEGIN FOR i IN 1..50 LOOP RAISE NOTICE 'x'; END LOOP; RAISE WARNING 'late'; END $$";
    let cases = [
        ("execute_ddl", "REVOKE SELECT ON theirs FROM PUBLIC".into(), Some("could be revoked")),
        ("execute_ddl", "DROP TABLE authors CASCADE".into(), Some("cascades to constraint")),
        ("execute_ddl", "CREATE TABLE made ()".into(), None),
        ("execute_sql", raise("WARNING"), Some("xx…")),
        ("execute_sql", raise("NOTICE"), Some("xx…")),
        ("execute_sql", floods.into(), Some("said: late")),
    ];
    each(cases, |(tool, sql, said)| {
        let result = client.call(tool, json!({"sql": sql})).ok();
        let note = result["note"].as_str();
        assert_eq!(note.is_some(), said.is_some(), "{note:?}");
        assert!(note.zip(said).is_none_or(|(note, said)| note.contains(said)), "{note:?}");
    });
}
