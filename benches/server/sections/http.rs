//! Many HTTP clients at once on few database connections.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::driver::{Answer, REVISION, Server, introduction, request};
use crate::harness::{Config, TOKEN, free_port, wait_until};
use crate::measure::median;
use crate::report::Report;
use crate::report::Unit::{Bytes, Count, Seconds};
use crate::stage::Stage;

const CLIENTS: usize = 200;
const CONNECTIONS: usize = 10;
/// Per client, alternately with and without a fresh backend.
const CALLS: usize = 20;

pub fn run(stage: &Stage) -> Report {
    let (database, port) = (&stage.items.database, free_port());
    let config = Config::new(database)
        .set("listen", format!("127.0.0.1:{port}"))
        .set("databases.db", json!({"login": {"dsn_env": "DB_READ_DSN"}}))
        .set("databases.db.max_connections", CONNECTIONS);
    // Making the harness's command writes the files.
    config.command(&[]);
    let mut command = Command::new(&stage.binary);
    command.arg("serve").env_clear().envs(&config.env).current_dir(config.folder.path());
    let server = Server::spawn(&mut command);
    wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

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

/// One kept HTTP/1.1 connection with an MCP session.
struct Client {
    stream: BufReader<TcpStream>,
    session_header: String,
    last_id: u64,
}

impl Client {
    fn connect(port: u16) -> Self {
        let stream = BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
        let mut client = Self { stream, session_header: String::new(), last_id: 0 };
        client.post("initialize", introduction());
        client
    }

    fn post(&mut self, method: &str, params: Value) -> Answer {
        self.last_id += 1;
        let body = request(self.last_id, method, params).to_string();
        let message = format!(
            "POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {TOKEN}\r\n\
             accept: application/json, text/event-stream\r\ncontent-type: application/json\r\n\
             mcp-protocol-version: {REVISION}\r\n{}content-length: {}\r\n\r\n{body}",
            self.session_header,
            body.len()
        );
        let sent = Instant::now();
        self.stream.get_mut().write_all(message.as_bytes()).unwrap();
        let mut length = None;
        for line in (&mut self.stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()) {
            match line.split_once(": ") {
                Some(("content-length", value)) => length = value.parse().ok(),
                Some(("mcp-session-id", _)) => self.session_header = line + "\r\n",
                _ => {}
            }
        }
        let mut body = vec![0; length.expect("the answer has a length")];
        self.stream.read_exact(&mut body).unwrap();
        Answer { seconds: sent.elapsed().as_secs_f64(), line: String::from_utf8(body).unwrap() }
    }
}
