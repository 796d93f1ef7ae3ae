//! Finding the way in a large schema: the first call, later ones, and one after a commit.

use serde_json::json;

use crate::driver::Server;
use crate::measure::{PAUSE, median};
use crate::report::Unit::Seconds;
use crate::report::{LINEAR, Report};
use crate::stage::Stage;

/// Per table.
const COLUMNS: u32 = 20;
const TOOLS: [&str; 4] = ["search_schema", "join_path", "list_tables", "describe_table"];
/// Each state of the server, and the most seconds that a call may take in it at 5,000 tables.
const STATES: [(&str, f64); 3] = [("cold", 0.5), ("warm", 0.05), ("after a commit", 0.05)];

pub fn run(stage: &Stage) -> Report {
    let mut report = Report::default();
    let [small, large] = [5000, 50_000].map(|tables| measure(stage, tables));
    for (tool, (small, large)) in TOOLS.into_iter().zip(small.into_iter().zip(large)) {
        for (index, (state, most)) in STATES.into_iter().enumerate() {
            report.limit(&format!("`{tool}`, 5,000 tables, {state}"), Seconds, small[index], most);
            report.ratio(
                "At 50,000 tables",
                Seconds,
                large[index],
                Some(("5,000", small[index])),
                LINEAR,
            );
        }
    }
    report
}

/// For each of [`TOOLS`], its time in each of [`STATES`].
fn measure(stage: &Stage, tables: u32) -> Vec<[f64; 3]> {
    // The foreign keys form a binary tree, whose last leaf has a name worth searching for.
    let database = stage.database(&format!(
        "SELECT format('CREATE TABLE t%s (id int PRIMARY KEY, parent_id int REFERENCES t%s, %s)',
           i, greatest(i / 2, 1), (SELECT string_agg(format('field_%s_%s int', i % 97, c), ', ')
                                   FROM generate_series(3, {COLUMNS}) c))
         FROM generate_series(1, {tables}) i \\gexec
         ALTER TABLE t{tables} RENAME TO customer_invoices"
    ));
    let calls = [
        (json!({"query": "customer invoice"}), "name", "customer_invoices"),
        (json!({"tables": ["customer_invoices", "t300"]}), "from", "t300"),
        (json!({}), "name", "customer_invoices"),
        (json!({"table": "customer_invoices"}), "name", "id"),
    ];
    let join =
        stage.serve(&database.read, "").call("join_path", &calls[1].0).outcome().column("from");
    database.sql(&format!("SELECT {}", join[0].as_str().unwrap()));
    let times = |(tool, (arguments, column, part)): (&str, (serde_json::Value, &str, &str))| {
        let call = |server: &mut Server| {
            std::thread::sleep(PAUSE);
            let answer = server.call(tool, &arguments);
            let first = answer.outcome().column(column)[0].take();
            assert!(first.as_str().is_some_and(|first| first.contains(part)), "{tool}: {first}");
            answer.seconds
        };
        let mut servers = [(); 3].map(|()| stage.serve(&database.read, ""));
        // The start checks are no part of a cold call.
        servers.iter_mut().for_each(|server| drop(server.call("list_schemas", &json!({}))));
        let cold = median(servers.iter_mut().map(call).collect());
        let warm = median(servers.iter_mut().map(call).collect());
        let after_commit = servers.iter_mut().map(|server| {
            database.sql("SELECT pg_current_xact_id()");
            call(server)
        });
        [cold, warm, median(after_commit.collect())]
    };
    TOOLS.into_iter().zip(calls).map(times).collect()
}
