//! The wire crate against tokio-postgres, each in a process of the program in benches/wire.

use std::process::Command;

use crate::harness;
use crate::measure::median;
use crate::report::Unit::Seconds;
use crate::report::{LINEAR, Report, grouped};
use crate::stage::Stage;

const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/wire");
const CLIENTS: [&str; 2] = ["adaptive-pg-wire", "tokio-postgres"];
/// The rows of the table that is read over and over.
const TABLE: u32 = 100_000;

pub fn run(stage: &Stage) -> Report {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--quiet", "--locked", "--release", "--target-dir", "target"]);
    assert!(build.current_dir(PACKAGE).status().unwrap().success());

    let mut report = Report::default();
    let [small, large] = [(5_000_000, 9), (50_000_000, 3)].map(|(rows, turns)| {
        let samples: Vec<_> =
            (0..turns).map(|_| CLIENTS.map(|client| stream(stage, client, rows))).collect();
        let [_, cpu] = [(0, "wall time", 1.0), (1, "CPU time", 0.7)].map(|(clock, what, most)| {
            let [ours, theirs] = [0, 1]
                .map(|client| median(samples.iter().map(|turn| turn[client][clock]).collect()));
            let work = format!("Streaming {} rows, {what}", grouped(rows));
            report.ratio(&work, Seconds, ours, Some((CLIENTS[1], theirs)), most);
            ours
        });
        cpu
    });
    report.ratio("Growth of CPU time", Seconds, large, Some(("5,000,000 rows", small)), LINEAR);
    report
}

/// Wall and CPU seconds.
fn stream(stage: &Stage, client: &str, rows: u32) -> [f64; 2] {
    let (table, passes) = (stage.items.table(TABLE), u64::from(rows / TABLE));
    let sql = format!("SELECT id, name, in_stock FROM {table}, generate_series(1, {passes})");
    let mut program = Command::new(format!("{PACKAGE}/target/release/stream"));
    let finished =
        harness::run(program.env_clear().args([client, &stage.items.database.read.dsn(), &sql]));
    let [sum, wall, cpu] = finished.stdout.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{finished}");
    };
    let expected = stage
        .items
        .database
        .sql(&format!("SELECT sum(id + length(name) + in_stock::int) * {passes} FROM {table}"));
    assert_eq!(sum, expected);
    [wall, cpu].map(|seconds| seconds.parse().unwrap())
}
