//! Clients that send or read too slowly, or that speak no HTTP. The server gives each 10 s, so a
//! test starts all its cases before it waits for one.

use std::io::Write;
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::{head, last_words, open, ping};
use crate::harness::{
    Config, Database, HttpServer, Post, Transport, each, sql_call, tool_call, wait_until,
};

#[test]
fn a_request_that_never_ends_loses_its_connection() {
    let db = Database::new("");
    let [plain, tls] = Transport::COMMON.map(|it| HttpServer::start(&Config::new(&db), it));
    let head = head();
    let cases = [
        (&plain, String::new(), ""),
        (&plain, head.clone(), ""),
        (&plain, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(), ""),
        (&plain, "hello\r\n\r\n".into(), "HTTP/1.1 400"),
        (&plain, format!("{head}Long: {}", "x".repeat(70_000)), "HTTP/1.1 431"),
        (&plain, format!("{head}Content-Length: 9\r\n\r\n{{"), "HTTP/1.1 408"),
        (&plain, format!("{head}Content-Length: 9000000000\r\n\r\n"), "HTTP/1.1 413"),
        (&plain, format!("{head}Transfer-Encoding: chunked\r\n\r\nzz\r\n"), "HTTP/1.1 400"),
        (&tls, String::new(), ""),
        (&tls, "\x16\x03\x01".into(), ""),
        (&tls, format!("{head}\r\n"), "\x15"),
    ];
    let streams = cases.map(|(server, bytes, start)| (start, open(server, &bytes)));
    let idle = tls.connect();
    let mut dripping = open(&plain, &format!("{head}Slow: "));
    each([&plain, &tls].map(|server| server.post(ping()).status), |it| assert_eq!(it, 200));
    wait_until("dripping headers are cut off", || {
        thread::sleep(Duration::from_millis(200));
        dripping.write_all(b"x").is_err()
    });
    each(streams, |(start, stream)| {
        let words = last_words(stream);
        assert!(words.starts_with(start), "{words:?}");
    });
    wait_until("an idle connection closes", || idle.is_closed());
}

#[test]
fn an_answer_that_is_never_read_is_dropped_and_frees_its_places() {
    let db = Database::new("");
    let config = Config::new(&db).set("limits.bytes", 1 << 26).set("limits.timeout", "10m");
    let servers = Transport::COMMON.map(|transport| HttpServer::start(&config, transport));
    // More than sockets buffer, and a batch holds a place for each member until all have left.
    let quick = tool_call(1, "query_sql", json!({}));
    let mut batch = vec![quick.clone(); 255];
    batch.push(sql_call(1, "SELECT repeat('x', 30000000)"));
    let unread = servers.each_ref().map(|server| {
        let unread = server.connect().send(Post::bare(json!(batch))).head();
        assert_eq!(server.post(quick.clone()).status, 429);
        unread
    });
    for (server, mut unread) in servers.iter().zip(unread) {
        wait_until("the places are free", || server.post(quick.clone()).status == 200);
        let end = std::iter::repeat_with(|| unread.read()).find(|more| !matches!(more, Ok(true)));
        assert!(end.unwrap().is_err(), "a cut answer must not pass for a whole one");
    }
}

#[test]
fn a_call_may_take_longer_than_a_client_may() {
    let db = Database::new("");
    let servers = Transport::COMMON.map(|it| HttpServer::start(&Config::new(&db), it));
    let call = sql_call(1, "SELECT repeat('x', 1000000) FROM pg_sleep(11)");
    for pending in servers.each_ref().map(|server| server.connect().send(call.clone())) {
        assert!(pending.response().outcome().rows() == json!([["x".repeat(1_000_000)]]));
    }
}
