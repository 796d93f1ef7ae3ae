//! `approve_writes`, on both transports and in both eras.

mod asker;
mod borrowed;
mod waiting;
mod wording;

use serde_json::{Value, json};

use self::asker::{Asker, Era, Pipe, WAYS};
use crate::harness::{Client, Config, Database, Outcome, Transport, each, tool_call};

const SETUP: &str = "SET ROLE :write;
    CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE);
    INSERT INTO t VALUES (1), (2); INSERT INTO child VALUES (1), (1), (1)";
const DELETE: &str = "DELETE FROM t WHERE id < $1";

fn config(db: &Database) -> Config {
    Config::new(db).caller("approve_writes", true).other_caller("other")
}

fn delete() -> Value {
    tool_call(1, "execute_sql", json!({"sql": DELETE, "params": ["10"]}))
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

#[track_caller]
fn outcome(response: Value) -> Outcome {
    Outcome::from_response(&response.to_string())
}

#[test]
fn a_write_is_shown_holds_nothing_while_it_waits_and_runs_once_approved() {
    each(WAYS, |way| {
        let db = Database::new(SETUP);
        let mut asker = Asker::new(&config(&db), way, true);
        let question = asker.ask(delete());
        let message = question.params["message"].as_str().unwrap();
        let shown =
            ["on db", DELETE, "$1 = '10'", "public.t: 2 deleted", "public.child: 3 deleted"];
        assert!(shown.iter().all(|part| message.contains(part)), "{message}");
        assert_eq!(question.params["requestedSchema"]["properties"]["approve"]["default"], false);
        assert_eq!(db.backends("backend_xid IS NOT NULL"), 0);
        db.wait_until_idle();
        assert_eq!(db.sql("BEGIN; LOCK t NOWAIT; SELECT count(*) FROM t; END"), "2");

        let done = outcome(asker.answer(&question, yes()));
        assert_eq!(done.changes(), ["public.child +0 ~0 -3", "public.t +0 ~0 -2"]);
        assert_eq!(db.sql("TABLE t"), "");
    });
}

#[test]
fn the_event_that_reports_an_approved_write_stays_under_a_mebibyte() {
    let db = Database::new(
        "CREATE TABLE t AS SELECT repeat('\"', 9000) AS a FROM generate_series(1, 80)",
    );
    let config = config(&db).set("limits.bytes", 1 << 20);
    let mut asker = Asker::new(&config, (Pipe::Http(Transport::Http1), Era::Legacy), true);
    let update = json!({"sql": "UPDATE t SET a = a RETURNING a"});
    let question = asker.ask(tool_call(1, "execute_sql", update));
    let response = asker.answer(&question, yes());
    assert!(response.to_string().len() < 1 << 20);
    assert_eq!(outcome(response).ok()["rowsAffected"], 80);
}

#[test]
fn only_a_plain_yes_approves() {
    let db = Database::new(SETUP);
    let answers = [
        json!({"action": "decline"}),
        json!({"action": "cancel", "content": {"approve": true}}),
        json!({"action": "accept"}),
        json!({"action": "accept", "content": {"approve": false}}),
        json!({"action": "accept", "content": {"approve": "true"}}),
        json!(true),
    ];
    each(WAYS, |way| {
        let mut asker = Asker::new(&config(&db), way, true);
        each(&answers, |answer| {
            let question = asker.ask(delete());
            let refused = outcome(asker.answer(&question, answer.clone()));
            refused.error_with("query_rejected", &["not approved"]);
        });
    });
    assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
}

#[test]
fn a_client_that_cannot_ask_may_only_read_and_dry_run() {
    let db = Database::new(SETUP);
    each(WAYS, |way| {
        let mut asker = Asker::new(&config(&db), way, false);
        let response = asker.send(delete());
        if way.1 == Era::Modern {
            let needs = json!({"requiredCapabilities": {"elicitation": {"form": {}}}});
            assert_eq!(response["error"]["code"], -32021);
            assert_eq!(response["error"]["data"], needs);
            assert_eq!(asker.status(), (way.0 != Pipe::Stdio).then_some(400));
        } else {
            outcome(response).error_with("query_rejected", &["cannot ask"]);
        }
        let mut dry_run = delete();
        dry_run["params"]["arguments"]["dry_run"] = true.into();
        assert_eq!(outcome(asker.send(dry_run)).ok()["rowsAffected"], 2);
        let read = tool_call(1, "read_rows", json!({"table": "t"}));
        assert_eq!(outcome(asker.send(read)).rows(), json!([[1], [2]]));
    });
}

#[test]
fn a_write_whose_counts_moved_is_not_committed() {
    let db = Database::new(SETUP);
    each(WAYS, |way| {
        let mut asker = Asker::new(&config(&db), way, true);
        let question = asker.ask(delete());
        db.sql("INSERT INTO child VALUES (2)");
        let refused = outcome(asker.answer(&question, yes()));
        refused.error_with("query_rejected", &["counts have moved", "not applied"]);
        assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
    });
}

#[test]
fn every_write_tool_asks_and_shows_what_it_does() {
    let db = Database::new(SETUP);
    let entry =
        json!({"description": "Purges.", "mode": "write", "databases": ["db"], "login": "write"});
    let config = config(&db).catalog("-- name: purge\nDELETE FROM child", json!({"purge": entry}));
    let mut asker = Asker::new(&config, (Pipe::Stdio, Era::Modern), true);
    let second = json!([{"column": "id", "op": "=", "value": "2"}]);
    let batch = json!([{"sql": "INSERT INTO t VALUES (8)"}, {"sql": "INSERT INTO t VALUES (9)"}]);
    let posing = "DELETE FROM child /*\n- no changed row\r\u{1b}[2J*/";
    let cases = [
        ("insert_rows", json!({"table": "t", "rows": [{"id": 7}]}), "t: 1 inserted"),
        ("update_rows", json!({"table": "t", "set": {"id": 7}, "where": second}), "t: 1 updated"),
        ("delete_rows", json!({"table": "t", "where": second}), "t: 1 deleted"),
        ("execute_batch", json!({"statements": batch}), "VALUES (9)"),
        ("execute_ddl", json!({"sql": "DROP TABLE child"}), "public.child: dropped"),
        ("purge", json!({}), "DELETE FROM child"),
        ("execute_sql", json!({"sql": posing}), "\n    - no changed row\n    \\u{1b}[2J"),
    ];
    each(cases, |(tool, arguments, shown)| {
        let question = asker.ask(tool_call(1, tool, arguments));
        let message = question.params["message"].as_str().unwrap();
        assert!(message.contains(tool) && message.contains(shown), "{message}");
    });
    let long = json!({"sql": format!("DELETE FROM child -- {}", "x".repeat(100_000))});
    outcome(asker.send(tool_call(1, "execute_sql", long))).error_with("query_rejected", &["Split"]);
    assert_eq!(db.sql("TABLE t; SELECT count(*) FROM child"), "1\n2\n3");
}

#[test]
fn an_approval_shows_the_rows_and_holds_only_for_those() {
    let db = Database::new(
        "CREATE TABLE orders (id int PRIMARY KEY, state text); INSERT INTO orders VALUES (2, 'void'), (3, 'paid')",
    );
    let delete =
        tool_call(1, "execute_sql", json!({"sql": "DELETE FROM orders WHERE state = 'void'"}));
    let mut asker = Asker::new(&config(&db), WAYS[0], true);
    let question = asker.ask(delete);
    let message = question.params["message"].as_str().unwrap();
    assert!(message.contains(r#"public.orders: delete {"id":2,"state":"void"}"#), "{message}");
    db.sql("UPDATE orders SET state = CASE id WHEN 2 THEN 'paid' ELSE 'void' END");
    outcome(asker.answer(&question, yes()))
        .error_with("query_rejected", &["have moved", "not applied"]);
    assert_eq!(db.sql("SELECT count(*) FROM orders"), "2");
}

#[test]
fn without_a_file_a_flag_turns_approvals_on() {
    let db = Database::new(SETUP);
    let client = Client::with_dsn(&db.write.dsn(), &["-write", "-approve"]);
    client.execute("DELETE FROM t").error_with("query_rejected", &["approv"]);
    assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
}

#[test]
fn each_big_job_is_asked_for_and_audited() {
    let db = Database::new(
        "SET ROLE :write; CREATE TABLE big AS SELECT generate_series(1, 300) AS id; ALTER TABLE big ADD PRIMARY KEY (id)",
    );
    let config =
        Config::new(&db).with_jobs().caller("approve_writes", true).set("audit", "audit.log");
    let mut asker = Asker::new(&config, WAYS[1], true);
    let cases = [
        (
            "migrate",
            json!({"statements": [{"sql": "ALTER TABLE big ADD n int"}, {"sql": "SELECT 1"}]}),
            "public.big: blocks reads and writes",
        ),
        (
            "execute_bulk",
            json!({"table": "big", "action": "update", "set": "n = 1", "where": "id > 50"}),
            "250 rows match",
        ),
        (
            "maintain",
            json!({"action": "create_index", "table": "big", "definition": "(n)"}),
            "CREATE INDEX CONCURRENTLY",
        ),
        ("export", json!({"sql": "TABLE big"}), "TABLE big"),
    ];
    each(cases, |(tool, arguments, shown)| {
        let question = asker.ask(tool_call(1, tool, arguments));
        assert!(
            question.params["message"].as_str().unwrap().contains(shown),
            "{}",
            question.params
        );
        let answer =
            asker.answer(&question, json!({"action": "accept", "content": {"approve": true}}));
        assert_eq!(answer["result"]["isError"], false, "{answer}");
        let line: Value =
            serde_json::from_str(config.folder.read("audit.log").lines().last().unwrap()).unwrap();
        assert!(
            line["tool"] == tool
                && line["outcome"] == "ok"
                && line["sql"].to_string().contains("big"),
            "{line}"
        );
    });
    let question = asker.ask(tool_call(
        1,
        "execute_bulk",
        json!({"table": "big", "action": "delete", "where": "n = 1"}),
    ));
    db.sql("INSERT INTO big VALUES (301, 1)");
    let answer = asker.answer(&question, json!({"action": "accept", "content": {"approve": true}}));
    assert!(
        answer.to_string().contains("since they were approved")
            && db.sql("SELECT count(*) FROM big") == "301"
    );
}

#[test]
fn a_question_shows_rows_and_so_is_not_asked_without_its_audit_line() {
    let db = Database::new(SETUP);
    each(WAYS, |way| {
        let config = config(&db).set("audit", "audit.log");
        let mut asker = Asker::new(&config, way, true);
        asker.ask(delete());
        assert!(config.folder.read("audit.log").contains(r#""approval":"asked""#));
        crate::audit::fill_disk(&config);
        let again = tool_call(2, "execute_sql", json!({"sql": "DELETE FROM t"}));
        outcome(asker.send(again)).error_with("internal_error", &["audit log", "not applied"]);
    });
}

#[test]
fn a_write_that_cannot_be_undone_is_asked_about_only_with_no_undo_and_says_so() {
    let db = Database::new("CREATE TABLE t AS SELECT repeat('x', 2000000) AS v");
    let mut asker = Asker::new(&config(&db), WAYS[0], true);
    let mut call = tool_call(1, "execute_sql", json!({"sql": "DELETE FROM t"}));
    outcome(asker.send(call.clone())).error_with("query_rejected", &["no_undo: true"]);
    call["params"]["arguments"]["no_undo"] = true.into();
    let question = asker.ask(call);
    let message = question.params["message"].to_string();
    assert!(message.contains("has no_undo") && message.contains("over 1 MB"), "{message}");
    assert_eq!(outcome(asker.answer(&question, yes())).ok()["rowsAffected"], 1);
}

#[test]
fn an_approved_import_holds_only_for_the_file_that_was_shown() {
    let db = Database::new(SETUP);
    let config = config(&db).with_jobs();
    let mut asker = Asker::new(&config, WAYS[0], true);
    let import = || tool_call(1, "import", json!({"file": "t.csv", "table": "t"}));
    config.folder.write("imports/t.csv", "id\n7\n");
    let question = asker.ask(import());
    let message = question.params["message"].as_str().unwrap();
    assert!(message.contains("t.csv") && message.contains(r#"insert {"id":7}"#), "{message}");
    config.folder.write("imports/t.csv", "id\n8\n");
    outcome(asker.answer(&question, yes())).error_with("query_rejected", &["not applied"]);
    let question = asker.ask(import());
    outcome(asker.answer(&question, yes())).ok();
    assert_eq!(db.sql("TABLE t"), "1\n2\n8");
}
