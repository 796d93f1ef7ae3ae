//! A slow call says what it does or whom it waits for, if its client has asked.

use serde_json::{Value, json};

use crate::harness::{Config, Database, HttpServer, Transport, tool_call};

fn asking(tool: &str, arguments: Value) -> Value {
    let mut call = tool_call(7, tool, arguments);
    call["params"]["_meta"] = json!({"progressToken": "p"});
    call
}

#[test]
fn a_call_that_waits_names_the_lock_until_it_answers() {
    let db = Database::new(
        "CREATE TABLE t AS SELECT generate_series(1, 300) AS id, 0 AS n; ALTER TABLE t ADD PRIMARY KEY (id)",
    );
    let config = Config::new(&db).with_jobs();
    let (client, server) = (config.serve(), HttpServer::start(&config, Transport::Http1));
    let quick = server.post(asking("query_sql", json!({"sql": "SELECT 1"})));
    assert_eq!(quick.header("content-type"), Some("application/json"));

    let mut holder = db.psql.hold("BEGIN; UPDATE t SET n = 0 WHERE id = 101;");
    let pid = holder.run("SELECT pg_backend_pid();");
    let bulk = asking(
        "execute_bulk",
        json!({"table": "t", "action": "update", "set": "n = 1", "where": "true"}),
    );
    client.send(bulk.to_string());
    let mut last = client.receive()["params"].take();
    while !last["message"].to_string().contains(&format!(
        "100 of 300 rows. Waiting for a lock on t, behind the session with pid {pid}"
    )) {
        let next = client.receive()["params"].take();
        assert!(next["progress"].as_u64() > last["progress"].as_u64(), "{next} after {last}");
        last = next;
    }
    assert_eq!((&last["progressToken"], &last["total"]), (&json!("p"), &json!(300)));
    let mut stream = server
        .connect()
        .send(asking("execute_sql", json!({"sql": "DELETE FROM t WHERE id = 101"})))
        .head();
    assert_eq!(stream.next_message().unwrap()["method"], "notifications/progress");
    holder.run("COMMIT;");
    assert_eq!(
        std::iter::from_fn(|| stream.next_message()).last().unwrap()["result"]["isError"],
        false
    );
    let answer = std::iter::repeat_with(|| client.receive()).find(|it| it["id"] == 7).unwrap();
    assert_eq!(answer["result"]["isError"], false);
    assert_eq!(client.finish().stdout, "");
}
