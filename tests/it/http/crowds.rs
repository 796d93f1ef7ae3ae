//! More clients and requests than the server has descriptors or memory for.

use std::io::{Read, Write};

use serde_json::json;

use super::{last_words, open, ping, raw};
use crate::harness::{
    Config, Database, HttpServer, Post, Transport, each, request, tool_call, wait_for, wait_until,
};

#[test]
fn more_writers_than_descriptors_queue_and_each_has_its_audit_line() {
    let db = Database::new("CREATE TABLE t (id int)");
    let config = Config::new(&db).set("audit", "audit.log").set("limits.timeout", "10m");
    let server = HttpServer::with_descriptors(&config, Transport::Http1, 256);
    let insert = raw(&tool_call(1, "insert_rows", json!({"table": "t", "rows": [{"id": 1}]})));
    // The lock keeps the first calls from ending before the last client has come.
    let lock = db.psql.hold("BEGIN; LOCK t");
    let mut clients: Vec<_> = (0..250).map(|_| open(&server, &insert)).collect();
    wait_until("the calls pile up", || db.backends("wait_event_type = 'Lock'") > 1);
    drop(lock);
    for client in &mut clients {
        let mut status = [0; 12];
        client.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
    }
    assert_eq!(db.sql("SELECT count(*) FROM t"), "250");
    assert_eq!(config.folder.read("audit.log").matches(r#""outcome":"ok""#).count(), 250);
}

#[test]
fn connections_that_say_nothing_give_way_to_one_that_does() {
    let db = Database::new("");
    let config = Config::new(&db).set("databases.db.max_connections", 2);
    each(Transport::COMMON, |transport| {
        let server = HttpServer::with_descriptors(&config, transport, 128);
        let mut link = server.connect();
        // This request has 10 s to end, as long as the silent ones would have without a crowd.
        let clock = link.send(Post { never_ends: true, ..ping() });
        let silent: Vec<_> = (0..125).map(|_| open(&server, "")).collect();
        assert_eq!(server.post(ping()).status, 200);
        assert!(!clock.is_answered());
        assert_eq!(last_words(silent.into_iter().next().unwrap()), "");
    });
}

fn large_ping(bytes: usize) -> Post {
    request(1, "ping", json!({"padding": "x".repeat(bytes)})).into()
}

#[test]
fn too_many_unfinished_requests_lose_the_oldest_and_keep_nobody_out() {
    let db = Database::new("");
    let server = HttpServer::start(&Config::new(&db), Transport::Http2);
    let (mut link, endless) = (server.connect(), Post { never_ends: true, ..large_ping(20_000) });
    let mut unfinished: Vec<_> = (0..500).map(|_| link.send(endless.clone())).collect();
    let first = wait_for("one is refused", || unfinished.iter().position(|it| it.is_answered()));
    let refused = unfinished.remove(first).response();
    assert_eq!((refused.status, refused.header("retry-after")), (503, Some("1")));
    assert_eq!(link.send(ping()).response().status, 200);
    assert_eq!(server.post(ping()).status, 200);
}

#[test]
fn more_large_bodies_than_there_is_room_for_take_turns() {
    let db = Database::new("");
    let server = HttpServer::start(&Config::new(&db), Transport::Http2);
    // A body of unknown length takes room for a whole mebibyte.
    let (mut link, post) = (server.connect(), Post { is_chunked: true, ..large_ping(150_000) });
    let all: Vec<_> = (0..80).map(|_| link.send(post.clone())).collect();
    all.into_iter().for_each(|pending| assert_eq!(pending.response().status, 200));
}

#[test]
fn refusals_that_nobody_reads_are_not_kept_without_bound() {
    let db = Database::new("");
    let server = HttpServer::start(&Config::new(&db), Transport::Http2);
    // The preface, and settings that allow no byte of any answer's body.
    let mut bytes =
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\x06\x04\0\0\0\0\0\0\x04\0\0\0\0".to_vec();
    for stream in (1..1000_u32).step_by(2) {
        // A whole request, `GET /` with no token.
        bytes.extend([&[0, 0, 3, 1, 5][..], &stream.to_be_bytes(), &[0x82, 0x86, 0x84]].concat());
    }
    let _deaf = [(); 3].map(|()| {
        let mut stream = open(&server, "");
        stream.write_all(&bytes).unwrap();
        stream
    });
    wait_until("a refusal is its headers alone", || {
        let refused = server.post(ping().token("wrong"));
        refused.status == 401 && refused.body.is_empty()
    });
    assert_eq!(server.post(ping()).json()["result"], json!({}));
}
