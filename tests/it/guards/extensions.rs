//! Rows that Postgres's counters do not see. Citus and compression cannot be run here, so they have stand-ins.

use serde_json::{Value, json};

use super::{Audited, config};
use crate::harness::{Database, each};

/// The catalog and the function that Citus has, in which `spread` is a distributed table.
const CITUS: &str = "
    SET allow_system_table_mods = on;
    CREATE TABLE pg_dist_partition (logicalrelid regclass);
    ALTER TABLE pg_dist_partition SET SCHEMA pg_catalog;
    GRANT SELECT ON pg_dist_partition TO PUBLIC;
    CREATE FUNCTION pg_catalog.get_current_transaction_id(OUT transaction_number int8) LANGUAGE sql
        AS $$ SELECT count(*) WHERE current_setting('citus.reached', true) = 'on' $$;
    CREATE FUNCTION unlist() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
        DELETE FROM pg_dist_partition WHERE logicalrelid IN
            (SELECT objid FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table'); END $$;
    CREATE EVENT TRIGGER unlist ON sql_drop EXECUTE FUNCTION unlist();
    SET ROLE :write;
    CREATE TABLE spread (id int, v int); CREATE TABLE near (id int); CREATE TABLE relay (id int);
    CREATE FUNCTION purge() RETURNS int LANGUAGE sql AS 'DELETE FROM spread; SELECT 1';
    CREATE FUNCTION relay() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM purge(); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER relay AFTER INSERT ON relay INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION relay();
    CREATE FUNCTION delegated() RETURNS text LANGUAGE sql AS $$ SELECT set_config('citus.reached', 'on', true) $$;
    RESET ROLE;
    INSERT INTO pg_dist_partition VALUES ('spread')";

fn list(statements: &[&str]) -> Value {
    json!({"statements": Value::from_iter(statements.iter().map(|sql| json!({"sql": sql})))})
}

#[test]
fn a_write_that_may_reach_remote_shards_is_refused() {
    let db = Database::new(CITUS);
    let client = Audited::serve(config(&db));
    let sql = |sql| json!({"sql": sql});
    let cases = [
        ("execute_sql", sql("DELETE FROM spread")),
        ("execute_sql", sql("WITH gone AS (DELETE FROM spread) SELECT 1")),
        ("execute_sql", sql("SELECT purge()")),
        ("execute_sql", sql("SELECT delegated()")),
        ("insert_rows", json!({"table": "spread", "rows": [{"id": 1}]})),
        ("insert_rows", json!({"table": "relay", "rows": [{"id": 1}]})),
        ("execute_ddl", sql("TRUNCATE spread")),
        ("execute_ddl", sql("DROP TABLE spread")),
        ("execute_ddl", sql("ALTER TABLE spread DROP v")),
        ("execute_ddl", sql("ALTER TABLE spread ALTER v TYPE text USING NULL")),
        ("migrate", list(&["ALTER TABLE near ADD x int", "UPDATE spread SET v = 0"])),
    ];
    each(cases, |(tool, arguments)| {
        client.assert_rejected(&client.call(tool, arguments), "remote_shards");
    });
    assert_eq!(db.sql("SELECT count(v), (SELECT count(*) FROM relay) FROM spread"), "0|0");
    assert_eq!(client.execute("INSERT INTO near VALUES (1)").changes(), ["public.near +1 ~0 -0"]);
    client.call("execute_ddl", sql("ALTER TABLE spread ADD w int")).ok();
}

/// Each row of `batches` stands for 60 of `unpacked`, as with compression.
const PACKED: &str = "
    SET ROLE :write;
    CREATE TABLE batches (id int); INSERT INTO batches VALUES (1), (2);
    CREATE VIEW unpacked AS SELECT id, n FROM batches, generate_series(1, 60) n;
    CREATE FUNCTION unpack() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN DELETE FROM batches WHERE id = OLD.id; RETURN OLD; END';
    CREATE TRIGGER unpack INSTEAD OF DELETE ON unpacked FOR EACH ROW EXECUTE FUNCTION unpack()";

#[test]
fn the_cap_also_holds_for_the_command_tags() {
    let db = Database::new(PACKED);
    let client = Audited::serve(config(&db));
    let halves = ["DELETE FROM unpacked WHERE id = 1", "DELETE FROM unpacked WHERE id = 2"];
    let cases = [
        ("execute_sql", json!({"sql": "DELETE FROM unpacked"})),
        ("execute_batch", list(&halves)),
        ("migrate", list(&halves)),
        (
            "migrate",
            list(&["CREATE TABLE copy AS SELECT generate_series(1, 500)", "DELETE FROM unpacked"]),
        ),
    ];
    each(cases, |(tool, arguments)| {
        let outcome = client.call(tool, arguments);
        client.assert_rejected(&outcome, "write_rows");
        assert!(outcome.text.contains("120 rows"), "{}", outcome.text);
    });
    assert_eq!(db.sql("SELECT count(*) FROM batches"), "2");

    // A migration may still fill its own tables, also those that it drops again.
    let fill = "INSERT INTO made SELECT generate_series(1, 500)";
    let steps =
        ["CREATE TABLE made (n int)", fill, "TRUNCATE made", fill, halves[0], "DROP TABLE made"];
    let mut call = list(&steps);
    call["no_undo"] = true.into();
    client.call("migrate", call).ok();
}

#[test]
fn the_overwritten_pages_of_large_objects_count() {
    let db = Database::new(
        "SET ROLE :write; SELECT lo_from_bytea(20000 + n, 'old') FROM generate_series(1, 101) n;
         SELECT lo_from_bytea(30000, repeat('x', 500000)::bytea)",
    );
    let client = Audited::serve(config(&db));
    let overwrite =
        "SELECT count(lo_put(20000 + n, 0, 'new')::text) FROM generate_series(1, 101) n";
    client.assert_rejected(&client.execute(overwrite), "write_rows");
    client.assert_rejected(
        &client.execute("SELECT lo_truncate(lo_open(30000, 131072), 0)"),
        "write_rows",
    );
    client.execute_for_good("SELECT lo_unlink(30000)").ok();
}

#[test]
fn listings_and_health_leave_out_the_schemas_of_an_extension() {
    let db = Database::new(
        "CREATE EXTENSION citext; CREATE SCHEMA innards; ALTER EXTENSION citext ADD SCHEMA innards;
         CREATE TABLE readings (id int PRIMARY KEY);
         CREATE TABLE innards.readings_job (id int REFERENCES readings)",
    );
    let client = config(&db).serve();
    each(
        [("list_tables", json!({})), ("search_schema", json!({"query": "readings"}))],
        |(tool, mut arguments)| {
            assert_eq!(client.call(tool, &arguments).column("name"), json!(["readings"]));
            arguments["schema"] = "innards".into();
            assert_eq!(client.call(tool, &arguments).column("name"), json!(["readings_job"]));
        },
    );
    assert_eq!(
        client.call("health", json!({"checks": ["unindexed_foreign_keys"]})).rows(),
        json!([])
    );
}
