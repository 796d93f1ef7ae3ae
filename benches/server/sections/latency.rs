//! Everyday reads, paced and back to back, against the peers and pgbench.

use super::UNCAPPED;
use crate::driver::Server;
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
        (REUSING, reusing, peer, 0.75),
        ("`read_rows`", read_rows, peer, 0.75),
    ] {
        report.ratio(&format!("One row, {tool}, back to back"), Seconds, ours, other, most);
    }
    report.medians("One row, back to back", Seconds, &names(&all), &times);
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
        report.ratio(&format!("{rows} rows, {REUSING}, back to back"), Seconds, ours, peer, 0.4);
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
