//! The big jobs against the plain way to do the same, and at a tenth of their size.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use serde_json::json;

use crate::driver::Answer;
use crate::harness::{Database, Folder};
use crate::measure::{Contender, median, medians};
use crate::report::Unit::{Bytes, Seconds};
use crate::report::{LINEAR, Report};
use crate::stage::{Stage, pg_program};

fn table(stage: &Stage, rows: u32) -> Database {
    stage.database(&format!(
        "CREATE TABLE t AS SELECT i AS id, 0 AS n, md5(i::text) AS name, (i / 7.0)::numeric(12, 2) AS price,
           timestamptz '2024-01-01' + i * interval '1s' AS at FROM generate_series(1, {rows}) i;
         ALTER TABLE t ADD PRIMARY KEY (id)"
    ))
}

pub fn export(stage: &Stage) -> Report {
    let (database, folder, mut report) =
        (table(stage, 5_000_000), Folder::new(), Report::default());
    let flags = format!("-exports {}", folder.path().display());
    let work = [("csv", 5_000_000), ("jsonl", 5_000_000), ("csv", 500_000)];
    let mut servers = work.map(|work| (stage.serve(&database.read, &flags), work));
    let mut all = Vec::from_iter(servers.iter_mut().map(|(server, (format, rows))| {
        let call = json!({"sql": format!("SELECT * FROM t LIMIT {rows}"), "format": format});
        Contender::tool("", server, "export", call, |answer: &Answer| {
            let result = answer.outcome().ok();
            assert_eq!(result["rowCount"], *rows);
            fs::remove_file(result["path"].as_str().unwrap()).unwrap();
        })
    }));
    all.push(Contender::new("psql", || {
        let (file, mut psql) = (folder.path().join("psql.csv"), pg_program("psql", &database.read));
        psql.args(["-Xq", "-c", &format!("\\copy t TO '{}' CSV HEADER", file.display())]);
        let started = Instant::now();
        assert!(psql.status().unwrap().success());
        let seconds = started.elapsed().as_secs_f64();
        fs::remove_file(file).unwrap();
        seconds
    }));
    let times = medians(&mut all, 3, 1);
    drop(all);
    report.ratio(
        "`export` of 5,000,000 rows as CSV",
        Seconds,
        times[0],
        Some(("psql's `\\copy`", times[3])),
        1.1,
    );
    report.ratio(
        "The same as JSON lines",
        Seconds,
        times[1],
        Some(("psql's `\\copy`", times[3])),
        1.1,
    );
    report.ratio("The CSV", Seconds, times[0], Some(("a tenth", times[2])), LINEAR);
    report.limit("Its peak memory", Bytes, servers[0].0.peak_bytes(), 20e6);
    report
}

pub fn bulk(stage: &Stage) -> Report {
    let (folder, mut report) = (Folder::new(), Report::default());
    // Each turn has a new table, so that none meets the dead rows of another.
    let run = |rows: u32, undo: &str| {
        let database = table(stage, rows);
        let mut server =
            stage.serve(&database.write, &format!("-write -bulk-rows 2000000 -undo {undo}"));
        let call = json!({"table": "t", "action": "update", "set": "n = n + 1", "where": "n = 0"});
        let (answer, wait) = beside_a_load(&database, rows, || server.call("execute_bulk", &call));
        let result = answer.outcome().ok();
        assert_eq!(
            (&result["rowsAffected"], result["undo"].is_string()),
            (&json!(rows), undo != "off")
        );
        [answer.seconds, wait, server.peak_bytes()]
    };
    let single = || {
        let (database, started) = (table(stage, 1_000_000), Instant::now());
        database.sql("UPDATE t SET n = n + 1 WHERE n = 0");
        started.elapsed().as_secs_f64()
    };
    let turns = [(); 3].map(|()| (run(1_000_000, "off"), single(), run(100_000, "off")));
    let [seconds, _, bytes] = [0, 1, 2].map(|at| median(turns.map(|turn| turn.0[at]).into()));
    let [tenth, _, tenth_bytes] = [0, 1, 2].map(|at| median(turns.map(|turn| turn.2[at]).into()));
    let plain = Some(("one `UPDATE`", median(turns.map(|turn| turn.1).into())));
    report.ratio(
        "`execute_bulk` on 1,000,000 rows, with `undo: off`",
        Seconds,
        seconds,
        plain,
        1.5,
    );
    report.limit(
        "The longest wait of another session",
        Seconds,
        turns.map(|turn| turn.0[1]).into_iter().fold(0.0, f64::max),
        0.2,
    );
    report.ratio("Its time", Seconds, seconds, Some(("a tenth", tenth)), LINEAR);
    report.ratio("Its peak memory", Bytes, bytes, Some(("a tenth", tenth_bytes)), LINEAR);
    let [recorded, wait, _] = run(1_000_000, folder.path().to_str().unwrap());
    report.figure("The same with an undo folder", Seconds, recorded);
    report.figure("The longest wait of another session", Seconds, wait);
    report
}

/// Another session keeps asking for the first row that has not changed yet, which is one that the
/// running batch holds. Returns its longest wait.
fn beside_a_load<T>(database: &Database, rows: u32, work: impl FnOnce() -> T) -> (T, f64) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let load = scope.spawn(|| {
            let (mut session, mut next, mut longest) =
                (database.psql.hold(""), "0".to_owned(), 0.0_f64);
            while !is_done.load(Ordering::Relaxed) {
                next = session.run(&format!(
                    "SELECT coalesce(min(id), {rows}) FROM t WHERE id > {next} AND n = 0;"
                ));
                let started = Instant::now();
                session.run(&format!("SELECT FROM t WHERE id = {next} FOR SHARE;"));
                longest = longest.max(started.elapsed().as_secs_f64());
                thread::sleep(std::time::Duration::from_millis(100));
            }
            longest
        });
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        (outcome, load.join().unwrap())
    })
}
