//! The pages that a workload reads once the advised indexes are built.

use std::env;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Cluster, ClusterOptions, Database};
use crate::peers::Peer;
use crate::report::Report;
use crate::report::Unit::{Bytes, Count, Seconds};
use crate::stage::Stage;

const WORKLOADS: [(&str, &str); 2] = [
    ("lookups", include_str!("indexes/lookups.sql")),
    ("reports", include_str!("indexes/reports.sql")),
];

pub fn run(stage: &Stage) -> Report {
    let bin = env::var_os("HYPOPG_PG_BIN").map(PathBuf::from);
    let settings = "shared_preload_libraries = pg_stat_statements\njit = off";
    let cluster =
        Cluster::new(ClusterOptions { bin: bin.as_deref(), settings, ..Default::default() });
    let setup = format!(
        "CREATE EXTENSION hypopg; CREATE EXTENSION pg_stat_statements; GRANT pg_monitor TO :read; {} VACUUM ANALYZE",
        include_str!("indexes/schema.sql")
    );
    let (db, mut report) = (Database::create(&cluster, "", &setup), Report::default());
    let advise = |workload: &str| {
        db.sql(&format!("SELECT pg_stat_statements_reset(); {}", workload.repeat(2)));
        stage.serve(&db.read, "").call("health", &json!({"checks": ["missing_indexes"]}))
    };
    for (name, workload) in WORKLOADS {
        report.figure(
            &format!("Pages of the {name} as they are"),
            Count,
            with(&db, &[], workload).0,
        );
        let ours: Vec<String> =
            serde_json::from_value(advise(workload).outcome().column("advice")).unwrap();
        let (pages, bytes) = with(&db, &ours, workload);
        let theirs = stage
            .peers
            .first()
            .map(|peer| with(&db, &of_peer(&peer.index_adviser(), &db, workload), workload));
        let peer = "Postgres MCP Pro";
        report.ratio("With the advised indexes", Count, pages, theirs.map(|it| (peer, it.0)), 0.5);
        report.figure("Their size", Bytes, bytes);
        theirs.inspect(|it| report.figure(&format!("The size of those of {peer}"), Bytes, it.1));
    }
    // Each statement comes in three forms, which Postgres counts apart.
    let forms = |line: &str| {
        let query = line.trim_end_matches(';');
        format!("{line} SELECT count(*) FROM ({query}) q; SELECT * FROM ({query}) q LIMIT 5;")
    };
    let many = String::from_iter(WORKLOADS.iter().flat_map(|(_, it)| it.lines()).map(forms));
    report.limit("Advice for 50 statements", Seconds, advise(&many).seconds, 5.0);
    report
}

/// The pages that the workload reads with these indexes, and their bytes.
fn with(db: &Database, indexes: &[String], workload: &str) -> (f64, f64) {
    let size = "SELECT sum(pg_indexes_size(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace";
    let before: f64 = db.sql(size).parse().unwrap();
    let printed = db.sql(&format!(
        r"\o /dev/null
          BEGIN; {}; ANALYZE; SELECT pg_stat_statements_reset(); {workload}
          \o
          SELECT sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements; {size}; ROLLBACK",
        indexes.join(";")
    ));
    let (pages, after) = printed.split_once('\n').unwrap();
    (pages.parse().unwrap(), after.parse::<f64>().unwrap() - before)
}

/// It gets the statements with their real values, which ours does not.
fn of_peer(peer: &Peer, db: &Database, workload: &str) -> Vec<String> {
    let queries = Vec::from_iter(workload.lines().map(|line| line.trim_end_matches(';')));
    let answer = peer.serve(&db.write).call(peer.tool, &json!({"queries": queries}));
    let answer: Value = serde_json::from_str(&answer.line).unwrap();
    // The text is a dictionary as Python prints it.
    let text = answer["result"]["content"][0]["text"].as_str().unwrap();
    assert!(text.contains("'recommendations'"), "{text}");
    let definitions = text.split("'index_definition': '").skip(1);
    definitions.map(|rest| rest.split('\'').next().unwrap().into()).collect()
}
