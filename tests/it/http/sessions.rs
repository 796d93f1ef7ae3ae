//! Session ids, which hold no state, and what follows for replicas.

use serde_json::json;

use super::{SESSION, open_session, ping};
use crate::harness::{
    Config, Database, HttpServer, LEGACY, Post, Transport, each, modern, sql_call, tool_call,
};

#[test]
fn a_session_id_tells_the_revision_and_whether_the_client_can_be_asked() {
    let db = Database::new("");
    let server = HttpServer::start(&Config::new(&db), Transport::Http1);
    let cases = [
        (LEGACY, json!({}), "2025-11-25.n."),
        (LEGACY, json!({"elicitation": {}}), "2025-11-25.e."),
        (LEGACY, json!({"elicitation": {"form": {}, "url": {}}}), "2025-11-25.e."),
        (LEGACY, json!({"elicitation": {"url": {}}}), "2025-11-25.n."),
        ("2025-03-26", json!({"elicitation": {}}), "2025-03-26.n."),
        ("2099-01-01", json!({}), "2025-11-25.n."),
    ];
    each(cases, |(revision, capabilities, start)| {
        let [id, other] = [(); 2].map(|()| open_session(&server, revision, capabilities.clone()));
        let random = id.strip_prefix(start).expect(&id);
        assert!(random.len() == 32 && u128::from_str_radix(random, 16).is_ok(), "{id}");
        assert_ne!(id, other);
    });
    assert_eq!(server.post(modern(sql_call(1, "SELECT 1"))).header(SESSION), None);
}

#[test]
fn the_revision_comes_from_the_header_or_else_the_session_id() {
    let db = Database::new("");
    let server = HttpServer::start(&Config::new(&db), Transport::Http1);
    let [old, new] = ["2024-11-05", LEGACY].map(|it| open_session(&server, it, json!({})));
    let call = || Post::bare(sql_call(1, "SELECT 1"));
    let cases = [
        (false, call()),
        (false, call().with(SESSION, "never issued")),
        (false, call().with(SESSION, &old)),
        (true, call().with(SESSION, &new)),
        (true, call().with(SESSION, &old).with("mcp-protocol-version", "2025-06-18")),
        (false, call().with(SESSION, &new).with("mcp-protocol-version", "2025-03-26")),
    ];
    each(cases, |(is_structured, post)| {
        let result = server.post(post).json()["result"].take();
        assert_eq!(result["isError"], false);
        assert_eq!(result.get("structuredContent").is_some(), is_structured);
    });
}

#[test]
fn only_the_token_says_who_calls() {
    let db = Database::new("");
    let config = Config::new(&db).other_caller("other").caller("tools", json!(["read_rows"]));
    let server = HttpServer::start(&config, Transport::Http1);
    let session = open_session(&server, LEGACY, json!({}));
    let call = Post::from(sql_call(1, "SELECT 1")).with(SESSION, &session);
    let mut link = server.connect();
    link.send(call.clone().token("other")).response().outcome().ok();
    assert_eq!(link.send(call).response().json()["error"]["code"], -32602);
    let anonymous = ping().with(SESSION, &session).without("authorization");
    assert_eq!(link.send(anonymous).response().status, 401);
}

#[test]
fn a_client_may_alternate_between_replicas() {
    let db = Database::new(
        "CREATE TABLE a (id int); SELECT format('CREATE TABLE b%s ()', generate_series(1, 200)) \\gexec",
    );
    let config = Config::new(&db);
    let replicas = Transport::COMMON.map(|transport| HttpServer::start(&config, transport));
    let session = open_session(&replicas[0], LEGACY, json!({}));
    let mut turns = replicas.iter().cycle().skip(1);
    let mut send = |post: Post| turns.next().unwrap().post(post).outcome();
    let legacy = |message| Post::bare(message).with(SESSION, &session);

    let mut arguments = json!({});
    for size in [100, 100, 1] {
        let page = send(legacy(tool_call(1, "list_tables", arguments)));
        assert_eq!(page.ok()["rowCount"], size);
        arguments = json!({"cursor": page.ok()["nextCursor"]});
    }
    for count in 1..=4 {
        send(legacy(tool_call(1, "insert_rows", json!({"table": "a", "rows": [{"id": 1}]})))).ok();
        let counted = send(modern(sql_call(1, "SELECT count(*) FROM a")).into());
        assert_eq!(counted.rows(), json!([[count]]));
        send(legacy(sql_call(1, "SELECT 1"))).ok();
    }
}
