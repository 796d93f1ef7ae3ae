//! JSON-RPC messages, for either transport.

use serde_json::{Value, json};

pub const MODERN: &str = "2026-07-28";
/// The last revision that has a handshake.
pub const LEGACY: &str = "2025-11-25";

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub fn tool_call(id: u64, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// A call of `query_sql` on the database `db`.
pub fn sql_call(id: u64, sql: &str) -> Value {
    tool_call(id, "query_sql", json!({"database": "db", "sql": sql}))
}

/// The request in the modern revision, from a client with no capabilities.
pub fn modern(mut request: Value) -> Value {
    let meta = &mut request["params"]["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
    request
}
