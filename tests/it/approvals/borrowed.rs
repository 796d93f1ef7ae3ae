//! An approval fits one caller and one exact call, once.

use serde_json::{Value, json};

use super::asker::{Asker, Era, Pipe};
use super::{DELETE, SETUP, config, delete, outcome, yes};
use crate::harness::{Database, HttpServer, Transport, each, notification, tool_call, wait_until};

const HTTP: Pipe = Pipe::Http(Transport::Http1);

#[test]
fn a_forged_borrowed_or_reused_state_is_refused() {
    let db = Database::new(SETUP);
    let config = config(&db).database("twin", &[("read", &db.read), ("write", &db.write)]);
    let mut asker = Asker::new(&config, (HTTP, Era::Modern), true);
    let mut call = delete();
    call["params"]["arguments"]["database"] = "db".into();
    let genuine = asker.ask(call).answered(yes());
    let changed = |path: &str, value: Value| {
        let mut retry = genuine.clone();
        *retry.pointer_mut(&format!("/params/{path}")).unwrap() = value;
        asker.post(retry)
    };
    let state = genuine["params"]["requestState"].as_str().unwrap();
    let altered = (0..state.len()).step_by(7).map(|at| {
        let other = if state[at..].starts_with('A') { "B" } else { "A" };
        json!([&state[..at], other, &state[at + 1..]].concat())
    });
    let states = [json!(""), json!(7), json!(state[4..])].into_iter().chain(altered);
    let borrowed = [
        asker.post(genuine.clone()).token("other"),
        changed("arguments/params/0", json!("11")),
        changed("arguments/sql", json!(format!("{DELETE} "))),
        changed("arguments/database", json!("twin")),
    ];
    each(states.map(|state| changed("requestState", state)).chain(borrowed), |retry| {
        assert_eq!(asker.http().post(retry).json()["error"]["code"], -32602);
    });
    let replica = HttpServer::start(&config, Transport::Http1);
    assert_eq!(replica.post(genuine.clone()).json()["error"]["code"], -32602);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "2");

    // None of that has spent it, and the order of keys is the client's to choose.
    let reordered =
        changed("arguments", json!({"database": "db", "params": ["10"], "sql": DELETE}));
    asker.http().post(reordered).outcome().ok();
    db.sql("INSERT INTO t VALUES (1), (2); INSERT INTO child VALUES (1), (1), (1)");
    assert_eq!(asker.send(genuine)["error"]["code"], -32602);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
}

#[test]
fn half_an_approval_is_asked_again_and_a_no_is_final() {
    let db = Database::new(SETUP);
    let mut asker = Asker::new(&config(&db), (Pipe::Stdio, Era::Modern), true);
    let question = asker.ask(delete());
    each(["requestState", "inputResponses"], |key| {
        let mut half = question.answered(yes());
        half["params"].as_object_mut().unwrap().remove(key);
        asker.ask(half);
    });
    outcome(asker.answer(&question, json!({"action": "decline"}))).error("query_rejected");
    assert_eq!(asker.answer(&question, yes())["error"]["code"], -32602);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
}

#[test]
fn one_approval_sent_many_times_at_once_runs_once() {
    let db = Database::new(SETUP);
    let mut asker = Asker::new(&config(&db), (HTTP, Era::Modern), true);
    let insert = tool_call(1, "execute_sql", json!({"sql": "INSERT INTO child VALUES (2)"}));
    let retry = asker.ask(insert).answered(yes());
    let all = [(); 8].map(|()| asker.http().connect().send(retry.clone()));
    let results = all.map(|pending| pending.response().json().get("result").is_some());
    assert_eq!(results.iter().filter(|ran| **ran).count(), 1);
    assert_eq!(db.sql("SELECT count(*) FROM child WHERE id = 2"), "1");
}

#[test]
fn a_legacy_answer_needs_the_same_token_session_and_id() {
    let db = Database::new(SETUP);
    let mut asker = Asker::new(&config(&db), (HTTP, Era::Legacy), true);
    let approval = asker.ask(delete()).answered(yes());
    let misses = [
        asker.post(approval.clone()).token("other"),
        asker.post(approval.clone()).with("mcp-session-id", "2025-11-25.e.0"),
        asker.post(approval.clone()).without("mcp-session-id"),
        asker.post(json!({"jsonrpc": "2.0", "id": 1, "result": yes()})),
    ];
    each(misses, |miss| assert_eq!(asker.http().post(miss).status, 202));
    let failure = json!({"jsonrpc": "2.0", "id": approval["id"], "error": {"code": 1}});
    outcome(asker.send(failure)).error_with("query_rejected", &["not approved"]);
    assert_eq!(asker.next_on_http(), None);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
}

#[test]
fn a_yes_comes_too_late_for_a_call_that_was_given_up() {
    let db = Database::new(SETUP);
    each([true, false], |hangs_up| {
        let config = config(&db).set("audit", "audit.log");
        let mut asker = Asker::new(&config, (HTTP, Era::Legacy), true);
        let approval = asker.ask(delete()).answered(yes());
        if hangs_up {
            asker.hang_up();
        } else {
            let cancel = notification("notifications/cancelled", json!({"requestId": 1}));
            asker.http().post(asker.post(cancel));
            assert_eq!(asker.next_on_http().unwrap()["params"]["requestId"], approval["id"]);
            assert_eq!(asker.next_on_http(), None);
        }
        wait_until("the call ends", || config.folder.read("audit.log").contains("query_rejected"));
        assert_eq!(asker.http().post(asker.post(approval)).status, 202);
        assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
    });
}
