//! An import against psql's `\copy`, with and without its record, and at a tenth of its size.

use std::time::Instant;

use serde_json::json;

use crate::harness::Folder;
use crate::report::Unit::{Bytes, Seconds};
use crate::report::{LINEAR, Report};
use crate::stage::{Stage, pg_program};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int, name text, price numeric(12, 2), at timestamptz)";
const POLICY: &str = "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (n >= 0)";

pub fn run(stage: &Stage) -> Report {
    let (folder, mut report) = (Folder::new(), Report::default());
    let path = folder.path().display();
    for rows in [100_000, 1_000_000] {
        stage.cluster.sql(&format!(
            "\\copy (SELECT i AS id, i % 7 AS n, md5(i::text) AS name, (i / 7.0)::numeric(12, 2) AS price, \
             timestamptz '2024-01-01' + i * interval '1s' AS at FROM generate_series(1, {rows}) i) TO '{path}/{rows}.csv' CSV HEADER"
        ));
    }
    let import = |rows: u32, setup: &str, on_conflict: &str, undo: &str| {
        let database = stage.database(&format!("{TABLE}; {setup}"));
        let flags =
            format!("-write -bulk-rows 2000000 -answer-within off -imports {path} -undo {undo}");
        let mut server = stage.serve(&database.write, &flags);
        let call = json!({"file": format!("{rows}.csv"), "table": "t", "on_conflict": on_conflict});
        let answer = server.call("import", &call);
        let result = answer.outcome().ok();
        assert_eq!(
            (&result["rowsAffected"], result["undo"].is_string()),
            (&json!(rows), undo != "off")
        );
        (answer.seconds, server.peak_bytes())
    };
    let database = stage.database(TABLE);
    let (mut psql, started) = (pg_program("psql", &database.write), Instant::now());
    psql.args(["-Xq", "-c", &format!("\\copy t FROM '{path}/1000000.csv' CSV HEADER")]);
    assert!(psql.status().unwrap().success());
    let copy = Some(("psql's `\\copy`", started.elapsed().as_secs_f64()));

    let (records, mut peak) = (format!("{path}/undo"), 0.0_f64);
    let ways = [
        ("", "", "error", 2.0),
        (" under row security", POLICY, "error", 3.0),
        (" with `on_conflict`", "", "update", 3.0),
    ];
    for (way, setup, on_conflict, most) in ways {
        let [plain, recorded] =
            ["off", &records].map(|undo| import(1_000_000, setup, on_conflict, undo));
        report.ratio(
            &format!("`import` of 1,000,000 rows{way}, with `undo: off`"),
            Seconds,
            plain.0,
            copy,
            most,
        );
        report.ratio("The same with its record", Seconds, recorded.0, copy, 2.0 * most);
        if way.is_empty() {
            let tenth = import(100_000, setup, on_conflict, &records);
            report.ratio("Its time", Seconds, recorded.0, Some(("a tenth", tenth.0)), LINEAR);
        }
        peak = peak.max(plain.1).max(recorded.1);
    }
    report.limit("Peak memory", Bytes, peak, 40e6);
    report
}
