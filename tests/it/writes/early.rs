//! A write that will be refused does as little work as can be.

use serde_json::json;

use crate::harness::{Config, Database, each};

/// `work` counts the rows that are written or indexed, and no rollback resets it.
const SCHEMA: &str = "
    SET ROLE :write;
    CREATE SEQUENCE work;
    CREATE FUNCTION tick(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS $$ BEGIN PERFORM nextval('public.work'); RETURN $1; END $$;
    CREATE FUNCTION ticks() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM nextval('work'); RETURN coalesce(NEW, OLD); END $$;
    CREATE TABLE big AS SELECT generate_series(1, 5000) AS id, 0 AS n;
    CREATE TRIGGER t BEFORE INSERT OR UPDATE OR DELETE ON big FOR EACH ROW EXECUTE FUNCTION ticks();
    ANALYZE big;";

#[test]
fn a_statement_stops_at_the_cap_and_ddl_does_not_start() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).serve();
    let all = json!([{"column": "id", "op": ">", "value": 0}]);
    let sql = |sql: &str| json!({"sql": sql});
    let batch =
        |sql: &str| json!({"statements": [{"sql": "DELETE FROM big WHERE id = 1"}, {"sql": sql}]});
    #[rustfmt::skip]
    let cases = [
        ("update_rows", json!({"table": "big", "set": {"n": 1}, "where": all}), "write_rows", 101),
        ("update_rows", json!({"table": "big", "set": {"n": 1}, "where": all, "dry_run": true}), "write_rows", 101),
        ("delete_rows", json!({"table": "big", "where": all, "returning": ["id"]}), "write_rows", 101),
        ("execute_sql", sql("UPDATE big SET n = 1;"), "write_rows", 1101),
        ("execute_sql", sql("DELETE FROM big RETURNING * -- all"), "write_rows", 1101),
        ("execute_sql", sql("INSERT INTO big TABLE big"), "write_rows", 1101),
        ("execute_batch", batch("DELETE FROM big"), "write_rows", 1102),
        ("execute_sql", sql("CREATE INDEX ON big (tick(id))"), "execute_ddl", 0),
        ("execute_sql", sql("CREATE TABLE made AS SELECT tick(id) FROM big"), "execute_ddl", 0),
        ("execute_batch", batch("/* */ CREATE INDEX ON big (tick(id))"), "migrate", 0),
        ("execute_batch", batch("ALTER TABLE big ALTER n TYPE int USING tick(n)"), "migrate", 0),
    ];
    each(cases, |(tool, arguments, word, most)| {
        db.sql("SELECT setval('work', 1)");
        client.call(tool, arguments).error_with("query_rejected", &[word, "not applied"]);
        let work: u32 = db.sql("SELECT last_value - 1 FROM work").parse().unwrap();
        assert!(work <= most, "{work} rows");
    });
}

#[test]
fn a_statement_that_the_planner_overestimates_returns_what_it_would_alone() {
    let db = Database::new(SCHEMA);
    let client = Config::new(&db).serve();
    let few = "UPDATE big SET n = 1 WHERE id + 0 < 3";
    let plain = client.execute(few).ok();
    assert_eq!([&plain["rowsAffected"], &plain["rowCount"]], [2, 0]);
    assert_eq!(plain["columns"], json!([]));
    assert_eq!(client.execute(&format!("{few} RETURNING id, n")).rows(), json!([[1, 1], [2, 1]]));
}
