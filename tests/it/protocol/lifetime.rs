//! Cancelling a call, and ending the server.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::process::Stdio;

use serde_json::{Value, json};

use super::assert_quiet;
use crate::harness::{
    Client, Config, Database, LEGACY, Outcome, binary, each, modern, notification, request,
    run_with_input, sql_call, tool_call, wait_until,
};

const SLOW_WRITE: &str = "INSERT INTO t SELECT 1 FROM pg_sleep(600)";

#[test]
fn a_cancel_stops_the_statement_and_nothing_more_is_sent() {
    let db = Database::new("CREATE TABLE t (id int)");
    let config = Config::new(&db).set("limits.timeout", "10m");
    let read = sql_call(7, "SELECT pg_sleep(600)");
    let write = tool_call(7, "execute_sql", json!({"sql": SLOW_WRITE}));
    each([modern(read.clone()), read, modern(write.clone()), write], |call| {
        let client = config.serve();
        client.send(call.to_string());
        db.wait_until_sleeping();
        client.notify("notifications/cancelled", json!({"requestId": "7"}));
        client.cancel(8);
        assert_eq!(client.query("SELECT 1").rows(), json!([[1]]));
        assert_eq!(db.backends("wait_event = 'PgSleep'"), 1, "other ids leave it running");

        client.cancel(7);
        db.wait_until_idle();
        assert_quiet(&client);
        assert_eq!(client.finish().stdout, "");
    });
    assert_eq!(db.sql("TABLE t"), "");
}

#[test]
fn requests_piped_in_are_answered_before_the_exit() {
    let db = Database::new("");
    let messages = [
        request(1, "initialize", json!({"protocolVersion": LEGACY, "capabilities": {}})),
        notification("notifications/initialized", json!({})),
        request(2, "tools/list", json!({})),
        sql_call(3, "SELECT 1"),
    ];
    // The last line has no line break.
    let input = messages.map(|message| message.to_string()).join("\n");
    let finished = run_with_input(&mut Config::new(&db).command(&["serve"]), input.as_bytes());
    assert_eq!(finished.code, Some(0), "{finished}");
    let answers = finished.stdout.lines().map(|line| line.parse::<Value>().unwrap());
    let ids = answers.map(|answer| answer.get("result").and(answer["id"].as_u64()));
    assert_eq!(ids.collect::<Vec<_>>(), [1, 2, 3].map(Some), "{finished}");
    wait_until("no connection is left", || db.backends("true") == 0);
}

#[test]
fn a_write_that_the_end_cuts_off_is_undone_and_says_so() {
    let db = Database::new("CREATE TABLE t (id int)");
    let config = Config::new(&db).set("limits.timeout", "10m");
    each([Some("TERM"), Some("INT"), None], |signal| {
        let client = config.serve();
        client.start("execute_sql", json!({"sql": SLOW_WRITE}));
        db.wait_until_sleeping();
        match signal {
            Some(name) => client.signal(name),
            None => client.close_input(),
        }
        let finished = client.wait();
        assert_eq!(finished.code, Some(0), "{finished}");
        Outcome::from_response(&finished.stdout)
            .error_with("query_rejected", &["cancelled", "not applied"]);
        wait_until("no connection is left", || db.backends("true") == 0);
        assert_eq!(db.sql("TABLE t"), "");
    });
}

#[test]
fn a_silent_database_holds_up_neither_a_stop_nor_an_optional_start() {
    let db = Database::new("");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let login = db.read.via(silent.local_addr().unwrap().port());
    let config = Config::new(&db).database("silent", &[("read", &login), ("write", &login)]);

    let starting = Client::spawn(&mut config.command(&["serve"]));
    let _connection = silent.accept().unwrap();
    starting.signal("TERM");
    assert_eq!(starting.wait().code, Some(0));

    let config = Config::new(&db).database("silent", &[("read", &db.read), ("write", &login)]);
    let checked = config.set("databases.silent.optional", true).check();
    assert!(checked.found("report", &["silent", "no answer within 5s"]), "{checked}");
}

#[test]
fn the_pipes_block_again_for_the_next_command() {
    let db = Database::new("");
    let (_reader, writer) = std::io::pipe().unwrap();
    let mut server = binary();
    server.args(["serve", "-dsn", &db.read.dsn()]).stdin(Stdio::null()).stderr(Stdio::null());
    assert!(server.stdout(writer.try_clone().unwrap()).status().unwrap().success());
    let flags = fs::read_to_string(format!("/proc/self/fdinfo/{}", writer.as_raw_fd())).unwrap();
    assert!(flags.contains("flags:\t02000001\n"), "{flags}");
}

#[test]
fn a_call_that_comes_after_sigterm_is_refused() {
    let db = Database::new("");
    let client = Config::new(&db).set("limits.timeout", "10m").serve();
    client.start("query_sql", json!({"sql": "SELECT pg_sleep(600)"}));
    db.wait_until_sleeping();
    client.signal("TERM");
    wait_until("the signal has arrived", || {
        let response = client.request("tools/call", json!({"name": "list_databases"}));
        response.to_string().contains("shutting down")
    });
    client.query("SELECT 1").error_with("query_rejected", &["not run"]);
}

#[test]
fn the_end_of_input_is_noticed_behind_unread_replies() {
    let db = Database::new("");
    let config = Config::new(&db).set("limits.timeout", "10m");
    let mut command = config.command(&["serve"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    writeln!(input, "{}", sql_call(1, "SELECT pg_sleep(600)")).unwrap();
    db.wait_until_sleeping();
    // Each line earns an error, and together they fill the pipe and the backlog.
    input.write_all("?\n".repeat(5000).as_bytes()).unwrap();
    drop(input);
    db.wait_until_idle();
    assert!(server.wait().unwrap().success());
}
