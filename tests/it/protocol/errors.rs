//! Messages that get a protocol error, and those that get no answer.

use serde_json::{Value, json};

use super::{assert_quiet, exchange, without_database};
use crate::harness::{LEGACY, MODERN, each, modern, request, tool_call};

const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

#[test]
fn a_broken_envelope_is_refused_with_its_id_or_with_none() {
    let client = without_database();
    let cases: [(&[u8], _, _); 15] = [
        (b"hello", -32700, None),
        (br#"{"jsonrpc":"2.0","id":1,"method":"ping""#, -32700, None),
        (br#"{"jsonrpc":"2.0","id":1,"method":"ping"}{}"#, -32700, None),
        (b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"\xff\"}", -32700, None),
        (b"\0", -32700, None),
        (b"7", -32600, None),
        (b"{}", -32600, None),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, -32600, None),
        (br#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, -32600, None),
        (br#"{"jsonrpc":"2.0","id":[1],"method":"ping"}"#, -32600, None),
        (br#"{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/list"}"#, -32600, None),
        (br#"{"id":1,"method":"ping"}"#, -32600, Some(1)),
        (br#"{"jsonrpc":"1.0","id":2,"method":"ping"}"#, -32600, Some(2)),
        (br#"{"jsonrpc":"2.0","id":3,"method":7}"#, -32600, Some(3)),
        (br#"{"jsonrpc":"2.0","id":4}"#, -32600, Some(4)),
    ];
    each(cases, |(line, code, id)| {
        client.send(line);
        let response = client.receive();
        assert_eq!(response["error"]["code"], code, "{response}");
        assert_eq!(response.get("id"), id.map(Value::from).as_ref());
        assert_quiet(&client);
    });
}

#[test]
fn a_request_that_cannot_be_served_gets_its_code() {
    let client = without_database();
    let list = |params| request(1, "tools/list", params);
    let call = |params| request(1, "tools/call", params);
    let in_both_eras = [
        (request(1, "tools/delete", json!({})), -32601),
        (request(1, "completion/complete", json!({})), -32601),
        (list(json!({"cursor": "next"})), -32602),
        (call(json!({})), -32602),
        (call(json!({"name": 7})), -32602),
        (tool_call(1, "absent", json!({})), -32602),
        (tool_call(1, "execute_sql", json!({"sql": "SELECT"})), -32602),
        (tool_call(1, "query_sql", json!(["SELECT"])), -32602),
    ];
    let dropped = ["initialize", "ping", "resources/list", "prompts/list"];
    let others = [
        (call(json!([])), -32602),
        (list(json!({"_meta": "text"})), -32602),
        (request(1, "server/discover", json!({})), -32602),
        (list(json!({"_meta": {VERSION: MODERN}})), -32602),
        (list(json!({"_meta": {VERSION: 2026, CAPABILITIES: {}}})), -32602),
        (list(json!({"_meta": {VERSION: MODERN, CAPABILITIES: []}})), -32602),
    ];
    let cases = (in_both_eras.clone().map(|(message, code)| (modern(message), code)).into_iter())
        .chain(dropped.map(|method| (modern(request(1, method, json!({}))), -32601)))
        .chain(in_both_eras)
        .chain(others);
    each(cases, |(message, code)| {
        let response = exchange(&client, message);
        assert_eq!((&response["id"], &response["error"]["code"]), (&json!(1), &json!(code)));
    });
    each([LEGACY, "2099-01-01"], |revision| {
        let message = list(json!({"_meta": {VERSION: revision, CAPABILITIES: {}}}));
        let error = exchange(&client, message)["error"].take();
        assert_eq!(error["code"], -32022);
        assert_eq!(error["data"], json!({"supported": [MODERN], "requested": revision}));
    });
}

#[test]
fn notifications_stray_answers_and_blank_lines_get_no_answer() {
    let client = without_database();
    let lines = [
        "",
        " \t\r",
        r#"{"jsonrpc":"2.0","method":"notifications/unknown"}"#,
        r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"list_databases"}}"#,
        r#"{"method":"notifications/cancelled","params":7}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":99}}"#,
        r#"{"jsonrpc":"2.0","id":"unasked","result":{}}"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"?"}}"#,
    ];
    each(lines, |line| {
        client.send(line);
        assert_quiet(&client);
    });
    assert_eq!(client.finish().stdout, "");
}

#[test]
fn an_id_comes_back_as_it_was_sent() {
    let client = without_database();
    each([json!(0), json!(-1), json!(u64::MAX), json!("1"), json!(""), json!("é\n\"")], |id| {
        let ping = json!({"jsonrpc": "2.0", "id": id, "method": "ping", "unknown": true});
        let pong = exchange(&client, format!("\u{feff}{ping}\r"));
        assert_eq!(pong, json!({"jsonrpc": "2.0", "id": id, "result": {}}));
    });
}
