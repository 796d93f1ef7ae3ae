//! Times contenders in turns, so that a slow moment of the machine hits all alike.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::driver::{Answer, SCRATCH, Server};
use crate::harness::{Login, run};
use crate::items::Read;
use crate::peers::Peer;
use crate::stage::pg_program;

/// The time between an agent's calls. It also lets one contender's background work end before
/// the next one's turn.
pub const PAUSE: Duration = Duration::from_millis(50);

pub struct Contender<'a> {
    pub name: String,
    /// Does the work so many times back to back, checks it, and returns the mean in seconds.
    turn: Box<dyn FnMut(usize) -> f64 + 'a>,
}

/// The median of each contender's turns, in seconds. A turn of one call is a paced call.
pub fn medians(contenders: &mut [Contender], turns: usize, calls: usize) -> Vec<f64> {
    let count = contenders.len();
    let mut samples = vec![Vec::new(); count];
    for turn in 0..turns {
        // Each turn starts with another contender.
        for index in (turn..turn + count).map(|index| index % count) {
            sleep(PAUSE);
            samples[index].push((contenders[index].turn)(calls));
        }
    }
    samples.into_iter().map(median).collect()
}

/// Fills caches and pools, and lets just-in-time compilers work.
pub fn warm(contenders: &mut [Contender], calls: usize) {
    for contender in contenders {
        (contender.turn)(calls);
    }
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

impl<'a> Contender<'a> {
    /// `work` happens once, and returns the seconds that it took.
    pub fn new(name: &str, mut work: impl FnMut() -> f64 + 'a) -> Self {
        let turn = move |calls| (0..calls).map(|_| work()).sum::<f64>() / calls as f64;
        Self { name: name.into(), turn: Box::new(turn) }
    }

    pub fn take_turn(&mut self, calls: usize) -> f64 {
        (self.turn)(calls)
    }

    /// Answers are checked after the turn, or the server could rest between calls.
    pub fn tool(
        name: &str,
        server: &'a mut Server,
        tool: &'a str,
        arguments: Value,
        check: impl Fn(&Answer) + 'a,
    ) -> Self {
        let turn = move |calls| {
            let answers: Vec<_> = (0..calls).map(|_| server.call(tool, &arguments)).collect();
            answers.iter().for_each(&check);
            answers.iter().map(|answer| answer.seconds).sum::<f64>() / calls as f64
        };
        Self { name: name.into(), turn: Box::new(turn) }
    }

    pub fn query_sql(name: &str, server: &'a mut Server, read: &Read) -> Self {
        Self::tool(name, server, "query_sql", json!({"sql": read.sql}), read.check_ours())
    }

    pub fn peer(peer: &Peer, server: &'a mut Server, read: &'a Read) -> Self {
        let check = |answer: &Answer| read.check_names(&answer.line);
        Self::tool(peer.name, server, peer.tool, json!({"sql": read.sql}), check)
    }

    /// A whole run of psql that writes the rows to a file, unaligned, which is its fastest form.
    pub fn psql(login: &'a Login, sql: &'a str, check: impl Fn(&str) + 'a) -> Self {
        Self::new("psql", move || {
            let mut psql = pg_program("psql", login);
            psql.args(["-XqAt", "-c", sql, "-o"]).arg(SCRATCH.write("rows", ""));
            let started = Instant::now();
            assert!(psql.status().unwrap().success());
            let seconds = started.elapsed().as_secs_f64();
            check(&SCRATCH.read("rows"));
            seconds
        })
    }

    /// `command` is `pgbench` with any flags.
    pub fn pgbench(command: &'a str, login: &'a Login, sql: &'a str) -> Self {
        let turn = move |calls: usize| {
            let mut pgbench = pg_program("pgbench", login);
            pgbench.args(command.split(' ').skip(1)).args(["-n", "-t", &calls.to_string(), "-f"]);
            let finished = run(pgbench.arg(SCRATCH.write("pgbench.sql", sql)));
            assert_eq!(finished.code, Some(0), "{finished}");
            let rate = finished.stdout.split_once("tps = ").unwrap().1.split(' ').next().unwrap();
            1.0 / rate.parse::<f64>().unwrap()
        };
        Self { name: command.into(), turn: Box::new(turn) }
    }
}

pub fn names(contenders: &[Contender]) -> Vec<String> {
    contenders.iter().map(|contender| contender.name.clone()).collect()
}
