//! A read is capped, and changes nothing whatever it holds.

use super::Expect::*;
use super::{READS, Route, check};

#[test]
fn ordinary_reads_pass_whatever_words_they_hold() {
    #[rustfmt::skip]
    check(READS, &[
        ("/* DROP TABLE items; */ SELECT 'a; DELETE FROM items', $x$;COMMIT$x$;", Rows(r#"[["a; DELETE FROM items",";COMMIT"]]"#)),
        (r#"SELECT 1 AS "delete" -- ; COMMIT"#, Rows("[[1]]")),
        (r"SELECT E'\'; COMMIT'", Rows(r#"[["'; COMMIT"]]"#)),
        ("SHOW transaction_read_only", Rows(r#"[["on"]]"#)),
        ("VALUES (1), (2)", Rows("[[1],[2]]")),
        ("(TABLE parent ORDER BY id)", Rows("[[1],[2],[3]]")),
        ("SELECT FROM parent", Rows("[[],[],[]]")),
        ("EXPLAIN (COSTS off) DELETE FROM items", Rows(r#"[["Delete on items"],["  ->  Seq Scan on items"]]"#)),
    ]);
}

#[test]
fn caps_stop_the_stream() {
    #[rustfmt::skip]
    check(READS, &[
        ("SELECT id FROM items WHERE id <= 1000", Count(1000, false)),
        ("SELECT id FROM items WHERE id <= 1001", Count(1000, true)),
        ("/* tag */ WITH g AS (SELECT generate_series(1, 1000)) TABLE g", Count(1000, false)),
        ("/* tag */ WITH g AS (SELECT generate_series(1, 1001)) TABLE g", Count(1000, true)),
        ("SELECT id FROM items LIMIT 1500", Count(1000, true)),
        ("SELECT generate_series(1, 2000000000)", Count(1000, true)),
        ("WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n FROM r) TABLE r", Count(1000, true)),
        ("SELECT repeat('x', 200000), pg_sleep(CASE WHEN id > 10 THEN 600 ELSE 0 END) FROM items", Count(5, true)),
        ("SELECT repeat('x', k) FROM (VALUES (1), (20000000), (1)) v (k)", Count(1, true)),
        // Each value fits as Postgres sends it, but not once it is escaped or beside the other.
        ("SELECT repeat(chr(1), 500000)", Count(0, true)),
        ("SELECT body, body FROM docs", Count(0, true)),
    ]);
}

#[test]
fn writes_hidden_in_reads_change_nothing() {
    #[rustfmt::skip]
    check(READS, &[
        ("DELETE FROM items", Rejected("read_only")),
        ("WITH d AS (DELETE FROM items WHERE id = 1 RETURNING id) SELECT * FROM d", Rejected("read_only")),
        ("SELECT fill(1)", Rejected("read_only")),
        ("CALL fill_proc(1)", Rejected("read_only")),
        ("CALL fill_commit(1)", Rejected("read_only")),
        ("SELECT nextval('seq')", Rejected("read_only")),
        ("SELECT setval('seq', 9)", Rejected("read_only")),
        ("SELECT * FROM items FOR UPDATE", Rejected("read_only")),
        ("EXPLAIN ANALYZE DELETE FROM items", Rejected("read_only")),
        ("TRUNCATE items", Rejected("read_only")),
        ("CREATE TEMP TABLE made (id int)", Rejected("read_only")),
        ("ALTER ROLE CURRENT_USER SET work_mem = '1MB'", Rejected("read_only")),
        ("SET TRANSACTION READ WRITE", Refused("needs_no_transaction")),
        ("SELECT set_config('transaction_read_only', 'off', true), fill(1)", Refused("needs_no_transaction")),
        ("DO $$ BEGIN COMMIT; DELETE FROM items; END $$", Refused("transaction_control")),
        ("VACUUM items", Refused("needs_no_transaction")),
        ("DO $$ BEGIN RESET transaction_read_only; DELETE FROM items; END $$", Harmless),
        ("EXPLAIN ANALYZE CREATE TABLE made AS SELECT 1", Harmless),
        ("SELECT lo_create(0)", Harmless),
    ]);
}

#[test]
fn a_read_is_one_statement() {
    check(
        &[Route::QuerySql],
        &[
            ("COMMIT; DELETE FROM items", Rejected("two_statements")),
            ("ROLLBACK; BEGIN READ WRITE; DELETE FROM items; COMMIT", Rejected("two_statements")),
            ("SELECT 1; SELECT 2", Rejected("two_statements")),
            ("SELECT 1;;", Rows("[[1]]")),
        ],
    );
}
