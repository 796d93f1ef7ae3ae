//! MCP over HTTP and HTTPS.

mod cancellation;
mod listening;
mod refusals;
mod sessions;
mod slow_clients;
mod straza;

use serde_json::{Value, json};

use crate::harness::{HttpServer, Post, request};

const SESSION: &str = "mcp-session-id";

fn ping() -> Post {
    request(1, "ping", json!({})).into()
}

/// Shakes hands, and returns the session id.
fn open_session(server: &HttpServer, revision: &str, capabilities: Value) -> String {
    let params = json!({"protocolVersion": revision, "capabilities": capabilities});
    let welcome = server.post(Post::bare(request(0, "initialize", params)));
    welcome.header(SESSION).unwrap().into()
}
