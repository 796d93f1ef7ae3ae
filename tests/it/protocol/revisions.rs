//! What each revision gets, and what it is spared.

use serde_json::{Value, json};

use super::{assert_quiet, exchange, without_database};
use crate::harness::{
    Client, Config, Database, HttpServer, LEGACY, MODERN, Post, Transport, each, modern, request,
    sql_call, tool_call,
};

fn keys(object: &Value) -> String {
    let mut keys: Vec<_> = object.as_object().unwrap().keys().map(String::as_str).collect();
    keys.sort();
    keys.join(" ")
}

fn server_info() -> Value {
    json!({"name": "adaptive-pg-mcp", "version": env!("CARGO_PKG_VERSION")})
}

#[test]
fn a_legacy_revision_gets_only_the_fields_that_it_has() {
    const ANNOTATED: &str = "annotations description inputSchema name";
    const FULL: &str = "annotations description inputSchema name outputSchema title";
    let db = Database::new("");
    let config = Config::new(&db);
    let cases = [
        (None, ANNOTATED, "content isError"),
        (Some("2024-11-05"), "description inputSchema name", "content isError"),
        (Some("2025-03-26"), ANNOTATED, "content isError"),
        (Some("2025-06-18"), FULL, "content isError structuredContent"),
        (Some(LEGACY), FULL, "content isError structuredContent"),
    ];
    each(cases, |(revision, of_tool, of_result)| {
        let client = Client::spawn(&mut config.command(&["serve"]));
        if let Some(revision) = revision {
            let welcome = client.initialize(revision, json!({}));
            assert_eq!(keys(&welcome), "capabilities instructions protocolVersion serverInfo");
            assert_eq!(welcome["protocolVersion"], revision);
            assert_eq!(welcome["capabilities"], json!({"tools": {"listChanged": true}}));
            assert_eq!(welcome["serverInfo"], server_info());
        }
        assert_eq!(keys(&client.request("tools/list", json!({}))["result"]), "tools");
        client.tools().iter().for_each(|tool| assert_eq!(keys(tool), of_tool));

        let result = exchange(&client, sql_call(1, r#"SELECT 'é"\' AS answer"#))["result"].take();
        assert_eq!(keys(&result), of_result);
        assert_eq!(result["content"][0]["type"], "text");
        let text: Value = result["content"][0]["text"].as_str().unwrap().parse().unwrap();
        assert_eq!(text["columns"][0]["name"], "answer");
        assert_eq!((&text["rows"], &text["truncated"]), (&json!([["é\"\\"]]), &json!(false)));
        assert_eq!(keys(&exchange(&client, sql_call(2, "?"))["result"]), "content isError");
    });
}

#[test]
fn a_handshake_on_any_other_revision_gets_the_last_legacy_one() {
    let client = without_database();
    let versions = [json!(MODERN), json!("2024-10-07"), json!("2099-01-01"), json!(1), json!(null)];
    each(versions, |version| {
        let welcome = client.request("initialize", json!({"protocolVersion": version}));
        assert_eq!(welcome["result"]["protocolVersion"], LEGACY);
    });
}

#[test]
fn legacy_clients_get_empty_lists_of_what_is_not_offered() {
    let client = without_database();
    let cases = [
        ("ping", json!({})),
        ("resources/list", json!({"resources": []})),
        ("resources/templates/list", json!({"resourceTemplates": []})),
        ("prompts/list", json!({"prompts": []})),
    ];
    each(cases, |(method, result)| {
        let progress = json!({"_meta": {"progressToken": 1}});
        assert_eq!(client.request(method, progress)["result"], result);
    });
}

#[test]
fn every_modern_result_has_its_type_and_names_the_server() {
    let db = Database::new("");
    let config = Config::new(&db);
    let client = Client::spawn(&mut config.command(&["serve"]));
    let discover = request(1, "server/discover", json!({}));
    let cases = [
        (
            &discover,
            "_meta cacheScope capabilities instructions resultType supportedVersions ttlMs",
        ),
        (&request(1, "tools/list", json!({})), "_meta cacheScope resultType tools ttlMs"),
        (&sql_call(1, "SELECT 1"), "_meta content isError resultType structuredContent"),
        (&tool_call(1, "read_rows", json!({})), "_meta content isError resultType"),
    ];
    each(cases, |(message, fields)| {
        let result = exchange(&client, modern(message.clone()))["result"].take();
        assert_eq!(keys(&result), fields);
        assert_eq!(result["resultType"], "complete");
        assert_eq!(result["_meta"], json!({"io.modelcontextprotocol/serverInfo": server_info()}));
        if fields.contains("ttlMs") {
            assert!(result["ttlMs"].is_u64() && result["cacheScope"] == "private");
        }
    });
    assert_eq!(exchange(&client, modern(discover))["result"]["supportedVersions"], json!([MODERN]));
}

#[test]
fn the_eras_share_a_process_and_leave_each_other_alone() {
    let db = Database::new("");
    let config = Config::new(&db);
    let client = Client::spawn(&mut config.command(&["serve"]));
    client.initialize("2024-11-05", json!({}));
    for _ in 0..2 {
        let result = exchange(&client, modern(sql_call(1, "SELECT 1")))["result"].take();
        assert_eq!(result["structuredContent"]["rows"], json!([[1]]));
        let result = exchange(&client, sql_call(1, "SELECT 1"))["result"].take();
        assert_eq!(keys(&result), "content isError");
    }
    assert_quiet(&client);
}

#[test]
fn only_a_client_that_shows_views_is_offered_one() {
    let db = Database::new("");
    let config = Config::new(&db);
    let server = HttpServer::start(&config, Transport::Http1);
    let views = json!({"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}});
    let uri_for = |capabilities: &Value| {
        let welcome = server.post(request(
            1,
            "initialize",
            json!({"protocolVersion": LEGACY, "capabilities": capabilities}),
        ));
        let declared = &welcome.json()["result"]["capabilities"]["extensions"];
        assert_eq!(declared, &capabilities["extensions"]);
        let list = Post::from(request(2, "tools/list", json!({})))
            .with("mcp-session-id", welcome.header("mcp-session-id").unwrap());
        let tools = server.post(list).json()["result"]["tools"].take();
        tools
            .as_array()
            .unwrap()
            .iter()
            .find_map(|tool| tool["_meta"]["ui"]["resourceUri"].as_str().map(String::from))
    };
    assert_eq!(uri_for(&json!({})), None);
    let uri = uri_for(&views).unwrap();
    let mut read = modern(request(3, "resources/read", json!({"uri": uri})));
    read["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = views;
    let page = server.post(Post::from(read).with("mcp-name", &uri)).json();
    assert!(page["result"]["contents"][0]["text"].as_str().unwrap().starts_with("<!doctype html>"));
}
