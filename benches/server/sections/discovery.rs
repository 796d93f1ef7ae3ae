//! Finding the way in a large schema, against psql's fetch of all its columns.

use serde_json::json;

use crate::driver::Answer;
use crate::measure::{Contender, medians, warm};
use crate::report::Unit::Seconds;
use crate::report::{LINEAR, Report, grouped};
use crate::stage::Stage;

/// Per table.
const COLUMNS: u32 = 20;

/// Each tool, and the share of psql's time that it may take.
const TOOLS: [(&str, f64); 4] =
    [("search_schema", 1.0), ("join_path", 1.0), ("list_tables", 0.1), ("describe_table", 0.1)];

pub fn run(stage: &Stage) -> Report {
    let mut report = Report::default();
    let [small, large] = [500, 5000].map(|tables| measure(stage, tables));
    let size = format!("5,000 tables and {} columns", grouped(5000 * COLUMNS));
    for (index, (tool, most)) in TOOLS.into_iter().enumerate() {
        let psql = Some(("psql", large[TOOLS.len()]));
        report.ratio(&format!("`{tool}`, {size}"), Seconds, large[index], psql, most);
        report.ratio(
            "Its growth",
            Seconds,
            large[index],
            Some(("500 tables", small[index])),
            LINEAR,
        );
    }
    report
}

/// The time of each of [`TOOLS`], and then psql's.
fn measure(stage: &Stage, tables: u32) -> Vec<f64> {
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
    let mut servers = TOOLS.map(|_| stage.serve(&database.read, ""));
    let join = servers[0].call("join_path", &calls[1].0).outcome().column("from");
    database.sql(&format!("SELECT {}", join[0].as_str().unwrap()));

    let mut all = Vec::new();
    for (((tool, _), server), (arguments, column, part)) in
        TOOLS.into_iter().zip(&mut servers).zip(calls)
    {
        all.push(Contender::tool(tool, server, tool, arguments, move |answer: &Answer| {
            let first = answer.outcome().column(column)[0].take();
            assert!(first.as_str().is_some_and(|first| first.contains(part)), "{tool}: {first}");
        }));
    }
    all.push(Contender::psql(
        &database.read,
        "SELECT * FROM information_schema.columns",
        |output| {
            let listed = output.lines().filter(|line| line.contains("|public|")).count();
            assert_eq!(listed, (tables * COLUMNS) as usize);
        },
    ));
    warm(&mut all, 1);
    medians(&mut all, 5, 1)
}
