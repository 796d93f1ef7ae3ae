//! Only `execute_ddl` changes structure, and it does nothing else.

use super::Expect::*;
use super::{Route, WRITES, check};

const MADE: &str = "to_regclass('made')";

#[test]
fn row_tools_undo_a_change_of_structure() {
    #[rustfmt::skip]
    check(WRITES, &[
        ("CREATE TABLE made (id int)", Rejected("changes_structure")),
        ("CREATE TABLE made AS SELECT 1 AS i", Rejected("changes_structure")),
        ("EXPLAIN ANALYZE CREATE TABLE made AS SELECT 1", Rejected("changes_structure")),
        ("DROP TABLE IF EXISTS missing", Rejected("changes_structure")),
        ("TRUNCATE items", Rejected("changes_structure")),
        ("REFRESH MATERIALIZED VIEW all_ids", Rejected("changes_structure")),
        ("DO $$ BEGIN TRUNCATE items; END $$", Rejected("changes_structure")),
        ("DO $$ BEGIN PERFORM fill(500); TRUNCATE log; END $$", Rejected("changes_structure")),
        ("DO $$ BEGIN PERFORM fill(1); DROP TABLE docs; END $$", Rejected("changes_structure")),
        ("SELECT run('CREATE TABLE made (id int)')", Rejected("changes_structure")),
        ("SELECT run('CREATE TEMP TABLE made (id int)')", Rejected("changes_structure")),
        ("SELECT run('REFRESH MATERIALIZED VIEW all_ids')", Rejected("changes_structure")),
        ("SELECT run('GRANT ALL ON items TO PUBLIC')", Rejected("changes_structure")),
        ("SELECT run('COMMENT ON TABLE items IS ''changed''')", Rejected("changes_structure")),
        ("SELECT run('ALTER FUNCTION fill STABLE')", Rejected("changes_structure")),
        ("SELECT run('ALTER TABLE fan DISABLE TRIGGER t')", Rejected("changes_structure")),
        ("SELECT run('ALTER SEQUENCE seq RESTART 5')", Rejected("changes_structure")),
        ("SELECT run('ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC')", Rejected("changes_structure")),
        ("SELECT run(format('GRANT ALL ON LARGE OBJECT %s TO PUBLIC', lo_create(0)))", Rejected("changes_structure")),
        ("INSERT INTO relay VALUES (2, 'DROP TABLE docs')", Rejected("changes_structure")),
        ("INSERT INTO log VALUES (nextval('seq')) RETURNING id", Commits("id FROM log", "1")),
    ]);
}

#[test]
fn ordinary_ddl_commits() {
    #[rustfmt::skip]
    check(&[Route::ExecuteDdl], &[
        ("CREATE TABLE made (id serial PRIMARY KEY, t text)", Commits(MADE, "made")),
        ("CREATE INDEX made ON items (n)", Commits(MADE, "made")),
        ("CREATE VIEW made AS SELECT 1", Commits(MADE, "made")),
        ("ALTER TABLE items RENAME TO made", Commits(MADE, "made")),
        ("DO $$ BEGIN CREATE TABLE made (id int); END $$", Commits(MADE, "made")),
        ("DROP TABLE docs", Commits("to_regclass('docs')", "")),
        ("DROP TABLE IF EXISTS missing", Rows("[]")),
        ("COMMENT ON TABLE log IS 'a; b'", Commits("obj_description('log'::regclass)", "a; b")),
        ("GRANT SELECT ON log TO PUBLIC", Commits("has_table_privilege('public', 'log', 'SELECT')", "t")),
    ]);
}

#[test]
fn ddl_is_capped_only_in_tables_that_were_there_before() {
    #[rustfmt::skip]
    check(&[Route::ExecuteDdl], &[
        ("TRUNCATE note", Commits("count(*) FROM note", "0")),
        ("TRUNCATE items", Rejected("drop_rows")),
        ("CREATE TABLE made AS SELECT * FROM items", Commits("count(*) FROM made", "2000")),
        ("ALTER TABLE part ALTER n TYPE bigint", Commits("pg_typeof(n) FROM part LIMIT 1", "bigint")),
        ("ALTER TABLE items ADD r float8 DEFAULT random()", Commits("count(r) FROM items", "2000")),
        ("REFRESH MATERIALIZED VIEW all_ids", Commits("count(*) FROM all_ids", "2000")),
        ("DO $$ BEGIN CREATE TABLE made AS TABLE items; EXCEPTION WHEN others THEN NULL; END $$", Commits("count(*) FROM made", "2000")),
        ("CREATE MATERIALIZED VIEW made AS TABLE items", Commits("count(*) FROM made", "2000")),
        ("CREATE TABLE made AS SELECT fill(101)", Rejected("write_rows")),
        ("CREATE TABLE made AS SELECT fill(100)", Commits("count(*) FROM log", "100")),
        ("DO $$ BEGIN ALTER TABLE items RENAME TO made; DELETE FROM made; END $$", Rejected("write_rows")),
        ("DO $$ BEGIN DELETE FROM items; BEGIN TRUNCATE items; RAISE 'undo'; EXCEPTION WHEN others THEN NULL; END; END $$", Rejected("write_rows")),
        ("DO $$ BEGIN CREATE TABLE made (); INSERT INTO late VALUES (100); END $$", Rejected("write_rows")),
    ]);
}

#[test]
fn counts_that_truncate_holds_still_do_not_hide_a_pending_trigger() {
    #[rustfmt::skip]
    check(&[Route::ExecuteDdl], &[
        ("CALL bounce(4, 'SELECT fill(101)')", Rejected("write_rows")),
        ("CALL bounce(4, 'ALTER ROLE current_user SET work_mem = 777')", Rejected("changes_role")),
        ("CALL bounce(50, 'SELECT fill(1)')", Rejected("never_settles")),
        ("CALL bounce(4, 'SELECT fill(100)')", Commits("count(*) FROM log", "100")),
    ]);
}

#[test]
fn execute_ddl_undoes_what_is_not_ddl() {
    #[rustfmt::skip]
    check(&[Route::ExecuteDdl], &[
        ("DELETE FROM items WHERE id = 1", Rejected("no_structure")),
        ("DO $$ BEGIN PERFORM fill(1); END $$", Rejected("no_structure")),
        ("SELECT 1", Rejected("no_structure")),
        ("CREATE TABLE made (); DROP TABLE items", Rejected("two_statements")),
        ("CREATE INDEX CONCURRENTLY made ON items (n)", Refused("needs_no_transaction")),
        ("VACUUM items", Refused("needs_no_transaction")),
        ("CREATE DATABASE made", Refused("needs_no_transaction")),
        ("CREATE TABLE items ()", Failed("42P07")),
    ]);
}
