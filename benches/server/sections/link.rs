//! Round trips, counted by the clock over a slow link, so that none can hide on another connection.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::driver::{Answer, Server};
use crate::harness::{Login, Proxy};
use crate::measure::{Contender, median, medians, warm};
use crate::report::Unit::{Count, Seconds};
use crate::report::{Report, fastest};
use crate::stage::Stage;

const DELAY: Duration = Duration::from_millis(20);
const AT_ONCE: usize = 6;
const STEP: Duration = Duration::from_millis(400);
const BATCH: usize = 1000;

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
        ("aggregate", count.clone(), "[[1]]".into(), 1.0),
        ("execute_sql", json!({"sql": update}), format!("[[{id}]]"), 3.0),
    ] {
        let mut server = stage.serve(&login.via(proxy.port), "-write -undo off");
        let check = |answer: &Answer| assert_eq!(answer.outcome().raw_rows(), rows);
        let mut alone = [Contender::tool(tool, &mut server, tool, arguments, check)];
        warm(&mut alone, 3);
        let time = medians(&mut alone, 15, 1)[0];
        let work = format!("`{tool}` over {DELAY:?} of delay, paced");
        report.figure(&work, Seconds, time);
        report.limit("Its round trips", Count, (time / DELAY.as_secs_f64()).floor(), most);
    }
    with_diff(stage, &mut report);
    at_once(stage, &stage.items.database.read.via(proxy.port), &mut report);

    let statements = vec![json!({"sql": update}); BATCH];
    let mut server = stage.serve(&login.via(proxy.port), "-write -write-rows 1000");
    let answer = server.call("execute_batch", &json!({"statements": statements}));
    assert_eq!(answer.outcome().changes(), [format!("public.{table}_copy +0 ~{BATCH} -0")]);
    report.limit("A batch of 1,000 statements over that link", Seconds, answer.seconds, 2.0);
    report
}

/// A write with its diff and record, and a description. Both use two connections at once.
fn with_diff(stage: &Stage, report: &mut Report) {
    let database = stage
        .database("CREATE TABLE t (id int PRIMARY KEY, at timestamptz); INSERT INTO t VALUES (1)");
    let proxy = Proxy::new(database.write.port);
    // A write's own work must not pass for another round trip.
    let delay = 3 * DELAY;
    proxy.delay(delay);
    let mut server = stage.serve(&database.write.via(proxy.port), "-write -undo memory");
    let row = json!([{"column": "id", "op": "=", "value": 1}]);
    let update =
        |dry_run| json!({"table": "t", "set": {"at": "now"}, "where": row, "dry_run": dry_run});
    for (work, tool, arguments, most) in [
        ("`update_rows` with its diff and record", "update_rows", update(false), 4.0),
        ("its dry run", "update_rows", update(true), 3.0),
        ("`describe_table`", "describe_table", json!({"table": "t"}), 2.0),
    ] {
        let check = |answer: &Answer| drop(answer.outcome().ok());
        let mut one = Contender::tool(tool, &mut server, tool, arguments, check);
        one.take_turn(3);
        let times = (0..7).map(|_| {
            sleep(3 * delay);
            one.take_turn(1)
        });
        let round_trips = (median(times.collect()) / delay.as_secs_f64()).floor();
        report.limit(&format!("The round trips of {work}"), Count, round_trips, most);
    }
}

/// An agent's parallel calls. The clock stops at the last answer.
fn at_once(stage: &Stage, login: &Login, report: &mut Report) {
    let read = stage.items.by_key();
    let peers = stage.peers.iter().map(|peer| (peer.name, peer.tool, peer.serve(login)));
    let contender = |(name, tool, mut server): (&str, &'static str, Server)| {
        let read = &read;
        Contender::new(name, move || {
            let answers = server.call_at_once(AT_ONCE, tool, &json!({"sql": read.sql}));
            answers.iter().for_each(|answer| read.check_names(&answer.line));
            answers[AT_ONCE - 1].seconds
        })
    };
    let (mut names, mut times) = (Vec::new(), Vec::new());
    // They run one after another, since taking turns would give each more time between its steps.
    for mut one in peers.chain([("ours", "query_sql", stage.serve(login, ""))]).map(contender) {
        let steps = (0..12).map(|_| {
            let next = Instant::now() + STEP;
            let seconds = one.take_turn(1);
            sleep(next.saturating_duration_since(Instant::now()));
            seconds
        });
        times.push(median(steps.collect::<Vec<_>>().split_off(3)));
        names.push(one.name);
    }
    let work = "Six `query_sql` calls at once over that link, every 0.4 s";
    report.ratio(work, Seconds, times[stage.peers.len()], fastest(&stage.peers, &times), 0.6);
    report.medians(work, Seconds, &names, &times);
}
