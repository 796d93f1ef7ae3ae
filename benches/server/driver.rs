//! The one MCP client for every server. It has no thread, and parses nothing while the clock runs.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{Folder, Outcome};
use crate::stage::proc_bytes;

/// The latest revision that every peer speaks.
pub const REVISION: &str = "2025-06-18";

/// Holds the servers' log, and serves as their home.
pub static SCRATCH: LazyLock<Folder> = LazyLock::new(Folder::new);

/// A server process, killed on drop.
pub struct Server {
    pub started: Instant,
    child: Child,
    stdout: BufReader<ChildStdout>,
    /// Kept between calls, so that it does not grow while the clock runs.
    line: Vec<u8>,
    last_id: u64,
}

pub struct Answer {
    /// From before the write of the request to the arrival of the whole line.
    pub seconds: f64,
    pub line: String,
}

impl Answer {
    /// Reads an answer of our own server.
    pub fn outcome(&self) -> Outcome {
        Outcome::from_response(&self.line)
    }
}

impl Server {
    /// Starts a server and shakes hands.
    pub fn start(command: &mut Command) -> Self {
        let mut server = Self::spawn(command);
        server.request("initialize", introduction());
        server.notify("notifications/initialized", json!({}));
        server
    }

    pub fn spawn(command: &mut Command) -> Self {
        let log = File::options().create(true).append(true).open(SCRATCH.path().join("log"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.unwrap());
        let started = Instant::now();
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let stdout = BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
        Self { started, child, stdout, line: Vec::new(), last_id: 0 }
    }

    pub fn query(&mut self, sql: &str) -> Answer {
        self.call("query_sql", &json!({"sql": sql}))
    }

    /// A job that answers with a handle is followed to its end.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Answer {
        let answer = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        if answer.seconds < 45.0 || !answer.line.contains(r#""status":"running""#) {
            return answer;
        }
        let rest = self.call("job", &json!({"id": answer.outcome().ok()["job"]}));
        Answer { seconds: answer.seconds + rest.seconds, ..rest }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Answer {
        let sent = self.send_request(method, params);
        self.answer(sent)
    }

    /// Sends the same call so many times before it reads an answer. Each counts from the first send.
    pub fn call_at_once(&mut self, calls: usize, tool: &str, arguments: &Value) -> Vec<Answer> {
        let params = json!({"name": tool, "arguments": arguments});
        let sent =
            Vec::from_iter((0..calls).map(|_| self.send_request("tools/call", params.clone())));
        (0..calls).map(|_| self.answer(sent[0])).collect()
    }

    fn answer(&mut self, sent: Instant) -> Answer {
        self.line.clear();
        self.stdout.read_until(b'\n', &mut self.line).unwrap();
        let seconds = sent.elapsed().as_secs_f64();
        assert!(self.line.ends_with(b"\n"), "a server has ended:\n{}", SCRATCH.read("log"));
        Answer { seconds, line: str::from_utf8(&self.line).unwrap().into() }
    }

    /// Starts a call that would take long, and cancels it. It gets no answer.
    pub fn call_and_cancel(&mut self, tool: &str, arguments: &Value) {
        self.send_request("tools/call", json!({"name": tool, "arguments": arguments}));
        self.request("ping", json!({}));
        self.notify("notifications/cancelled", json!({"requestId": self.last_id - 1}));
    }

    fn send_request(&mut self, method: &str, params: Value) -> Instant {
        self.last_id += 1;
        self.send(request(self.last_id, method, params))
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    fn send(&mut self, message: Value) -> Instant {
        let line = format!("{message}\n");
        let sent = Instant::now();
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        sent
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn resident_bytes(&self) -> f64 {
        proc_bytes(&format!("{}/status", self.child.id()), "VmRSS")
    }

    pub fn peak_bytes(&self) -> f64 {
        proc_bytes(&format!("{}/status", self.child.id()), "VmHWM")
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.id())).unwrap().count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

/// The parameters of `initialize`.
pub fn introduction() -> Value {
    let info = json!({"name": "benchmark", "version": "1"});
    json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": info})
}
