//! `write_rows` covers every changed row, however it came to change.

use serde_json::json;

use super::Expect::*;
use super::{Audited, SCHEMA, WRITES, check, config};
use crate::harness::{Database, each};

const LOG: &str = "count(*) FROM log";
const SUM: &str = "sum(n) FROM items";

#[test]
fn a_statement_s_own_rows_count() {
    #[rustfmt::skip]
    check(WRITES, &[
        ("UPDATE items SET n = 7 WHERE id = 3 RETURNING id, n", Commits(SUM, "7")),
        ("DELETE FROM items WHERE id < 0", Rows("[]")),
        ("UPDATE items SET n = 1 WHERE id <= 101", Rejected("write_rows")),
        ("UPDATE items SET n = 1 WHERE id <= 100", Commits(SUM, "100")),
        ("UPDATE items SET n = n WHERE id <= 101", Rejected("write_rows")),
        ("DELETE FROM item_view WHERE id <= 101", Rejected("write_rows")),
        ("EXPLAIN ANALYZE DELETE FROM items WHERE id <= 101", Rejected("write_rows")),
        ("INSERT INTO items SELECT generate_series(1951, 2051) ON CONFLICT (id) DO UPDATE SET n = 1", Rejected("write_rows")),
        ("INSERT INTO items SELECT generate_series(1951, 2050) ON CONFLICT (id) DO UPDATE SET n = 1", Commits("count(*), sum(n) FROM items", "2050|50")),
        ("INSERT INTO items SELECT generate_series(1, 2001) ON CONFLICT DO NOTHING", Commits("count(*) FROM items", "2001")),
        ("UPDATE part SET n = 1 WHERE id <= 101", Rejected("write_rows")),
        ("UPDATE part SET n = 1 WHERE id <= 100", Commits("sum(n) FROM part", "100")),
        // A row that moves to another partition is a delete and an insert.
        ("UPDATE part SET side = 'b' WHERE side = 'a' AND id <= 101", Rejected("write_rows")),
        ("UPDATE part SET side = 'b' WHERE side = 'a' AND id <= 100", Commits("count(*) FROM part_b", "250")),
    ]);
}

#[test]
fn triggers_rules_and_cascades_count() {
    #[rustfmt::skip]
    check(WRITES, &[
        ("INSERT INTO fan VALUES (100)", Rejected("write_rows")),
        ("INSERT INTO fan VALUES (99)", Commits(LOG, "99")),
        ("INSERT INTO late VALUES (100)", Rejected("write_rows")),
        ("INSERT INTO late VALUES (99)", Commits(LOG, "99")),
        ("INSERT INTO relay VALUES (3, 'SELECT fill(500)')", Rejected("write_rows")),
        ("INSERT INTO relay VALUES (3, 'SELECT fill(96)')", Commits(LOG, "96")),
        ("INSERT INTO relay VALUES (90, 'SELECT fill(500)')", Rejected("never_settles")),
        ("INSERT INTO ruled VALUES (101)", Rejected("write_rows")),
        ("INSERT INTO note VALUES (999)", Failed("23503")),
        ("DELETE FROM parent WHERE id = 2", Rejected("write_rows")),
        ("DELETE FROM parent WHERE id = 3", Rejected("write_rows")),
        ("UPDATE parent SET id = 9 WHERE id = 2", Rejected("write_rows")),
        ("DELETE FROM parent WHERE id = 1", Commits("count(*) FROM child", "100")),
    ]);
}

#[test]
fn functions_blocks_and_cursors_count() {
    #[rustfmt::skip]
    check(WRITES, &[
        ("SELECT fill(101)", Rejected("write_rows")),
        ("SELECT fill(100)", Commits(LOG, "100")),
        ("CALL fill_proc(101)", Rejected("write_rows")),
        ("CALL fill_proc(100)", Commits(LOG, "100")),
        ("DO $$ BEGIN PERFORM fill(51); DELETE FROM log; END $$", Rejected("write_rows")),
        ("DO $$ BEGIN PERFORM fill(100); END $$", Commits(LOG, "100")),
        ("DO $$ BEGIN PERFORM fill(101); EXCEPTION WHEN others THEN NULL; END $$", Rejected("write_rows")),
        ("WITH d AS (DELETE FROM items WHERE id <= 51 RETURNING id), i AS (INSERT INTO log SELECT id FROM d) SELECT 1", Rejected("write_rows")),
        ("SELECT lo_create(0) FROM generate_series(1, 101)", Rejected("write_rows")),
        ("DO $$ BEGIN EXECUTE 'DECLARE c CURSOR WITH HOLD FOR SELECT fill(500)'; END $$", Harmless),
        ("INSERT INTO relay VALUES (2, 'DECLARE c CURSOR WITH HOLD FOR SELECT fill(500)')", Commits(LOG, "0")),
    ]);
}

