//! `call`: one message through the same path as a client's.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::output::{print, print_error};
use super::source::Source;
use super::start::start;
use super::{rows, table};
use crate::base::json::{Json, Kind};
use crate::base::text;
use crate::config::is_credential;
use crate::db::Format;
use crate::mcp::{self, Client, Endpoint, Reply, ReplyKind, Revision};
use crate::server::Purpose;

const LAST_ANSWER: Duration = Duration::from_secs(3);

pub struct Request {
    /// A `tools/call`.
    message: String,
    format: Option<Format>,
}

impl Request {
    pub fn new(tool: &str, arguments: &str, format: Option<Format>) -> Result<Self, String> {
        if is_credential(tool) {
            return Err("call takes a tool's name. A connection string goes after -dsn.".into());
        }
        if !Json::parse(arguments.as_bytes()).is_ok_and(|json| json.kind() == Kind::Object) {
            return Err(
                r#"the arguments must be one JSON object, such as '{"table": "books"}'."#.into()
            );
        }
        let meta = if io::stderr().is_terminal() { r#","_meta":{"progressToken":1}"# } else { "" };
        let params = format!(r#"{{"name":{},"arguments":{arguments}{meta}}}"#, json!(tool));
        Ok(Self {
            message: format!(
                r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#
            ),
            format,
        })
    }
}

pub fn run(source: Source, request: &Request) -> bool {
    start(source, Purpose::Once, async |started, stop| {
        let Some(client) = started.client() else { return false };
        call(&started.endpoint, client, request, stop).await
    })
}

async fn call(
    endpoint: &Arc<Endpoint>,
    mut client: Client,
    request: &Request,
    stop: impl Future<Output = ()>,
) -> bool {
    client.handshake.revision = Revision::November2025;
    let (outlet, mut replies) = mpsc::channel(1);
    mcp::receive(endpoint, &mut client, request.message.as_bytes(), &outlet).await;
    let reply = tokio::select! {
        reply = answer(&mut replies) => reply,
        () = stop => {
            // We still wait for the answer, since it says whether a write was applied.
            endpoint.interrupt();
            timeout(LAST_ANSWER, answer(&mut replies)).await.unwrap_or_default()
        }
    };
    endpoint.shut_down().await;
    // Not `Json::parse`: that limits the nesting of what clients send.
    let reply = reply.map(|reply| reply.json.into_vec()).unwrap_or_default();
    let reply = serde_json::from_slice(&reply).ok().map(Json::borrow);
    let result = reply.and_then(|reply| reply.get("result"));
    match result.and_then(|result| result.get("structuredContent")) {
        Some(answer) if let Some(format) = request.format => rows::print(answer, format),
        Some(answer) if io::stdout().is_terminal() => print(&table::render(answer)),
        Some(answer) => print(answer.text()),
        None => {
            let text =
                result.and_then(|result| result.get("content")?.list()?.first()?.get("text"));
            let text = text.or_else(|| reply?.get("error")?.get("message")).and_then(Json::string);
            print_error(&text::printable(text.as_deref().unwrap_or("interrupted")));
            false
        }
    }
}

/// Shows the call's progress on one line of the terminal, which is erased before the answer.
async fn answer(replies: &mut mpsc::Receiver<Reply>) -> Option<Reply> {
    let mut has_line = false;
    loop {
        let reply = replies.recv().await;
        if std::mem::replace(&mut has_line, true) {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
        match reply {
            Some(Reply { kind: ReplyKind::Progress, json, .. }) => {
                let notification: Value =
                    serde_json::from_slice(&json.into_vec()).unwrap_or_default();
                // The terminal cuts a line that is too long, where it would otherwise start another.
                let _ = write!(
                    io::stderr(),
                    "\x1b[?7l{}\x1b[?7h",
                    progress_line(&notification["params"])
                );
            }
            reply => return reply,
        }
    }
}

/// Without a total, a mark moves along the bar.
fn progress_line(params: &Value) -> String {
    const WIDTH: u64 = 20;
    let progress = params["progress"].as_u64().unwrap_or(0);
    let is_filled = |place: u64| match params["total"].as_u64() {
        Some(total) => (place + 1) * total <= progress * WIDTH,
        None => place == progress % WIDTH,
    };
    let bar = String::from_iter((0..WIDTH).map(|place| if is_filled(place) { '#' } else { '-' }));
    format!("[{bar}] {}", text::printable(params["message"].as_str().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_fills_with_the_rows_and_a_message_cannot_steer_the_terminal() {
        let line = progress_line(&json!({"progress": 25, "total": 100, "message": "a\u{1b}"}));
        assert_eq!(line, "[#####---------------] a\\u{1b}");
    }
}
