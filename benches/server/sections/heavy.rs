//! Queries that take long enough to notice: grouping, sorting and joining three million rows.

use serde_json::json;

use crate::driver::{Answer, Server};
use crate::harness::Login;
use crate::measure::{Contender, medians, names, warm};
use crate::report::Unit::Seconds;
use crate::report::{Report, fastest};
use crate::stage::Stage;

/// `shipped` is set on all but the newest rows, which the planner takes to be spread evenly.
const SALES: &str = "CREATE UNLOGGED TABLE sale AS
      SELECT id, 1 + id * 7919::int8 % 100000 AS customer, 'region-' || id % 12 AS region,
        id * 104729::int8 % 1000003 AS amount, id <= 2990000 AS shipped
      FROM generate_series(1, 3000000) id;
    ALTER TABLE sale ADD PRIMARY KEY (id)";

const GROUPED: &str = "SELECT region, count(*), sum(amount) FROM sale GROUP BY region";
const SORTED: &str = "SELECT * FROM sale ORDER BY amount DESC, id";
const JOINED: &str = "SELECT * FROM sale s JOIN sale t ON t.id = s.customer";
/// Under a `LIMIT` the planner walks the key, expecting to meet enough such rows early.
const TEMPTING: &str = "SELECT * FROM sale WHERE NOT shipped ORDER BY id";

const CAP: u32 = 1000;
const CAPS: &str = "-rows 1000 -bytes 1000000";
const TURNS: usize = 5;

pub fn run(stage: &Stage) -> Report {
    let (mut report, database) = (Report::default(), stage.database(SALES));
    let login = &database.read;
    grouped(stage, login, &mut report);
    for (work, sql) in [
        ("Sorted by an unindexed column", SORTED.to_owned()),
        ("Sorted, with a semicolon", format!("{SORTED};\n")),
        ("A self-join", JOINED.to_owned()),
    ] {
        page(stage, login, &format!("{work}, cut at 1,000"), &sql, &mut report);
    }

    // A materialized `WITH` hides the limit from the planner.
    let mut servers = [(); 2].map(|()| stage.serve(login, CAPS));
    let hidden = format!("WITH late AS MATERIALIZED ({TEMPTING}) TABLE late");
    let each = servers.iter_mut().zip([TEMPTING, &hidden]);
    let mut both = Vec::from_iter(each.map(|(server, sql)| ours("", server, sql)));
    warm(&mut both, 1);
    let names = ["ours".into(), "planned without the limit".into()];
    let work = "A `LIMIT` that tempts the planner";
    report.medians(work, Seconds, &names, &medians(&mut both, TURNS, 1));
    report
}

fn grouped(stage: &Stage, login: &Login, report: &mut Report) {
    let peers = stage.peers.iter().map(|peer| (peer.name, peer.tool, peer.serve(login)));
    let mut servers =
        Vec::from_iter(peers.chain([("ours", "query_sql", stage.serve(login, CAPS))]));
    let check = |answer: &Answer| {
        let is_named = |region| answer.line.contains(&format!("region-{region}"));
        assert!((0..12).all(is_named) && answer.line.contains("250000"), "{:.500}", answer.line);
    };
    let mut all = Vec::from_iter(servers.iter_mut().map(|(name, tool, server)| {
        Contender::tool(name, server, tool, json!({"sql": GROUPED}), check)
    }));
    warm(&mut all, 1);
    let times = medians(&mut all, TURNS, 1);
    let work = "`GROUP BY` over 3,000,000 rows";
    report.ratio(work, Seconds, times[stage.peers.len()], fastest(&stage.peers, &times), 1.05);
    report.medians(work, Seconds, &names(&all), &times);
}

/// The first page of `sql`, against the same under a `LIMIT` that the caller wrote, and DBHub's.
fn page(stage: &Stage, login: &Login, work: &str, sql: &str, report: &mut Report) {
    let [mut capped, mut limited] = [(); 2].map(|()| stage.serve(login, CAPS));
    let mut dbhub = stage.peers.iter().find_map(|peer| peer.serve_capped(login, CAP));
    let with_limit = format!("{} LIMIT {CAP}", sql.trim_end_matches([';', '\n']));
    let mut all =
        vec![ours("ours", &mut capped, sql), ours("`LIMIT 1000`", &mut limited, &with_limit)];
    all.extend(dbhub.as_mut().map(|server| {
        let check = |answer: &Answer| {
            let rows = answer.line.matches("region-").count();
            assert!((1000..=2000).contains(&rows), "{:.500}", answer.line);
        };
        Contender::tool("DBHub with `max_rows`", server, "execute_sql", json!({"sql": sql}), check)
    }));
    warm(&mut all, 2);
    let times = medians(&mut all, 2 * TURNS + 1, 1);
    report.ratio(work, Seconds, times[0], Some(("`LIMIT 1000`", times[1])), 1.1);
    report.medians(work, Seconds, &names(&all), &times);
}

fn ours<'a>(name: &str, server: &'a mut Server, sql: &str) -> Contender<'a> {
    let check = |answer: &Answer| assert_eq!(answer.outcome().ok()["rowCount"], CAP);
    Contender::tool(name, server, "query_sql", json!({"sql": sql}), check)
}
