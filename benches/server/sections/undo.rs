//! What it costs to show a write's rows and to record them.

use serde_json::json;

use crate::driver::Answer;
use crate::harness::Folder;
use crate::measure::{Contender, medians, warm};
use crate::report::Unit::{Bytes, Seconds};
use crate::report::{Report, grouped};
use crate::stage::Stage;

pub fn run(stage: &Stage) -> Report {
    let mut report = Report::default();
    let folder = Folder::new();
    let in_folder = format!("-write -undo {}", folder.path().display());
    for rows in [1000, 5_000_000] {
        let database = stage.database(&format!(
            "CREATE TABLE t AS SELECT i AS id, 0 AS n, md5(i::text) AS name FROM generate_series(1, {rows}) i;
             ALTER TABLE t ADD PRIMARY KEY (id)"
        ));
        let row = json!([{"column": "id", "op": "=", "value": 700}]);
        let calls = [
            // `now` is another value in each call.
            ("update_rows", json!({"table": "t", "set": {"at": "now"}, "where": row})),
            ("execute_sql", json!({"sql": "UPDATE t SET n = n + 1 WHERE id = 800"})),
        ];
        database.sql("ALTER TABLE t ADD at timestamptz");
        for (tool, arguments) in calls {
            let ways =
                [("-write -undo off", false), ("-write -undo memory", true), (&in_folder, true)];
            let mut servers =
                ways.map(|(flags, is_kept)| (stage.serve(&database.write, flags), is_kept));
            let mut all = servers.each_mut().map(|(server, is_kept)| {
                Contender::tool("", server, tool, arguments.clone(), |answer: &Answer| {
                    let result = answer.outcome().ok();
                    assert_eq!(
                        result["undo"].is_string() && result["diff"][0]["rows"][0].is_object(),
                        *is_kept
                    );
                })
            });
            warm(&mut all, 5);
            let times = medians(&mut all, 31, 1);
            let work = format!("One-row `{tool}` among {} rows, paced", grouped(rows));
            report.ratio(&work, Seconds, times[1], Some(("`undo: off`", times[0])), 2.0);
            report.figure("The same with an undo folder", Seconds, times[2]);
        }
    }
    let database = stage.database("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, repeat('x', 100000000))");
    let mut server = stage.serve(&database.write, "-write");
    let result =
        server.call("execute_sql", &json!({"sql": "UPDATE t SET v = v || 'y'"})).outcome().ok();
    assert!(result["undo"].is_null() && result["note"].to_string().contains("cannot be undone"));
    report.limit("Peak memory of a write to a value of 100 MB", Bytes, server.peak_bytes(), 20e6);
    report
}
