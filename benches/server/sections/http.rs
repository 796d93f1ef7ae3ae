//! Many HTTP clients at once on few database connections.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::driver::Answer;
use crate::harness::Config;
use crate::http_client::Client;
use crate::measure::median;
use crate::report::Report;
use crate::report::Unit::{Bytes, Count, Seconds};
use crate::stage::Stage;

const CLIENTS: usize = 200;
const CONNECTIONS: usize = 10;
/// Per client, alternately with and without a fresh backend.
const CALLS: usize = 20;

pub fn run(stage: &Stage) -> Report {
    let database = &stage.items.database;
    let mut config = Config::new(database)
        .set("databases.db", json!({"login": {"dsn_env": "DB_READ_DSN"}}))
        .set("databases.db.max_connections", CONNECTIONS);
    let (server, port) = stage.listen(&mut config);

    let read = stage.items.by_key();
    let calls = [
        json!({"name": "query_sql", "arguments": {"sql": read.sql}}),
        json!({"name": "read_rows", "arguments": stage.items.key_arguments()}),
    ];
    let (ready, mut backends, started) = (Barrier::new(CLIENTS), 0, Instant::now());
    let answers: Vec<Answer> = thread::scope(|scope| {
        let converse = || {
            ready.wait();
            let mut client = Client::connect(port);
            let calls = calls.iter().cycle().take(CALLS);
            calls.map(|call| client.post("tools/call", call.clone())).collect::<Vec<_>>()
        };
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(converse)).collect();
        while !clients.iter().all(|client| client.is_finished()) {
            thread::sleep(Duration::from_millis(200));
            backends = backends.max(database.backends("true"));
        }
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    let rate = answers.len() as f64 / started.elapsed().as_secs_f64();

    let mut report = Report::default();
    let rows = read.rows();
    let errors = answers.iter().filter(|answer| !answer.line.contains(&rows)).count();
    let work = format!("{CLIENTS} HTTP clients with {CALLS} reads each, errors");
    report.limit(&work, Count, errors as f64, 0.0);
    report.limit("Peak memory", Bytes, server.peak_bytes(), 40e6);
    report.limit("Most backends seen", Count, backends as f64, CONNECTIONS as f64);
    report.figure("A call", Seconds, median(answers.iter().map(|answer| answer.seconds).collect()));
    report.figure("Calls per second", Count, rate);
    report
}
