//! What ends a running call, and what one caller cannot do to another.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use super::{SESSION, last_words, open, open_session, raw};
use crate::harness::{
    Config, Database, HttpServer, LEGACY, Post, Transport, each, modern, notification, sql_call,
    tool_call, wait_until,
};

const SLEEP: &str = "SELECT pg_sleep(600)";
const SLEEPING: &str = "wait_event = 'PgSleep'";

fn patient(db: &Database) -> Config {
    Config::new(db).set("limits.timeout", "10m").other_caller("other")
}

#[test]
fn hanging_up_cancels_the_statement() {
    let db = Database::new("CREATE TABLE t (id int)");
    let read = sql_call(1, SLEEP);
    let write = json!({"sql": "INSERT INTO t SELECT 1 FROM pg_sleep(600)"});
    let write = modern(tool_call(1, "execute_sql", write));
    let posts = [Post::bare(json!([read])), read.clone().into(), modern(read).into(), write.into()];
    each(Transport::COMMON, |transport| {
        let server = HttpServer::start(&patient(&db), transport);
        each(&posts, |post| {
            let mut link = server.connect();
            let pending = link.send(post.clone());
            db.wait_until_sleeping();
            drop(pending);
            db.wait_until_idle();
        });
    });
    assert_eq!(db.sql("TABLE t"), "");
}

#[test]
fn a_legacy_cancel_needs_the_same_token_session_and_id() {
    let db = Database::new("");
    each(Transport::COMMON, |transport| {
        let server = HttpServer::start(&patient(&db), transport);
        let [mine, another] = [(); 2].map(|()| open_session(&server, LEGACY, json!({})));
        let call = Post::from(sql_call(7, SLEEP));
        let pending = server.connect().send(call.clone().with(SESSION, &mine));
        let sessionless = server.connect().send(call);
        wait_until("both sleep", || db.backends(SLEEPING) == 2);
        let cancel = |id: u64| {
            Post::from(notification("notifications/cancelled", json!({"requestId": id})))
                .with(SESSION, &mine)
        };
        let misses = [
            cancel(8),
            cancel(7).token("other"),
            cancel(7).with(SESSION, &another),
            cancel(7).without(SESSION),
        ];
        each(misses, |miss| assert_eq!(server.post(miss).status, 202));
        server.post(sql_call(7, "SELECT pg_sleep(0.2)")).outcome().ok();
        assert_eq!(db.backends(SLEEPING), 2);

        assert_eq!(server.post(cancel(7)).status, 202);
        let ended = pending.response();
        assert_eq!((ended.status, ended.text()), (200, ""));
        assert_eq!(ended.header("content-type"), Some("text/event-stream"));
        assert_eq!(ended.header("x-accel-buffering"), Some("no"));
        assert_eq!(db.backends(SLEEPING), 1);
        drop(sessionless);
        db.wait_until_idle();
    });
}

#[test]
fn a_caller_with_all_its_calls_in_flight_starves_no_other() {
    let db = Database::new("");
    let config = patient(&db).set("databases.db.max_connections", 3);
    let server = HttpServer::start(&config, Transport::Http1);
    let send = |calls| server.connect().send(Post::bare(json!(vec![sql_call(1, SLEEP); calls])));
    let mut flood = vec![send(256)];
    wait_until("the flood runs", || db.backends(SLEEPING) == 2);
    // It needs no connection, so it cannot queue behind the flood.
    let probe = || server.post(tool_call(1, "query_sql", json!({}))).status;
    wait_until("the flood is in flight", || {
        // A probe may have held the last place just when the flood asked for it.
        flood.push(send(1));
        probe() == 429
    });
    for _ in 0..3 {
        server.post(Post::from(sql_call(1, "SELECT 1")).token("other")).outcome().ok();
    }
    drop(flood);
    db.wait_until_idle();
    wait_until("its places are free", || probe() == 200);
}

#[test]
fn sigterm_closes_the_port_and_every_running_call_answers() {
    let db = Database::new("");
    each(Transport::COMMON, |transport| {
        let server = HttpServer::start(&patient(&db), transport);
        let _idle = server.connect();
        let slow = server.connect().send(sql_call(1, SLEEP));
        db.wait_until_sleeping();
        let quick = server.connect().send(sql_call(1, "SELECT pg_sleep(0.5)"));
        wait_until("the second has started", || quick.is_answered() || db.backends(SLEEPING) == 2);
        server.process.signal("TERM");
        wait_until("the port closes", || TcpStream::connect(("127.0.0.1", server.port)).is_err());
        quick.response().outcome().ok();
        slow.response().outcome().error_with("query_rejected", &["cancelled"]);
        let finished = server.process.wait();
        assert_eq!((finished.code, &*finished.stdout), (Some(0), ""), "{finished}");
        wait_until("no connection is left", || db.backends("true") == 0);
    });
}

#[test]
fn hanging_up_after_stray_bytes_cancels_the_statement() {
    let db = Database::new("CREATE TABLE t (id int)");
    let server = HttpServer::start(&patient(&db), Transport::Http1);
    let write = json!({"sql": "INSERT INTO t SELECT 1 FROM pg_sleep(600)"});
    let write = raw(&tool_call(1, "execute_sql", write));
    let long = "x".repeat(500_000);
    each([("\r\n", ""), ("", "\r\n"), (&write, ""), ("x", &long)], |(at_once, later)| {
        let mut stream = open(&server, &format!("{write}{at_once}"));
        db.wait_until_sleeping();
        // The server may close the connection before it has been sent all.
        let _ = stream.write_all(later.as_bytes());
        drop(stream);
        db.wait_until_idle();
    });
    assert_eq!(db.sql("TABLE t"), "");
}

#[test]
fn a_request_that_ends_after_sigterm_is_refused() {
    let db = Database::new("CREATE TABLE t (id int)");
    let server = HttpServer::start(&patient(&db), Transport::Http1);
    let write = raw(&tool_call(1, "execute_sql", json!({"sql": "INSERT INTO t VALUES (1)"})));
    let (most, last) = write.split_at(write.len() - 1);
    let mut stream = open(&server, most);
    let _keeps_it_running = server.connect().send(sql_call(1, SLEEP));
    db.wait_until_sleeping();
    server.process.signal("TERM");
    wait_until("the port closes", || TcpStream::connect(("127.0.0.1", server.port)).is_err());
    stream.write_all(last.as_bytes()).unwrap();
    let answer = last_words(stream);
    assert!(answer.starts_with("HTTP/1.1 503") && answer.contains("not run"), "{answer}");
    assert_eq!(db.sql("TABLE t"), "");
}