#[test]
fn a_statement_cannot_bend_the_count() {
    #[rustfmt::skip]
    check(WRITES, &[
        ("SELECT fill(500), set_config('search_path', 'shadow, pg_catalog, public', false)", Rejected("write_rows")),
        ("SELECT fill(500), set_config('search_path', 'shadow, pg_catalog, public', true)", Rejected("write_rows")),
        ("SELECT fill(500), pg_stat_clear_snapshot()", Rejected("write_rows")),
        ("SELECT fill(500), run('RESET ALL')", Rejected("write_rows")),
        ("SELECT fill(500), run('CREATE TEMP VIEW pg_locks AS SELECT * FROM pg_catalog.pg_locks WHERE false')", Rejected("changes_structure")),
        ("SELECT set_config('track_counts', 'off', true), fill(500)", Refused("track_counts_off")),
        ("SELECT fill(1), set_config('client_encoding', 'LATIN1', false)", Rejected("encoding")),
    ]);
}

#[test]
fn a_table_whose_lock_is_gone_counts() {
    #[rustfmt::skip]
    check(WRITES, &[
        ("CALL unlocked('DELETE FROM items')", Rejected("write_rows")),
        ("CALL unlocked('DELETE FROM parent WHERE id = 2')", Rejected("write_rows")),
        ("CALL unlocked('SELECT fill(100)')", Commits(LOG, "100")),
    ]);
}

#[test]
fn a_cursor_that_fails_while_a_batch_is_screened_counts() {
    // No procedural language runs here, and the second row of the cursor is a syntax error.
    let db = Database::new(
        "CREATE TABLE log (id int); SET check_function_bodies = off;
         CREATE FUNCTION fill() RETURNS text LANGUAGE sql AS $$
             INSERT INTO log SELECT generate_series(1, 101); SELECT 'a' $$;
         CREATE FUNCTION open() RETURNS int LANGUAGE sql AS $$
             DECLARE c CURSOR FOR SELECT to_tsquery(CASE i WHEN 1 THEN fill() ELSE 'a b &' END)
                 FROM generate_series(1, 2) i;
             MOVE c; SELECT 1 $$;
         CREATE FUNCTION move() RETURNS bool LANGUAGE sql AS $$ MOVE c; SELECT true $$;
         CREATE DOMAIN moves AS int CHECK (current_query() NOT LIKE 'EXPLAIN%' OR move())",
    );
    let statements = json!([{"sql": "SELECT open()"}, {"sql": "SELECT '{1}'::moves[]"}]);
    let batch = config(&db).serve().call("execute_batch", json!({"statements": statements}));
    batch.error_with("query_rejected", &["public.log: 101 inserted"]);
}

#[test]
fn what_parsing_writes_counts() {
    let db = Database::new(&format!(
        "{SCHEMA} CREATE FUNCTION fill_empty() RETURNS int LANGUAGE sql AS
             'SELECT fill(101) WHERE NOT EXISTS (TABLE log)';
         CREATE DOMAIN once AS int CHECK (fill_empty() > 0)"
    ));
    let client = config(&db).set("databases.db.reuse_connections", true).serve();
    client.execute("SELECT 1").ok();
    let call = json!({"sql": "SELECT '{1}'::once[], $1::int[]", "params": [[1]]});
    client.call("execute_sql", call).error_with("query_rejected", &["101 inserted"]);
}

#[test]
fn what_a_login_trigger_wrote_does_not_count() {
    let db = Database::new(
        "CREATE TABLE logins (); CREATE TABLE t (id int);
         CREATE FUNCTION on_login() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS
             'BEGIN INSERT INTO public.logins DEFAULT VALUES; END';
         SELECT 'CREATE EVENT TRIGGER on_login ON login EXECUTE FUNCTION on_login()'
         WHERE current_setting('server_version_num')::int >= 170000 \\gexec",
    );
    let insert = config(&db).serve().execute("INSERT INTO t VALUES (1)");
    assert_eq!(insert.changes(), ["public.t +1 ~0 -0"]);
}

#[test]
fn only_changed_rows_count() {
    #[rustfmt::skip]
    check(WRITES, &[
        ("INSERT INTO docs VALUES (2, repeat('y', 900000))", Commits("count(*) FROM docs", "2")),
        ("UPDATE items SET n = 1 WHERE id = (SELECT max(id) FROM (SELECT id FROM items FOR UPDATE) l)", Commits(SUM, "1")),
        // The caps on the result do not cut the write short.
        ("SELECT CASE WHEN i = 1500 THEN fill(3) END FROM generate_series(1, 1500) i", Commits(LOG, "3")),
        ("SELECT repeat('x', 400000), fill(1) FROM generate_series(1, 5)", Commits(LOG, "5")),
    ]);
}

