//! A long run of mixed calls must leave the server as it was early on.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::harness::Folder;
use crate::report::Unit::{Bytes, Count};
use crate::report::{Report, grouped};
use crate::stage::Stage;

const CALLS: u32 = 100_000;
/// The calls of one pass through the mix.
const MIX: u32 = 100;

pub fn run(stage: &Stage) -> Report {
    let database = stage.database(
        "CREATE TABLE t (id int PRIMARY KEY, n int);
         INSERT INTO t SELECT generate_series(1, 200), 0",
    );
    let key = |id| json!([{"column": "id", "op": "=", "value": id}]);
    let sql = |sql| json!({"sql": sql});
    // How often, the call, and a part of the right answer. A cancelled call makes up the rest.
    let mix = [
        (58, "read_rows", json!({"table": "t", "where": key(7)}), "[[7,0]]"),
        (10, "read_rows", json!({"table": "t", "limit": 150}), "\"truncated\":true"),
        (12, "aggregate", json!({"table": "t", "function": "count"}), "[[200]]"),
        (
            5,
            "update_rows",
            json!({"table": "t", "set": {"n": 1}, "where": key(1)}),
            "\"updated\":1",
        ),
        (5, "read_rows", json!({"tabel": "t"}), "invalid_input"),
        (1, "read_rows", json!({"table": "u"}), "invalid_input"),
        (1, "describe_table", json!({"table": "t"}), "\"rowCount\":2"),
        (1, "search_schema", json!({}), "id integer PK"),
        (3, "query_sql", sql("SELECT count(*) FROM t"), "[[200]]"),
        (1, "query_sql", sql("SELECT 1 / 0"), "22012"),
        (1, "execute_sql", sql("UPDATE t SET n = n + 1 WHERE id = 2"), "\"updated\":1"),
        (1, "execute_sql", sql("UPDATE t SET n = -1 WHERE id > 190"), "query_rejected"),
    ];
    assert_eq!(mix.iter().map(|call| call.0).sum::<u32>() + 1, MIX);

    // Undo records in memory would grow up to their 32 MB, and hide a leak.
    let folder = Folder::new();
    let flags = format!("-write -write-rows 5 -undo {}", folder.path().display());
    let mut server = stage.serve(&database.write, &flags);
    let [early, late] = [CALLS / 10, CALLS - CALLS / 10].map(|calls| {
        for _ in 0..calls / MIX {
            server.call_and_cancel("query_sql", &sql("SELECT pg_sleep(20)"));
            for (times, tool, arguments, part) in &mix {
                for _ in 0..*times {
                    let text = server.call(tool, arguments).outcome().text;
                    assert!(text.contains(part), "{tool} {arguments}: {text:.500}");
                }
            }
        }
        // Used backends close, and spares open.
        sleep(Duration::from_secs(1));
        [server.resident_bytes(), server.descriptors() as f64, database.backends("true") as f64]
    });
    assert_eq!(database.sql("SELECT sum(n) FROM t"), (1 + CALLS / MIX).to_string());

    let mut report = Report::default();
    let before = format!("after {}", grouped(CALLS / 10));
    let measures =
        [("Memory", Bytes, 1.1), ("File descriptors", Count, 1.0), ("Backends", Count, 1.0)];
    for (index, (what, unit, most)) in measures.into_iter().enumerate() {
        let work = format!("{what} after {} mixed calls", grouped(CALLS));
        report.ratio(&work, unit, late[index], Some((&before, early[index])), most);
    }
    report
}
