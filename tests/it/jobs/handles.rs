//! A slow job answers with a handle, goes on, and leaves nothing half done when it is stopped.

use serde_json::{Value, json};

use crate::harness::{
    Client, Config, Database, HttpServer, Post, TOKEN, Transport, each, tool_call, wait_for,
    wait_until,
};

const SCRIPT: &str = "CREATE TABLE made (); SELECT pg_advisory_xact_lock(1)";

fn config(db: &Database) -> Config {
    Config::new(db).set("limits.answer_within", "200ms").set("audit", "./audit.log")
}

/// The job waits for as long as another session holds the advisory lock 1.
fn start(client: &Client) -> Value {
    let script = format!("SET LOCAL lock_timeout = 0; {SCRIPT}");
    let handle = client.call("migrate", json!({"script": script})).ok();
    assert!(handle["status"] == "running" && handle["progress"].is_string(), "{handle}");
    handle["job"].clone()
}

fn last_line(config: &Config, job: &Value) -> Option<Value> {
    let log = std::fs::read_to_string(config.folder.path().join("audit.log")).ok()?;
    let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.rfind(|line| line["callId"] == job.as_str().unwrap()[2..])
}

#[test]
fn a_job_goes_on_and_its_result_is_kept_for_its_caller_alone() {
    let db = Database::new("");
    let (config, gate) = (config(&db), db.psql.hold("SELECT pg_advisory_lock(1)"));
    let client = config.serve();
    let job = start(&client);
    assert_eq!(
        (start(&client), &client.call("job", json!({"id": job})).ok()["job"]),
        (job.clone(), &job)
    );
    drop(gate);
    let ended =
        || Some(client.call("job", json!({"id": job})).ok()).filter(|it| it["job"].is_null());
    let result = wait_for("the job ends", ended);
    assert!(
        result["schemaDiff"][0]["name"] == "public.made" && ended() == Some(result.clone()),
        "{result}"
    );
    assert_eq!(last_line(&config, &job).unwrap()["undo"], result["undo"]);
    client.call("job", json!({"id": "j_0"})).error_with("invalid_input", &["no job"]);
}

#[test]
fn a_cancel_a_revocation_and_a_stop_each_roll_the_job_back_and_are_logged() {
    let db = Database::new("");
    let _gate = db.psql.hold("SELECT pg_advisory_lock(1)");
    each(["cancel", "revoke", "stop"], |how| {
        let mut config = config(&db).set("shutdown_grace", "100ms");
        let client = config.serve();
        let job = start(&client);
        match how {
            "cancel" => client
                .call("job", json!({"id": job, "cancel": true}))
                .error_with("query_rejected", &["cancelled", "not applied"]),
            "revoke" => {
                config.access["callers"][0]["tools"] = json!(["read_rows"]);
                config.save_access();
            }
            _ => client.signal("TERM"),
        }
        wait_until("its end is logged", || {
            last_line(&config, &job).is_some_and(|it| it["reason"] == "cancelled")
        });
        db.wait_until_idle();
        assert_eq!(db.sql("SELECT to_regclass('made')"), "");
    });
}

#[test]
fn a_revocation_also_stops_a_job_that_has_no_handle() {
    let db = Database::new("");
    let _gate = db.psql.hold("SELECT pg_advisory_lock(1)");
    let mut config = config(&db).set("limits.answer_within", "off");
    let client = config.serve();
    let script = format!("SET LOCAL lock_timeout = 0; {SCRIPT}");
    let call = client.start("migrate", json!({"script": script}));
    wait_until("it waits", || db.backends("wait_event = 'advisory'") == 1);
    config.access["callers"][0]["tools"] = json!(["read_rows"]);
    config.save_access();
    client.outcome(call).error_with("query_rejected", &["not applied", "no longer have"]);
}

#[test]
fn on_http_only_the_setting_gives_handles_and_no_caller_sees_another_s_job() {
    let db = Database::new("");
    let _gate = db.psql.hold("SELECT pg_advisory_lock(1)");
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let lists_job =
        |server: &HttpServer| server.post(list.clone()).text().contains(r#""name":"job""#);
    assert!(!lists_job(&HttpServer::start(&Config::new(&db), Transport::Http1)));
    let config = config(&db).other_caller("other");
    let server = HttpServer::start(&config, Transport::Http1);
    let call = |token: &str, tool, arguments| {
        server.post(Post::from(tool_call(1, tool, arguments)).token(token)).outcome()
    };
    let script = format!("SET LOCAL lock_timeout = 0; {SCRIPT}");
    let job = call(TOKEN, "migrate", json!({"script": script})).ok()["job"].clone();
    call("other", "job", json!({"id": job})).error_with("invalid_input", &["no job"]);
    assert!(lists_job(&server) && call(TOKEN, "job", json!({"id": job})).ok()["job"] == job);
}
