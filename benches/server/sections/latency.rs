//! Everyday reads and writes, paced and back to back, against the peers and pgbench.

use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::json;

use super::UNCAPPED;
use crate::driver::{Answer, Server};
use crate::items::Read;
use crate::measure::{Contender, medians, names, warm};
use crate::report::Unit::Seconds;
use crate::report::{LINEAR, Report, fastest, grouped};
use crate::stage::Stage;

const DEFAULT: &str = "`query_sql`";
const REUSING: &str = "`query_sql` with reuse";

pub fn one_row(stage: &Stage) -> Report {
    let mut report = Report::default();
    let (login, read) = (&stage.items.database.read, stage.items.by_key());
    let (mut servers, mut tables) = (Servers::start(stage), stage.serve(login, ""));
    let mut all = servers.contenders(stage, &read);
    let arguments = stage.items.key_arguments();
    all.push(Contender::tool(
        "`read_rows`",
        &mut tables,
        "read_rows",
        arguments,
        read.check_ours(),
    ));
    warm(&mut all, 500);

    let times = medians(&mut all, 51, 1);
    let (ours, peer) = (times[stage.peers.len()], fastest(&stage.peers, &times));
    report.ratio(&format!("One row, {DEFAULT}, paced"), Seconds, ours, peer, 1.0);
    report.medians("One row, paced", Seconds, &names(&all), &times);

    all.extend(
        ["pgbench", "pgbench -C"].map(|command| Contender::pgbench(command, login, &read.sql)),
    );
    let times = medians(&mut all, 9, 100);
    let [.., default, reusing, read_rows, _, reconnecting] = times[..] else { unreachable!() };
    let peer = fastest(&stage.peers, &times);
    for (tool, ours, other, most) in [
        (DEFAULT, default, Some(("pgbench -C", reconnecting)), 0.7),
        (REUSING, reusing, peer, 1.3),
        ("`read_rows`", read_rows, peer, 1.0),
    ] {
        report.ratio(&format!("One row, {tool}, back to back"), Seconds, ours, other, most);
    }
    report.medians("One row, back to back", Seconds, &names(&all), &times);
    from_the_shell(stage, &read, &mut report);
    report
}

fn from_the_shell(stage: &Stage, read: &Read, report: &mut Report) {
    let login = &stage.items.database.read;
    let mut command = Command::new(&stage.binary);
    command.env_clear().args(["call", "-dsn", &login.dsn(), "query_sql"]);
    command.arg(json!({"sql": read.sql}).to_string()).stderr(Stdio::null());
    let ours = Contender::new("", || {
        let (started, output) = (Instant::now(), command.output().unwrap());
        let seconds = started.elapsed().as_secs_f64();
        read.check_names(&String::from_utf8_lossy(&output.stdout));
        seconds
    });
    let mut both = [ours, Contender::psql(login, &read.sql, |rows| read.check_names(rows))];
    warm(&mut both, 3);
    let times = medians(&mut both, 21, 1);
    report.ratio("One row by `call`", Seconds, times[0], Some(("psql", times[1])), 1.5);
}

/// An update of one row with its diff and record, against the bare statement on the peers that write.
pub fn one_write(stage: &Stage) -> Report {
    const UPDATE: &str = "UPDATE t SET at = now() WHERE id = 700";
    let mut report = Report::default();
    let database = stage.database(
        "CREATE TABLE t (id int PRIMARY KEY, name text, at timestamptz);
         INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 100000) i",
    );
    let peers = Vec::from_iter(stage.peers.iter().filter(|peer| peer.tool == "execute_sql"));
    let mut servers = Vec::from_iter(peers.iter().map(|peer| peer.serve(&database.write)));
    let mut ours = [(); 2].map(|()| stage.serve(&database.write, "-write -undo memory"));
    let bare =
        |answer: &Answer| assert!(!answer.line.contains("\"isError\":true"), "{}", answer.line);
    let mut all = Vec::from_iter(peers.iter().zip(&mut servers).map(|(peer, server)| {
        Contender::tool(peer.name, server, peer.tool, json!({"sql": UPDATE}), bare)
    }));
    let row = json!([{"column": "id", "op": "=", "value": 700}]);
    let calls = [
        ("update_rows", json!({"table": "t", "set": {"at": "now"}, "where": row})),
        ("execute_sql", json!({"sql": UPDATE})),
    ];
    let recorded = |answer: &Answer| assert!(answer.outcome().ok()["undo"].is_string());
    for ((tool, arguments), server) in calls.into_iter().zip(&mut ours) {
        all.push(Contender::tool(&format!("`{tool}`"), server, tool, arguments, recorded));
    }
    warm(&mut all, 20);
    let times = medians(&mut all, 41, 1);
    let peer = peers.iter().zip(&times).map(|(peer, time)| (peer.name, *time));
    let peer = peer.min_by(|a, b| a.1.total_cmp(&b.1));
    report.ratio("One-row `update_rows`, paced", Seconds, times[peers.len()], peer, 5.0);
    report.medians("A write of one row, paced", Seconds, &names(&all), &times);
    report
}

pub fn many_rows(stage: &Stage) -> Report {
    let mut report = Report::default();
    let mut servers = Servers::start(stage);
    let [small, large] = [(1000, 31, 30), (10_000, 11, 4)].map(|(rows, paced, calls)| {
        let (read, rows) = (stage.items.all(rows), grouped(rows));
        let mut all = servers.contenders(stage, &read);
        warm(&mut all, 2 * calls);

        let times = medians(&mut all, paced, 1);
        let (ours, peer) = (times[stage.peers.len()], fastest(&stage.peers, &times));
        report.ratio(&format!("{rows} rows, {DEFAULT}, paced"), Seconds, ours, peer, 0.5);
        report.medians(&format!("{rows} rows, paced"), Seconds, &names(&all), &times);

        all.push(Contender::pgbench("pgbench", &stage.items.database.read, &read.sql));
        let times = medians(&mut all, 7, calls);
        let (ours, peer) = (times[stage.peers.len() + 1], fastest(&stage.peers, &times));
        report.ratio(&format!("{rows} rows, {REUSING}, back to back"), Seconds, ours, peer, 0.45);
        report.medians(&format!("{rows} rows, back to back"), Seconds, &names(&all), &times);
        ours
    });
    report.ratio("Growth to 10,000 rows", Seconds, large, Some(("1,000 rows", small)), LINEAR);
    report
}

struct Servers {
    peers: Vec<Server>,
    default: Server,
    reusing: Server,
}

impl Servers {
    fn start(stage: &Stage) -> Self {
        let login = &stage.items.database.read;
        Self {
            peers: stage.peers.iter().map(|peer| peer.serve(login)).collect(),
            default: stage.serve(login, UNCAPPED),
            reusing: stage.serve(login, &format!("{UNCAPPED} -reuse-connections")),
        }
    }

    /// In the order of the fields.
    fn contenders<'a>(&'a mut self, stage: &Stage, read: &'a Read) -> Vec<Contender<'a>> {
        let peers = stage.peers.iter().zip(&mut self.peers);
        let mut all: Vec<_> = peers.map(|(peer, it)| Contender::peer(peer, it, read)).collect();
        all.push(Contender::query_sql(DEFAULT, &mut self.default, read));
        all.push(Contender::query_sql(REUSING, &mut self.reusing, read));
        all
    }
}