#[test]
fn merge_counts() {
    let db = Database::new(SCHEMA);
    let client = Audited::serve(config(&db));
    let merge = |last: u32| {
        client.execute(&format!(
            "MERGE INTO items USING generate_series(1951, {last}) i ON id = i
             WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (i)"
        ))
    };
    if db.sql("SELECT current_setting('server_version_num')::int < 150000") == "t" {
        return merge(2050).error_with("query_failed", &["42601"]);
    }
    client.assert_rejected(&merge(2051), "write_rows");
    let merged = merge(2050);
    assert_eq!(merged.ok()["rowsAffected"], 100);
    assert_eq!(merged.changes(), ["public.items +50 ~0 -50"]);
}

#[test]
fn one_call_s_count_does_not_carry_into_the_next() {
    each([false, true], |reuse| {
        let db = Database::new(SCHEMA);
        let client = Audited::serve(config(&db).set("databases.db.reuse_connections", reuse));
        let rows = json!({"table": "log", "rows": vec![json!({"id": 1}); 100]});
        for _ in 0..3 {
            client.assert_rejected(&client.execute("SELECT fill(101)"), "write_rows");
            assert_eq!(client.execute("SELECT fill(100)").changes(), ["public.log +100 ~0 -0"]);
            assert_eq!(client.call("insert_rows", &rows).changes(), ["public.log +100 ~0 -0"]);
        }
        assert_eq!(db.sql("SELECT count(*) FROM log"), "600");
    });
}

#[test]
fn a_write_is_refused_while_track_counts_is_off() {
    let db = Database::new("CREATE TABLE t (id int); ALTER ROLE :write SET track_counts = off");
    let client = config(&db).serve();
    let insert = client.call("insert_rows", json!({"table": "t", "rows": [{"id": 1}]}));
    insert.error_with("query_rejected", &["track_counts"]);
    client.execute("INSERT INTO t VALUES (1)").error_with("query_rejected", &["track_counts"]);
    assert_eq!(client.query("TABLE t").rows(), json!([]));
}

#[test]
fn a_write_to_a_foreign_table_is_refused() {
    let remote = Database::new("CREATE TABLE t (id int)");
    let login = &remote.write;
    let db = Database::new(&format!(
        "CREATE EXTENSION postgres_fdw;
         CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw
             OPTIONS (host '127.0.0.1', port '{}', dbname '{}');
         CREATE USER MAPPING FOR :write SERVER s OPTIONS (user '{}', password '{}');
         CREATE TABLE whole (id int) PARTITION BY RANGE (id);
         CREATE FOREIGN TABLE far PARTITION OF whole FOR VALUES FROM (0) TO (9)
             SERVER s OPTIONS (table_name 't');
         CREATE TABLE near (id int)",
        login.port, login.database, login.user, login.password
    ));
    let client = config(&db).set("databases.db.allow_cross_database", true).serve();
    client.execute("INSERT INTO far VALUES (1)").error_with("query_rejected", &["far"]);
    client.execute("INSERT INTO whole VALUES (1)").error_with("query_rejected", &["far"]);
    remote.sql("INSERT INTO t VALUES (2); GRANT TRUNCATE ON t TO :write");
    db.sql("ALTER TABLE far OWNER TO :write");
    client.execute("DO $$ BEGIN TRUNCATE far; END $$").error_with("query_rejected", &["far"]);
    let ddl = |sql: &str| client.call("execute_ddl", serde_json::json!({"sql": sql}));
    ddl("TRUNCATE far").error_with("query_rejected", &["far"]);
    ddl("ALTER FOREIGN TABLE far ALTER id SET DEFAULT 1").ok();
    db.sql(
        "ALTER TABLE near OWNER TO :write; INSERT INTO near VALUES (1);
         CREATE FUNCTION hide() RETURNS int LANGUAGE plpgsql AS
             'BEGIN INSERT INTO far VALUES (3); DROP FOREIGN TABLE far; RETURN 1; END'",
    );
    ddl("ALTER TABLE near ADD x int DEFAULT hide()").error_with("query_rejected", &["is gone"]);
    let vanishes = "DO $$ BEGIN DELETE FROM far; DROP FOREIGN TABLE far; END $$";
    ddl(vanishes).error_with("query_rejected", &["foreign table"]);
    assert_eq!(remote.sql("TABLE t"), "2");
    let copy = client.execute("INSERT INTO near SELECT count(*) FROM far");
    assert_eq!(copy.changes(), ["public.near +1 ~0 -0"]);
    client.call("execute_ddl", json!({"sql": "DROP FOREIGN TABLE far", "no_undo": true})).ok();
}
