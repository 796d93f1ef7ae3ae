//! A real hypertable. `make test-timescaledb` runs these.

use std::env;
use std::path::PathBuf;

use serde_json::json;

use crate::harness::{Cluster, ClusterOptions, Config, Database, each};

const READINGS: &str = "
    CREATE EXTENSION timescaledb;
    SET ROLE :write;
    CREATE TABLE readings (at timestamptz, device int, v int, PRIMARY KEY (device, at));
    SELECT create_hypertable('readings', 'at');
    INSERT INTO readings SELECT '2024-01-01'::timestamptz + n * interval '10 min', n % 3, n
        FROM generate_series(1, 4000) n;
    ANALYZE readings";
const CONTENTS: &str = "SELECT md5(string_agg(r::text, '' ORDER BY at, device)) FROM readings r";

fn hypertable() -> (Cluster, Database) {
    let bin = PathBuf::from(env::var_os("TIMESCALEDB_PG_BIN").expect("run make test-timescaledb"));
    let settings = "shared_preload_libraries = timescaledb\ntimescaledb.max_background_workers = 0";
    let cluster = Cluster::new(ClusterOptions { settings, bin: Some(&bin), ..Default::default() });
    let db = Database::create(&cluster, "", READINGS);
    (cluster, db)
}

#[test]
#[ignore = "needs TimescaleDB"]
fn writes_to_a_hypertable_are_capped_shown_and_undone() {
    let (_cluster, db) = hypertable();
    let (client, before) = (Config::new(&db).serve(), db.sql(CONTENTS));
    let sql = |sql| json!({"sql": sql});
    let first = json!([{"column": "v", "op": "<=", "value": 3}]);
    let writes = [
        ("execute_sql", sql("INSERT INTO readings VALUES ('2024-01-02', 9, 0)"), 1),
        ("execute_sql", sql("UPDATE readings SET v = 0 WHERE v IN (1, 2000)"), 2),
        ("execute_sql", sql("DELETE FROM readings WHERE v % 1000 = 0"), 4),
        (
            "insert_rows",
            json!({"table": "readings", "rows": [{"at": "2024-01-02", "device": 9}]}),
            1,
        ),
        ("update_rows", json!({"table": "readings", "set": {"v": 0}, "where": first}), 3),
        ("delete_rows", json!({"table": "readings", "where": first}), 3),
    ];
    each(writes, |(tool, arguments, rows)| {
        let result = client.call(tool, arguments).ok();
        let shown = result["diff"].as_array().unwrap().iter();
        let shown: usize = shown.map(|table| table["rows"].as_array().unwrap().len()).sum();
        assert_eq!((&result["rowsAffected"], shown), (&json!(rows), rows));
        assert_ne!(db.sql(CONTENTS), before);
        client.call("undo", json!({"id": result["undo"]})).ok();
        assert_eq!(db.sql(CONTENTS), before);
    });

    let refused = [
        ("execute_sql", "DELETE FROM readings", "write_rows"),
        ("execute_sql", "WITH gone AS (DELETE FROM readings WHERE v < 200) SELECT 1", "write_rows"),
        ("execute_sql", "SELECT drop_chunks('readings', '2025-01-01'::timestamptz)", "structure"),
        ("execute_ddl", "SELECT drop_chunks('readings', '2025-01-01'::timestamptz)", "drop_rows"),
        ("execute_ddl", "TRUNCATE readings", "drop_rows"),
        ("execute_ddl", "ALTER TABLE readings DROP v", "drop_rows"),
        (
            "execute_sql",
            "INSERT INTO readings VALUES ('2030-01-01', 1)",
            "new chunk, use insert_rows",
        ),
    ];
    each(refused, |(tool, text, why)| {
        client.call(tool, sql(text)).error_with("query_rejected", &[why])
    });
    assert_eq!(db.sql(CONTENTS), before);
    let later = json!({"table": "readings", "rows": [{"at": "2030-01-01", "device": 1}]});
    assert_eq!(client.call("insert_rows", later).ok()["rowsAffected"], 1);

    let setting = "SELECT current_setting('timescaledb.enable_compressed_direct_batch_delete')";
    assert_eq!(
        [client.query(setting).rows(), client.execute(setting).rows()],
        [json!([["on"]]), json!([["off"]])]
    );
}

#[test]
#[ignore = "needs TimescaleDB"]
fn listings_and_health_show_the_hypertable_and_not_its_chunks() {
    let (_cluster, db) = hypertable();
    let client = Config::new(&db).serve();
    let calls = [
        ("list_tables", json!({})),
        ("search_schema", json!({})),
        ("search_schema", json!({"query": "chunk readings by device"})),
    ];
    each(calls, |(tool, arguments)| {
        let outcome = client.call(tool, arguments);
        assert_eq!(outcome.column("name"), json!(["readings"]));
        assert_eq!(outcome.column("estimated_rows"), json!([4000]));
    });
    db.sql("UPDATE readings SET v = 0; CREATE INDEX ON readings (at DESC); SELECT pg_stat_force_next_flush()");
    let health = client.call("health", "{}");
    assert!(!health.text.contains("_timescaledb"), "{}", health.text);
    assert!(health.text.contains("readings has 4000 dead rows"), "{}", health.text);
}
