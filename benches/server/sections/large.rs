//! Results that are large and wanted whole: time against the peers, psql and pgbench, and memory.

use super::UNCAPPED;
use crate::measure::{Contender, medians, names, warm};
use crate::peers::Peer;
use crate::report::Unit::{Bytes, Seconds};
use crate::report::{LINEAR, Report, fastest, grouped};
use crate::stage::Stage;

pub fn run(stage: &Stage) -> Report {
    let mut report = Report::default();
    let (small, winner) = measure(stage, &stage.peers, 100_000, 7, &mut report);
    // The slower peers would take minutes.
    let winner = stage.peers.iter().position(|peer| Some(peer.name) == winner);
    let peers = winner.map_or(&[][..], |index| &stage.peers[index..=index]);
    let (large, _) = measure(stage, peers, 1_000_000, 3, &mut report);
    report.ratio("Growth to 1,000,000 rows", Seconds, large, Some(("100,000 rows", small)), LINEAR);
    report
}

/// Returns our time and the name of the fastest peer.
fn measure(
    stage: &Stage,
    peers: &[Peer],
    rows: u32,
    turns: usize,
    report: &mut Report,
) -> (f64, Option<&'static str>) {
    let (login, read) = (&stage.items.database.read, stage.items.all(rows));
    let mut servers: Vec<_> = peers.iter().map(|peer| peer.serve(login)).collect();
    let mut ours = stage.serve(login, UNCAPPED);
    ours.query("SELECT 1").outcome().ok();
    let idle = ours.resident_bytes();

    let each = peers.iter().zip(&mut servers);
    let mut all: Vec<_> = each.map(|(peer, server)| Contender::peer(peer, server, &read)).collect();
    all.push(Contender::query_sql("ours", &mut ours, &read));
    all.push(Contender::psql(login, &read.sql, |output| read.check_names(output)));
    all.push(Contender::pgbench("pgbench", login, &read.sql));
    warm(&mut all, 1);
    let (times, names) = (medians(&mut all, turns, 1), names(&all));
    drop(all);

    let [.., time, psql, _] = times[..] else { unreachable!() };
    let (work, peer) = (format!("{} rows", grouped(rows)), fastest(peers, &times));
    report.ratio(&work, Seconds, time, peer, 0.3);
    report.ratio(&work, Seconds, time, Some(("psql", psql)), 1.5);
    report.medians(&work, Seconds, &names, &times);

    let (above_idle, json) = (ours.peak_bytes() - idle, read.rows().len() as f64);
    let work = format!("{work}, peak memory");
    report.ratio(&format!("{work} above idle"), Bytes, above_idle, Some(("`rows`", json)), 3.0);
    let peaks: Vec<_> = servers.iter().chain([&ours]).map(|server| server.peak_bytes()).collect();
    report.medians(&work, Bytes, &names, &peaks);
    (time, peer.map(|(name, _)| name))
}
