//! What a server costs before it does any work: time to start, idle memory, and size.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::driver::Server;
use crate::harness::{Config, Folder};
use crate::measure::{Contender, median, medians, names, warm};
use crate::report::Unit::{Bytes, Count, Seconds};
use crate::report::{Report, fastest};
use crate::stage::Stage;

pub fn run(stage: &Stage) -> Report {
    let mut report = Report::default();
    let (login, read) = (&stage.items.database.read, stage.items.by_key());
    let mut all = Vec::from_iter(
        stage
            .peers
            .iter()
            .map(|peer| Contender::new(peer.name, || time_to_list(peer.serve(login), peer.tool))),
    );
    all.push(Contender::new("ours", || time_to_list(stage.serve(login, ""), "query_sql")));
    warm(&mut all, 1);
    let times = medians(&mut all, 11, 1);
    let work = "Start to the first `tools/list` answer";
    report.ratio(work, Seconds, times[stage.peers.len()], fastest(&stage.peers, &times), 0.7);
    report.medians(work, Seconds, &names(&all), &times);

    let mut servers = Vec::new();
    for peer in &stage.peers {
        let server = servers.push_mut(peer.serve(login));
        read.check_names(&server.call(peer.tool, &json!({"sql": read.sql})).line);
    }
    read.check_ours()(&servers.push_mut(stage.serve(login, "")).query(&read.sql));
    sleep(Duration::from_secs(1));
    let resident: Vec<_> = servers.iter().map(Server::resident_bytes).collect();
    let work = "Idle memory, a second after one read";
    report.limit(work, Bytes, resident[stage.peers.len()], 7.5e6);
    report.medians(work, Bytes, &names(&all), &resident);
    report.limit("The binary", Bytes, stage.binary.metadata().unwrap().len() as f64, 10e6);
    let mut labels = names(&all);
    labels.push("ours with every tool".into());
    let (imports, exports) = (Folder::new(), Folder::new());
    let (imports, exports) = (imports.path().display(), exports.path().display());
    let every_tool = format!("-ddl -bulk-rows 100000 -imports {imports} -exports {exports}");
    servers.push(stage.serve(&stage.items.database.write, &every_tool));
    let size = |server: &mut Server| server.request("tools/list", json!({})).line.len() as f64;
    let sizes = Vec::from_iter(servers.iter_mut().map(size));
    report.limit("Bytes of `tools/list`, read-only", Count, sizes[stage.peers.len()], 7000.0);
    report.limit("With every tool", Count, sizes[stage.peers.len() + 1], 18_000.0);
    report.medians("Bytes of `tools/list`", Count, &labels, &sizes);
    with_catalog(stage, &mut report);
    report
}

/// Each tool of the catalog has its statement planned before the first answer.
fn with_catalog(stage: &Stage, report: &mut Report) {
    let database = stage.database("CREATE TABLE t (id int PRIMARY KEY, name text)");
    let (mut statements, mut tools) = (String::new(), json!({}));
    for number in 0..1000 {
        let name = format!("tool_{number}");
        statements += &format!("-- name: {name}\nSELECT name, {number} FROM t WHERE id = $1\n");
        let params = json!([{"name": "id", "description": "The key."}]);
        tools[name] = json!({"description": "Finds a name.", "mode": "read", "databases": ["db"],
            "login": "read", "params": params});
    }
    let config = Config::new(&database).catalog(&statements, tools);
    let mut command = stage.command(&config, &["serve"]);
    let sessions = || {
        // A backend reports its session as it exits.
        sleep(Duration::from_millis(300));
        let count =
            format!("SELECT sessions FROM pg_stat_database WHERE datname = '{}'", database.name);
        stage.cluster.sql(&count).parse::<f64>().unwrap()
    };
    let times = (0..5).map(|_| time_to_list(Server::start(&mut command), "tool_999"));
    report.limit("A start with 1,000 catalog tools", Seconds, median(times.collect()), 1.0);
    let before = sessions();
    time_to_list(Server::start(&mut command), "tool_999");
    report.limit("Its backends, for two logins", Count, sessions() - before, 2.0);
}

fn time_to_list(mut server: Server, tool: &str) -> f64 {
    let answer = server.request("tools/list", json!({}));
    let seconds = server.started.elapsed().as_secs_f64();
    assert!(answer.line.contains(&format!("\"{tool}\"")), "{:.500}", answer.line);
    seconds
}
