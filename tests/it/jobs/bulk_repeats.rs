//! A bulk change that is sent again before it has finished changes no row twice.

use serde_json::{Value, json};

use super::bulk::with;
use crate::harness::{Client, Config, Database, each};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, price int DEFAULT 0);
    INSERT INTO t SELECT generate_series(1, 500);";
const PRICES: &str = "SELECT price, count(*) FROM t GROUP BY 1 ORDER BY 1";

fn raise() -> Value {
    json!({"table": "t", "action": "update", "set": "price = price + 1", "where": "true"})
}

/// The calls that the refusal of `call` advises: to go on, and to start over.
#[track_caller]
fn advised(client: &Client, call: Value) -> [Value; 2] {
    let outcome = client.call("execute_bulk", call);
    let quoted = Vec::from_iter(outcome.error("query_rejected").split('"'));
    [1, 3].map(|at| with(raise(), json!({"cursor": quoted[at]})))
}

#[test]
fn a_repeat_is_refused_while_the_job_runs_after_a_cancel_and_after_a_crash() {
    let cases =
        [("cancel", 101), ("cancel without undo", 101), ("crash", 101), ("crash", 1), ("none", 1)];
    each(cases, |(end, held)| {
        let db = Database::new(TABLE);
        let config = match end {
            "cancel without undo" => Config::new(&db).with_jobs().set("undo", "off"),
            _ => Config::new(&db).with_jobs().set("undo.folder", "./undo"),
        };
        let mut client = config.serve();
        let holder = db.psql.hold(&format!("BEGIN; SELECT FROM t WHERE id = {held} FOR UPDATE;"));
        let first = client.start("execute_bulk", raise());
        db.wait_until_blocked();
        let [early, _] = advised(&client, raise());
        match end {
            "none" => {}
            "crash" => {
                client.signal("KILL");
                client.wait();
                client = config.serve();
            }
            _ => client.cancel(first),
        }
        if end != "none" {
            db.wait_until_idle();
        }
        let [go_on, _] = advised(&client, raise());
        // Where the first call still runs, one of the two gives way to the other.
        let second = client.start("execute_bulk", go_on);
        drop(holder);
        let second = client.outcome(second);
        if end == "none" {
            client.outcome(first);
        } else {
            second.ok();
        }
        assert_eq!(db.sql(PRICES), "1|500");
        client.call("execute_bulk", early).error_with("invalid_input", &["has finished"]);
        client.call("execute_bulk", raise()).ok();
        assert_eq!(db.sql(PRICES), "2|500");
    });
}

#[test]
fn a_repeat_is_known_by_its_words_and_not_by_its_spacing() {
    let db = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, price int CHECK (id < 900 OR price = 0));
         INSERT INTO t SELECT generate_series(1, 900), 0",
    );
    let client = Config::new(&db).with_jobs().serve();
    assert!(client.call("execute_bulk", raise()).ok()["nextCursor"].is_string());
    let retyped =
        json!({"table": "t", "action": "update", "set": "price=price+1", "where": "true "});
    let [resume, _] = advised(&client, retyped);
    db.sql("ALTER TABLE t DROP CONSTRAINT t_check");
    client.call("execute_bulk", resume).ok();
    assert_eq!(db.sql("SELECT DISTINCT price FROM t"), "1");
}

#[test]
fn of_two_calls_at_once_one_runs() {
    let db = Database::new(TABLE);
    let config = Config::new(&db).with_jobs().set("undo.folder", "./undo");
    let client = config.serve();
    let holder = db.psql.hold("BEGIN; SELECT FROM t WHERE id = 500 FOR UPDATE;");
    let calls = [(); 2].map(|()| client.start("execute_bulk", raise()));
    let refusal = client.receive();
    assert!(refusal.to_string().contains("has not finished"), "{refusal}");
    drop(holder);
    client.outcome(calls[usize::from(refusal["id"] == calls[0])]).ok();
    assert_eq!(db.sql(PRICES), "1|500");
}

#[test]
fn a_job_starts_over_as_advised_after_an_undo_and_where_it_had_changed_nothing() {
    let db = Database::new(&format!(
        "{TABLE} ALTER TABLE t ADD CONSTRAINT snag CHECK (id <> 101 OR price = 0)"
    ));
    let config = Config::new(&db).with_jobs().set("undo.folder", "./undo");
    let client = config.serve();
    client
        .call("execute_bulk", with(raise(), json!({"expect_rows": 1})))
        .error_with("query_rejected", &["expect_rows"]);
    let stopped = client.call("execute_bulk", raise()).ok();
    client.call("undo", json!({"id": stopped["undo"]})).ok();
    let stopped = client.call("execute_bulk", raise()).ok();
    let [go_on, start_over] = advised(&client, with(raise(), json!({"dry_run": true})));
    assert_eq!((&go_on["cursor"], db.sql(PRICES)), (&stopped["nextCursor"], "0|400\n1|100".into()));

    client.call("execute_bulk", &start_over).ok();
    client.call("execute_bulk", go_on).error_with("invalid_input", &["started this job over"]);
    let [_, once_more] = advised(&client, start_over);
    assert_eq!(db.sql(PRICES), "0|400\n2|100");
    db.sql("ALTER TABLE t DROP CONSTRAINT snag");
    client.call("execute_bulk", once_more).ok();
    assert_eq!(db.sql(PRICES), "1|400\n3|100");
}

#[test]
fn a_job_that_is_partly_undone_is_not_repeated_until_the_rest_is() {
    each([false, true], |is_redone| {
        let db = Database::new(TABLE);
        let client = Config::new(&db).with_jobs().serve();
        let undo = |result: &Value| client.call("undo", json!({"id": result["undo"]})).ok();
        let job = client.call("execute_bulk", raise()).ok();
        db.sql("ALTER TABLE t ADD CONSTRAINT raised CHECK (id > 1 OR price > 0)");
        let part = undo(&job);
        db.sql("ALTER TABLE t DROP CONSTRAINT raised");
        let redone = is_redone.then(|| undo(&part));
        client.call("execute_bulk", raise()).error_with("query_rejected", &["only a part"]);
        [&job].into_iter().chain(&redone).for_each(|write| drop(undo(write)));
        client.call("execute_bulk", raise()).ok();
        assert_eq!(db.sql(PRICES), "1|500");
    });
}
