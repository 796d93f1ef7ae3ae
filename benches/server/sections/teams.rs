//! What sign-in, context and reloads cost.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Config, Issuer, signal};
use crate::http_client::Client;
use crate::measure::{Contender, medians};
use crate::report::Report;
use crate::report::Unit::{Bytes, Count, Seconds};
use crate::stage::Stage;

const PEOPLE: usize = 10_000;
const CLIENTS: usize = 200;
const RELOADS: usize = 10;

pub fn run(stage: &Stage) -> Report {
    let (database, issuer) = (&stage.items.database, Issuer::new(""));
    let config =
        Config::new(database).set("databases.db", json!({"login": {"dsn_env": "DB_READ_DSN"}}));
    let config = config.caller("tools", json!(["read_rows"])).caller("calls_per_minute", 1_000_000);
    let mut config = issuer.trusted_by(config.other_caller("bot"));
    config.access["callers"][1]["context"] = json!({"app.tenant": {"value": "7"}});
    config.access["callers"][1]["shared"] = json!([stage.items.key_arguments()["table"]]);
    let (server, port) = stage.listen(&mut config);
    let (call, rows) = (
        json!({"name": "read_rows", "arguments": stage.items.key_arguments()}),
        stage.items.by_key().rows(),
    );
    let read = |client: &mut Client| {
        let answer = client.post("tools/call", call.clone());
        answer.line.contains(&rows).then_some(answer.seconds)
    };

    let tokens = [None, Some(issuer.token(json!({}))), Some("bot".into())];
    let mut contenders = tokens.map(|token| {
        let mut client = Client::connect(port);
        client.token = token.unwrap_or(client.token);
        Contender::new("", move || read(&mut client).expect("the row"))
    });
    let times = medians(&mut contenders, 15, 200);
    let mut report = Report::default();
    report.figure("`read_rows` with a static token, back to back", Seconds, times[0]);
    report.limit("What signing in adds", Seconds, (times[1] - times[0]).max(0.0), 0.0001);
    report.figure("What context adds", Seconds, (times[2] - times[0]).max(0.0));

    let mut client = Client::connect(port);
    for person in 0..PEOPLE {
        client.token = issuer.token(json!({"sub": person.to_string()}));
        read(&mut client).expect("the row");
    }
    report.limit("Peak memory after 10,000 people", Bytes, server.peak_bytes(), 20e6);
    report.limit("Backends after those", Count, database.backends("true") as f64, 10.0);

    let is_over = AtomicBool::new(false);
    let errors: usize = thread::scope(|scope| {
        let converse = || {
            let mut client = Client::connect(port);
            let calls = std::iter::from_fn(|| {
                (!is_over.load(Ordering::Relaxed)).then(|| read(&mut client))
            });
            calls.filter(Option::is_none).count()
        };
        let clients = Vec::from_iter((0..CLIENTS).map(|_| scope.spawn(converse)));
        for _ in 0..RELOADS {
            thread::sleep(Duration::from_secs(1));
            signal(server.pid(), "HUP");
        }
        is_over.store(true, Ordering::Relaxed);
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    report.limit("Errors of 200 clients under a reload each second", Count, errors as f64, 0.0);
    report
}
