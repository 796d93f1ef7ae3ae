//! Round trips, counted by the clock over a slow link, so that none can hide on another connection.

use std::time::Duration;

use serde_json::json;

use crate::driver::Answer;
use crate::harness::Proxy;
use crate::measure::{Contender, medians, warm};
use crate::report::Report;
use crate::report::Unit::{Count, Seconds};
use crate::stage::Stage;

const DELAY: Duration = Duration::from_millis(20);

pub fn run(stage: &Stage) -> Report {
    let mut report = Report::default();
    let (login, read) = (&stage.items.database.write, stage.items.by_key());
    let proxy = Proxy::new(login.port);
    proxy.delay(DELAY);
    let mut count = stage.items.key_arguments();
    count["function"] = "count".into();
    let (table, id) = (count["table"].as_str().unwrap(), read.ids.start());
    let update = format!("UPDATE {table}_copy SET price = price + 1 WHERE id = {id} RETURNING id");
    stage.items.database.sql(&format!("CREATE TABLE {table}_copy AS {}", read.sql));
    for (tool, arguments, rows, most) in [
        ("query_sql", json!({"sql": read.sql}), read.rows(), 1.0),
        ("read_rows", stage.items.key_arguments(), read.rows(), 1.0),
        ("aggregate", count, "[[1]]".into(), 1.0),
        ("execute_sql", json!({"sql": update}), format!("[[{id}]]"), 2.0),
    ] {
        let mut server = stage.serve(&login.via(proxy.port), "-write");
        let check = |answer: &Answer| assert_eq!(answer.outcome().raw_rows(), rows);
        let mut alone = [Contender::tool(tool, &mut server, tool, arguments, check)];
        warm(&mut alone, 3);
        let time = medians(&mut alone, 15, 1)[0];
        let work = format!("`{tool}` over {DELAY:?} of delay, paced");
        report.figure(&work, Seconds, time);
        report.limit("Its round trips", Count, (time / DELAY.as_secs_f64()).floor(), most);
    }
    report
}
