//! The first call after two idle minutes, by which time our connections are closed.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::measure::{PAUSE, median};
use crate::report::Report;
use crate::report::Unit::Seconds;
use crate::stage::Stage;

const IDLE: Duration = Duration::from_secs(120);
/// A server has only one first call, so each contender is started this many times.
const COPIES: usize = 3;

pub fn run(stage: &Stage) -> Report {
    let (login, read) = (&stage.items.database.read, stage.items.by_key());
    let mut contenders = Vec::new();
    for peer in &stage.peers {
        let servers = [(); COPIES].map(|()| peer.serve(login));
        contenders.push((peer.name, peer.tool, json!({"sql": read.sql}), servers));
    }
    let ours =
        [("query_sql", json!({"sql": read.sql})), ("read_rows", stage.items.key_arguments())];
    for (tool, arguments) in ours {
        contenders.push((tool, tool, arguments, [(); COPIES].map(|()| stage.serve(login, ""))));
    }
    let names = Vec::from_iter(contenders.iter().map(|(name, ..)| name.to_string()));
    let mut call_each = || {
        Vec::from_iter(contenders.iter_mut().map(|(_, tool, arguments, servers)| {
            let times = servers.iter_mut().map(|server| {
                sleep(PAUSE);
                let answer = server.call(tool, arguments);
                read.check_names(&answer.line);
                answer.seconds
            });
            median(times.collect())
        }))
    };
    call_each();
    sleep(IDLE);
    let mut report = Report::default();
    report.medians("One row after two idle minutes", Seconds, &names, &call_each());
    report
}
