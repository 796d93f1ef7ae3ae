//! When the link breaks around `COMMIT`, the answer is never false and the write is never repeated.

use std::thread;

use serde_json::{Value, json};

use crate::harness::Fault::*;
use crate::harness::{Client, Cluster, Config, Database, Fault, Proxy, each, wait_until};

const NOT_APPLIED: &str = "was not applied";
const UNKNOWN: &str = "outcome unknown";

/// Breaks the link at `marker`. Returns what the answer claims, and how often the write happened.
fn write_through(
    db: &Database,
    call: &(&str, Value),
    marker: &str,
    fault: Fault,
) -> (&'static str, usize) {
    db.sql("DROP TABLE IF EXISTS marked; CREATE TABLE marked (id int)");
    let proxy = Proxy::new(db.write.port);
    let timeout = if matches!(fault, SilenceBefore | SilenceAfter) { "3s" } else { "30s" };
    let config = Config::with_logins(&db.read, &db.write.via(proxy.port));
    let client = config.set("limits.timeout", timeout).serve();

    proxy.on(marker.as_bytes(), fault);
    let outcome = client.call(call.0, &call.1);
    assert!(proxy.sprung(), "{}", outcome.text);
    proxy.cut();
    db.wait_until_idle();
    let written = db.sql("SELECT count(*) FROM marked").parse().unwrap();
    client.execute("INSERT INTO marked VALUES (2)").ok();

    if !outcome.is_error {
        return ("applied", written);
    }
    let text = outcome.error("connection_failed");
    assert!(text.contains(NOT_APPLIED) != text.contains(UNKNOWN), "{text}");
    (if text.contains(UNKNOWN) { UNKNOWN } else { NOT_APPLIED }, written)
}

fn calls() -> [(&'static str, Value); 3] {
    let insert = json!({"sql": "INSERT INTO marked VALUES (1)"});
    [
        ("execute_batch", json!({"statements": [{"sql": "SELECT 1"}, insert]})),
        ("insert_rows", json!({"table": "marked", "rows": [{"id": 1}]})),
        ("execute_sql", insert),
    ]
}

#[test]
fn a_cut_before_commit_is_not_applied() {
    let db = Database::new("");
    each(calls(), |call| {
        each([CutBefore, CutAfter], |fault| {
            // A connection that never answered may have died while idle, and may be replaced.
            let result = write_through(&db, &call, "INSERT", fault);
            assert!(matches!(result, (NOT_APPLIED, 0) | ("applied", 1)), "{result:?}");
        });
    });
}

#[test]
fn after_a_cut_around_commit_postgres_tells_the_outcome() {
    let faults = [(CutBefore, 0..=0), (CutInside, 0..=0), (CutDuring, 0..=1), (CutAfter, 1..=1)];
    let db = Database::new("");
    each(calls(), |call| {
        each(faults.clone(), |(fault, possible)| {
            let (claim, written) = write_through(&db, &call, "COMMIT", fault);
            assert!(possible.contains(&written), "{claim}, {written} written");
            assert_eq!(claim, [NOT_APPLIED, "applied"][written]);
        });
    });
}

#[test]
fn a_silent_link_gets_the_same_answers() {
    let [.., call] = &calls();
    let cases = [
        ("INSERT", SilenceAfter, (NOT_APPLIED, 0)),
        ("COMMIT", SilenceBefore, (NOT_APPLIED, 0)),
        ("COMMIT", SilenceAfter, ("applied", 1)),
    ];
    // Each case waits out a timeout, so they wait together.
    thread::scope(|scope| {
        for (marker, fault, expected) in cases {
            scope.spawn(move || {
                assert_eq!(write_through(&Database::new(""), call, marker, fault), expected)
            });
        }
    });
}

#[test]
fn a_commit_that_postgres_refuses_is_an_ordinary_error() {
    let db = Database::new(
        "CREATE TABLE t (id int);
         ALTER DATABASE :db SET default_transaction_isolation = serializable",
    );
    let proxy = Proxy::new(db.write.port);
    let client = Config::with_logins(&db.read, &db.write.via(proxy.port)).serve();
    // Each transaction reads what the other writes, so the second to commit has to fail.
    let insert = "INSERT INTO t SELECT count(*) FROM t";
    proxy.on(b"COMMIT", Hold);
    let id = client.start("execute_sql", json!({"sql": insert}));
    wait_until("COMMIT is on its way", || proxy.sprung());
    db.sql(insert);
    proxy.release();
    client.outcome(id).error_with("query_failed", &["40001"]);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "1");
}

#[test]
fn a_stop_during_commit_says_that_the_outcome_is_unknown() {
    let db = Database::new("CREATE TABLE marked (id int)");
    let insert = json!({"sql": "INSERT INTO marked VALUES (1)"}).to_string();
    each([true, false], |serves| {
        let proxy = Proxy::new(db.write.port);
        let config = Config::with_logins(&db.read, &db.write.via(proxy.port));
        let config = config.set("limits.timeout", "10m");
        proxy.on(b"COMMIT", SilenceAfter);
        let client = match serves {
            true => config.serve(),
            false => Client::spawn(&mut config.command(&["call", "execute_sql", &insert])),
        };
        if serves {
            client.start("execute_sql", &insert);
        }
        wait_until("COMMIT is sent", || proxy.sprung());
        client.signal("TERM");
        let finished = client.wait();
        assert!(finished.to_string().contains(UNKNOWN), "{finished}");
    });
}

#[test]
fn a_server_that_has_restarted_is_not_believed_about_a_lost_commit() {
    let cluster = Cluster::new(Default::default());
    let db = Database::create(&cluster, "", "CREATE TABLE marked (id int)");
    let proxy = Proxy::new(db.write.port);
    let client = Config::with_logins(&db.read, &db.write.via(proxy.port)).serve();
    proxy.on(b"COMMIT", SilenceAfter);
    let id = client.start("execute_sql", json!({"sql": "INSERT INTO marked VALUES (1)"}));
    wait_until("the row is committed", || db.sql("TABLE marked") == "1");
    cluster.restart();
    proxy.cut();
    client.outcome(id).error_with("connection_failed", &[UNKNOWN]);
}
