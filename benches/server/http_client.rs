//! The MCP client for HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use serde_json::Value;

use crate::driver::{Answer, REVISION, introduction, request};
use crate::harness::TOKEN;

/// One kept HTTP/1.1 connection with an MCP session.
pub struct Client {
    stream: BufReader<TcpStream>,
    session_header: String,
    last_id: u64,
    pub token: String,
}

impl Client {
    pub fn connect(port: u16) -> Self {
        let stream = BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
        let mut client =
            Self { stream, session_header: String::new(), last_id: 0, token: TOKEN.into() };
        client.post("initialize", introduction());
        client
    }

    pub fn post(&mut self, method: &str, params: Value) -> Answer {
        self.last_id += 1;
        let body = request(self.last_id, method, params).to_string();
        let message = format!(
            "POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {}\r\n\
             accept: application/json, text/event-stream\r\ncontent-type: application/json\r\n\
             mcp-protocol-version: {REVISION}\r\n{}content-length: {}\r\n\r\n{body}",
            self.token,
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
