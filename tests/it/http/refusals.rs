//! The status of each kind of request.

use serde_json::{Value, json};

use super::ping;
use crate::harness::{
    Config, Database, HttpServer, LEGACY, MODERN, Post, TOKEN, Transport, each, modern,
    notification, request, sha256_hex, sql_call, tool_call,
};

const MIB: usize = 1 << 20;

fn padded(size: usize, is_chunked: bool) -> Post {
    let ping = ping();
    Post { body: " ".repeat(size - ping.body.len()) + &ping.body, is_chunked, ..ping }
}

#[test]
fn http_s_own_refusals_come_in_order_and_say_why() {
    const NO_TOKEN: Option<(&str, &str)> = Some(("www-authenticate", "Bearer"));
    const WRONG: Option<(&str, &str)> =
        Some(("www-authenticate", r#"Bearer error="invalid_token""#));
    const ALLOW: Option<(&str, &str)> = Some(("allow", "POST"));
    let db = Database::new("");
    let config = Config::new(&db);
    // Each of these also has the faults of those before it.
    let large = padded(MIB + 1, false);
    let text = large.clone().with("content-type", "text/plain");
    let put = Post { method: "PUT", ..text.clone() };
    let anonymous = put.clone().without("authorization");
    let cases = [
        (413, None, large),
        (415, None, text),
        (405, ALLOW, put.clone()),
        (401, WRONG, put.token("wrong")),
        (401, NO_TOKEN, anonymous.clone()),
        (403, None, anonymous.with("origin", "http://localhost")),
        (403, None, ping().with("origin", "null")),
        (401, NO_TOKEN, ping().with("authorization", TOKEN)),
        (401, NO_TOKEN, ping().with("authorization", &format!("Basic {TOKEN}"))),
        (401, WRONG, ping().token(&sha256_hex(TOKEN))),
        (401, WRONG, ping().token(&TOKEN.to_uppercase())),
        (401, WRONG, ping().and("authorization", "Bearer second")),
        (404, None, Post { path: "/", ..ping() }),
        (404, None, Post { path: "/mcp/x", ..ping() }),
        (405, ALLOW, Post { method: "GET", ..Post::bare("") }),
        (405, ALLOW, Post { method: "DELETE", ..Post::bare("") }),
        (415, None, ping().without("content-type")),
        (415, None, ping().with("content-type", "application/jsonl")),
        (413, None, padded(MIB + 1, true)),
        (413, None, padded(3 * MIB, false)),
    ];
    let accepted = [
        Post { path: "/mcp/", ..ping() },
        padded(MIB, false),
        padded(MIB, true),
        ping().with("content-type", "Application/JSON; charset=utf-8"),
        ping().with("authorization", &format!("bearer  {TOKEN}")),
    ];
    each(Transport::ALL, |transport| {
        let server = HttpServer::start(&config, transport);
        each(&cases, |(status, header, post)| {
            let response = server.post(post.clone());
            let body = response.json();
            assert_eq!((response.status, &body["error"]["code"]), (*status, &json!(status)));
            assert!(body.get("id") == Some(&Value::Null) && body["error"]["message"].is_string());
            header.inspect(|(name, value)| assert_eq!(response.header(name), Some(*value)));
        });
        each(&accepted, |post| assert_eq!(server.post(post.clone()).json()["result"], json!({})));
    });
}

#[test]
fn a_protocol_error_has_the_status_of_its_era() {
    let db = Database::new("");
    let server = HttpServer::start(&Config::new(&db), Transport::Http1);
    let unknown_method = request(1, "tools/delete", json!({}));
    let unknown_tool = tool_call(1, "absent", json!({}));
    let list = request(1, "tools/list", json!({}));
    let mut future = modern(list.clone());
    future["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2099-01-01".into();
    let call = Post::from(modern(sql_call(1, "SELECT 1")));
    let with = |name, value| call.clone().with(name, value);
    let cases = [
        (400, Some(-32700), Post::bare("{")),
        (400, Some(-32700), Post::bare("")),
        (400, Some(-32600), Post::bare("[".repeat(129) + &"]".repeat(129))),
        (400, Some(-32600), request(Value::Null, "ping", json!({})).into()),
        (400, Some(-32600), json!([list]).into()),
        (400, Some(-32600), Post::bare(json!([list])).with("mcp-protocol-version", MODERN)),
        (200, None, Post::bare(json!([list]))),
        (200, Some(-32601), unknown_method.clone().into()),
        (404, Some(-32601), modern(unknown_method).into()),
        (200, Some(-32602), unknown_tool.clone().into()),
        (200, Some(-32602), modern(unknown_tool).into()),
        (400, Some(-32602), Post::bare(&list).with("mcp-protocol-version", MODERN)),
        (400, Some(-32022), Post::bare(&list).with("mcp-protocol-version", "junk")),
        (400, Some(-32022), Post::bare(json!([list])).with("mcp-protocol-version", "2099-01-01")),
        (400, Some(-32022), Post::from(future.clone()).without("mcp-method")),
        (400, Some(-32020), Post::from(future).with("mcp-protocol-version", MODERN)),
        (400, Some(-32020), call.clone().without("mcp-protocol-version")),
        (400, Some(-32020), with("mcp-protocol-version", LEGACY)),
        (400, Some(-32020), call.clone().without("mcp-method")),
        (400, Some(-32020), with("mcp-method", "Tools/Call")),
        (400, Some(-32020), call.clone().without("mcp-name")),
        (400, Some(-32020), with("mcp-name", "read_rows")),
        (400, Some(-32020), with("mcp-name", "=?base64?query_sql?=")),
        (400, Some(-32020), call.clone().and("mcp-name", "read_rows")),
        (200, None, with("mcp-name", "=?base64?cXVlcnlfc3Fs?=")),
        (200, None, with("mcp-name", " query_sql ")),
        (200, None, with("mcp-param-sql", "ignored")),
        (200, None, with("mcp-session-id", "ignored")),
    ];
    each(cases, |(status, code, post)| {
        let response = server.post(post);
        assert_eq!((response.status, response.json()["error"]["code"].as_i64()), (status, code));
    });
}

#[test]
fn a_message_that_needs_no_answer_gets_202() {
    let db = Database::new("");
    let server = HttpServer::start(&Config::new(&db), Transport::Http1);
    let note = notification("notifications/initialized", json!({}));
    let posts = [
        note.clone().into(),
        Post::bare(&note).with("mcp-protocol-version", MODERN),
        Post::bare(json!([note, note])),
        Post::bare(json!({"jsonrpc": "2.0", "id": "unasked", "result": {}})),
    ];
    each(posts, |post| {
        let response = server.post(post);
        assert_eq!((response.status, response.text()), (202, ""));
    });
}

#[test]
fn a_call_over_its_caller_s_rate_gets_429() {
    let db = Database::new("");
    let config = Config::new(&db).caller("calls_per_minute", 1).other_caller("other");
    let server = HttpServer::start(&config, Transport::Http1);
    let call = sql_call(7, "SELECT 1");
    server.post(call.clone()).outcome().ok();
    each([call.clone(), modern(call.clone())], |call| {
        let response = server.post(call);
        let body = response.json();
        assert_eq!(
            json!([response.status, body["error"]["code"], body["id"]]),
            json!([429, 429, 7])
        );
        assert!((1..=60).contains(&response.header("retry-after").unwrap().parse().unwrap()));
    });
    let in_batch = server.post(Post::bare(json!([call])));
    assert_eq!((in_batch.status, &in_batch.json()[0]["result"]["isError"]), (200, &json!(true)));
    assert_eq!(server.post(ping()).status, 200);
    server.post(Post::from(call).token("other")).outcome().ok();
}
