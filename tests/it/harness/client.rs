//! An MCP client on stdio. Its methods take `&self`, so threads can share one.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};

use super::message::LEGACY;
use super::outcome::Outcome;
use super::program::{Finished, binary, signal};
use super::wait::{PATIENCE, wait_for, wait_until};

/// A server process, killed on drop.
pub struct Client {
    child: Child,
    stdin: Mutex<Option<ChildStdin>>,
    stdout: Arc<Lines>,
    stderr: Arc<Lines>,
    next_id: AtomicU64,
}

impl Client {
    /// Starts `serve -dsn` with more flags, and shakes hands.
    pub fn with_dsn(dsn: &str, flags: &[&str]) -> Self {
        Self::connect(binary().args(["serve", "-dsn", dsn]).args(flags))
    }

    /// Starts a server and shakes hands on revision 2025-11-25.
    pub fn connect(command: &mut Command) -> Self {
        let client = Self::spawn(command);
        client.initialize("2025-11-25", json!({}));
        client
    }

    /// Starts a server and sends nothing.
    pub fn spawn(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self {
            stdin: Mutex::new(child.stdin.take()),
            stdout: Lines::collect(child.stdout.take().unwrap()),
            stderr: Lines::collect(child.stderr.take().unwrap()),
            child,
            next_id: AtomicU64::new(1),
        }
    }

    /// Shakes hands and returns the server's result.
    pub fn initialize(&self, revision: &str, capabilities: Value) -> Value {
        let info = json!({"name": "tests", "version": "1"});
        let params =
            json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": info});
        let mut response = self.request("initialize", params);
        self.notify("notifications/initialized", json!({}));
        response["result"].take()
    }

    /// The tools of `tools/list`.
    pub fn instructions(&self) -> String {
        self.initialize(LEGACY, json!({}))["instructions"].as_str().unwrap().into()
    }

    pub fn tools(&self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Outcome {
        self.call("query_sql", json!({"sql": sql}))
    }

    #[track_caller]
    pub fn execute_for_good(&self, sql: &str) -> Outcome {
        self.call("execute_sql", json!({"sql": sql, "no_undo": true}))
    }

    #[track_caller]
    pub fn execute(&self, sql: &str) -> Outcome {
        self.call("execute_sql", json!({"sql": sql}))
    }

    /// Calls a tool. `arguments` is a [`Value`], or JSON text where the spelling matters.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: impl ToString) -> Outcome {
        let started = Instant::now();
        let outcome = self.outcome(self.start(tool, arguments));
        // On a very busy machine, a job can outlast the default of `answer_within`.
        match started.elapsed().as_secs() >= 45 && outcome.text.starts_with(r#"{"job":"#) {
            true => self.call("job", json!({"id": outcome.ok()["job"]})),
            false => outcome,
        }
    }

    /// Sends a call and returns its id, for [`Client::outcome`] or [`Client::cancel`].
    pub fn start(&self, tool: &str, arguments: impl ToString) -> u64 {
        let (name, arguments) = (json!(tool), arguments.to_string());
        self.send_request("tools/call", format!(r#"{{"name":{name},"arguments":{arguments}}}"#))
    }

    #[track_caller]
    pub fn outcome(&self, id: u64) -> Outcome {
        Outcome::from_response(&self.response(id).line)
    }

    pub fn cancel(&self, id: u64) {
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    /// Sends a request and returns the whole response.
    #[track_caller]
    pub fn request(&self, method: &str, params: impl ToString) -> Value {
        self.response(self.send_request(method, params)).json()
    }

    pub fn send_request(&self, method: &str, params: impl ToString) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (method, params) = (json!(method), params.to_string());
        self.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":{method},"params":{params}}}"#));
        id
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends any bytes, and a newline.
    pub fn send(&self, line: impl AsRef<[u8]>) {
        let line = [line.as_ref(), b"\n"].concat();
        let written = self.stdin.lock().unwrap().as_mut().expect("open input").write_all(&line);
        written.unwrap_or_else(|error| panic!("{error}; the server logged:\n{}", self.stderr()));
    }

    /// Waits for the response to one request.
    #[track_caller]
    pub fn response(&self, id: u64) -> Message {
        self.take(|message| message.answers == Some(id))
    }

    /// Waits for the oldest message that nothing has taken yet.
    #[track_caller]
    pub fn receive(&self) -> Value {
        self.take(|_| true).json()
    }

    #[track_caller]
    fn take(&self, wanted: impl Fn(&Message) -> bool) -> Message {
        let message = self.stdout.take(wanted);
        let Some(message) = message else {
            panic!("no answer came; the server logged:\n{}", self.stderr())
        };
        message
    }

    /// What the server has logged so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends the server a signal, such as `TERM` or `KILL`.
    pub fn signal(&self, name: &str) {
        signal(self.pid(), name);
    }

    pub fn close_input(&self) {
        self.stdin.lock().unwrap().take();
    }

    /// Ends the input and waits for the exit.
    pub fn finish(self) -> Finished {
        self.close_input();
        self.wait()
    }

    /// Waits for the exit. The result's `stdout` holds the messages that nothing has taken.
    pub fn wait(mut self) -> Finished {
        let status = wait_for("the server exits", || self.child.try_wait().unwrap());
        wait_until("its output ends", || self.stdout.ended() && self.stderr.ended());
        Finished { code: status.code(), stdout: self.stdout.text(), stderr: self.stderr() }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One line from the server.
pub struct Message {
    pub line: String,
    /// When its last byte was read, before any parsing.
    pub received: Instant,
    answers: Option<u64>,
}

impl Message {
    fn new(line: String) -> Self {
        #[derive(Deserialize)]
        struct Envelope {
            id: u64,
            method: Option<String>,
        }
        let received = Instant::now();
        let envelope = serde_json::from_str::<Envelope>(&line).ok();
        let response = envelope.filter(|envelope| envelope.method.is_none());
        Self { line, received, answers: response.map(|response| response.id) }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.line).unwrap_or_else(|error| panic!("{error}: {}", self.line))
    }
}

/// The lines of a pipe, read as they come so that the server never blocks on it.
#[derive(Default)]
struct Lines {
    state: Mutex<Received>,
    changed: Condvar,
}

#[derive(Default)]
struct Received {
    messages: Vec<Message>,
    ended: bool,
}

impl Lines {
    fn collect(pipe: impl Read + Send + 'static) -> Arc<Self> {
        let lines = Arc::new(Self::default());
        let shared = Arc::clone(&lines);
        thread::spawn(move || {
            for line in BufReader::with_capacity(1 << 16, pipe).lines().map_while(Result::ok) {
                let message = Message::new(line);
                shared.state.lock().unwrap().messages.push(message);
                shared.changed.notify_all();
            }
            shared.state.lock().unwrap().ended = true;
            shared.changed.notify_all();
        });
        lines
    }

    fn take(&self, wanted: impl Fn(&Message) -> bool) -> Option<Message> {
        let pending = |state: &mut Received| !state.ended && !state.messages.iter().any(&wanted);
        let state = self.state.lock().unwrap();
        let (mut state, _) = self.changed.wait_timeout_while(state, PATIENCE, pending).unwrap();
        let position = state.messages.iter().position(&wanted)?;
        Some(state.messages.remove(position))
    }

    fn text(&self) -> String {
        let state = self.state.lock().unwrap();
        state.messages.iter().flat_map(|message| [&message.line, "\n"]).collect()
    }

    fn ended(&self) -> bool {
        self.state.lock().unwrap().ended
    }
}
