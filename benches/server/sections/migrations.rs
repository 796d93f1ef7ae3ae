//! What a migration costs with its diff and record, by the number of tables and of statements.

use serde_json::json;

use crate::driver::Server;
use crate::measure::{Contender, median, medians, warm};
use crate::report::Unit::Seconds;
use crate::report::{Report, grouped};
use crate::stage::Stage;

pub fn run(stage: &Stage) -> Report {
    let mut report = Report::default();
    for tables in [200, 10_000] {
        let database = stage.database(&format!(
            "SET ROLE :write;
             SELECT format('CREATE TABLE t%s (id int PRIMARY KEY, name text)', i) FROM generate_series(1, {tables}) i \\gexec
             INSERT INTO t1 SELECT generate_series(1, 50); RESET ROLE"
        ));
        let mut server = stage.serve(&database.write, "-ddl");
        let mut drops = Vec::new();
        let mut adding = [Contender::new("", || {
            let seconds = migrate(&mut server, "ALTER TABLE t1 ADD n int DEFAULT 7");
            std::thread::sleep(REST);
            drops.push(migrate(&mut server, "ALTER TABLE t1 DROP n"));
            std::thread::sleep(REST);
            seconds
        })];
        warm(&mut adding, 2);
        let added = medians(&mut adding, 11, 1)[0];
        drop(adding);
        let among = format!("among {} tables", grouped(tables));
        report.figure(&format!("`migrate` adds a column {among}"), Seconds, added);
        report.figure(&format!("It drops a filled column {among}"), Seconds, median(drops));
    }

    let [few, many] = [500, 5000].map(|statements| {
        let database = stage.database("");
        let statement = |number: u32| match number % 5 {
            0 => format!("CREATE TABLE t{number} (id int);\n"),
            rest => format!("ALTER TABLE t{} ADD c{rest} int;\n", number - rest),
        };
        let script = String::from_iter((0..statements).map(statement));
        let answer =
            stage.serve(&database.write, "-ddl").call("migrate", &json!({"script": script}));
        assert!(answer.outcome().ok()["undo"].is_string());
        answer.seconds
    });
    report.ratio("A script of 5,000 statements", Seconds, many, Some(("500", few)), 12.0);
    report
}

/// A migration can use up both spares, and their successors need this long.
const REST: std::time::Duration = std::time::Duration::from_millis(250);

fn migrate(server: &mut Server, sql: &str) -> f64 {
    let answer = server.call("migrate", &json!({"statements": [{"sql": sql}]}));
    assert!(answer.outcome().ok()["steps"][0]["locks"][0]["table"] == "t1");
    answer.seconds
}
