//! MCP over HTTP and HTTPS.

mod cancellation;
mod crowds;
mod listening;
mod refusals;
mod sessions;
mod slow_clients;
mod straza;

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::{HttpServer, PATIENCE, Post, TOKEN, request};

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

fn open(server: &HttpServer, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // The server may refuse before it has read all.
    let _ = stream.write_all(bytes.as_bytes());
    stream
}

/// What the server sends before it closes the connection.
fn last_words(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    let error = stream.read_to_end(&mut bytes).err().map(|error| error.kind());
    assert!(matches!(error, None | Some(ErrorKind::ConnectionReset)), "still open: {error:?}");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The start of a request, to which its length, an empty line and its body have to be added.
fn head() -> String {
    format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         Authorization: Bearer {TOKEN}\r\n"
    )
}

/// A whole request as it goes over the wire.
fn raw(message: &Value) -> String {
    format!("{}Content-Length: {}\r\n\r\n{message}", head(), message.to_string().len())
}
