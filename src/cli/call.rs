//! `call`: one message through the same path as a client's.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::output::{print, print_error};
use super::source::Source;
use super::start::start;
use super::table;
use crate::base::json::{Json, Kind};
use crate::base::text;
use crate::config::is_credential;
use crate::mcp::{self, Client, Endpoint, Revision};
use crate::server::Purpose;

const LAST_ANSWER: Duration = Duration::from_secs(3);

/// A `tools/call` message.
pub struct Request(String);

impl Request {
    pub fn new(tool: &str, arguments: &str) -> Result<Self, String> {
        if is_credential(tool) {
            return Err("call takes a tool's name. A connection string goes after -dsn.".into());
        }
        if !Json::parse(arguments.as_bytes()).is_ok_and(|json| json.kind() == Kind::Object) {
            return Err(
                r#"the arguments must be one JSON object, such as '{"table": "books"}'."#.into()
            );
        }
        let params = format!(r#"{{"name":{},"arguments":{arguments}}}"#, json!(tool));
        Ok(Self(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)))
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
    mcp::receive(endpoint, &mut client, request.0.as_bytes(), &outlet).await;
    let reply = tokio::select! {
        reply = replies.recv() => reply,
        () = stop => {
            // We still wait for the answer, since it says whether a write was applied.
            endpoint.interrupt();
            timeout(LAST_ANSWER, replies.recv()).await.unwrap_or_default()
        }
    };
    endpoint.shut_down().await;
    // Not `Json::parse`: that limits the nesting of what clients send.
    let reply = reply.map(|reply| reply.json.into_vec()).unwrap_or_default();
    let reply = serde_json::from_slice(&reply).ok().map(Json::borrow);
    let result = reply.and_then(|reply| reply.get("result"));
    match result.and_then(|result| result.get("structuredContent")) {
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
