//! `tools/list`: the caller's tools, without the fields that its revision lacks.

use std::sync::Arc;

use serde_json::{Value, json};

use super::resources;
use crate::access::Principal;
use crate::base::json::Object;
use crate::mcp::client::Handshake;
use crate::mcp::jsonrpc::RpcError;
use crate::mcp::results::cacheable;
use crate::mcp::revision::Revision;
use crate::server::Snapshot;
use crate::tools::Tool;

pub fn answer(
    snapshot: &Snapshot,
    caller: &Principal,
    handshake: Handshake,
    params: &Object,
) -> Result<Value, RpcError> {
    if params.get("cursor").is_some_and(|cursor| cursor.text() != "null") {
        return Err(RpcError::params("the list has one page, so no cursor is valid"));
    }
    Ok(cacheable(handshake.revision, tools(snapshot, caller, handshake)))
}

pub(super) fn tools(snapshot: &Snapshot, caller: &Principal, handshake: Handshake) -> Value {
    let Handshake { revision, shows_views, .. } = handshake;
    let requires_database = snapshot.default_database(caller).is_none();
    let describe = |tool: &Tool| {
        let mut entry = json!({"name": tool.name, "description": tool.description(caller)});
        entry["inputSchema"] = tool.input_schema(caller, requires_database);
        if revision >= Revision::March2025 {
            entry["annotations"] = hints(tool);
        }
        if revision >= Revision::June2025 {
            entry["title"] = tool.title().into();
            // This only announces structured results. Each result names its own keys.
            entry["outputSchema"] = json!({"type": "object"});
            if caller.is_gateway() && tool.takes_database() {
                entry["_meta"] =
                    json!({"ai.straza/object": {"type": "database", "argument": "database"}});
            }
        }
        if shows_views && tool.has_view() {
            entry["_meta"]["ui"] = json!({"resourceUri": resources::URI});
        }
        entry
    };
    Value::from_iter([(
        "tools",
        Value::from_iter(snapshot.tools_of(caller).map(Arc::as_ref).map(describe)),
    )])
}

/// The protocol gives `destructiveHint` and `idempotentHint` a meaning only for a tool that writes, and
/// takes that for not idempotent unless it is told otherwise.
fn hints(tool: &Tool) -> Value {
    match tool.writes {
        true => json!({"readOnlyHint": false, "destructiveHint": true, "openWorldHint": false}),
        false => json!({"readOnlyHint": true, "openWorldHint": false}),
    }
}
