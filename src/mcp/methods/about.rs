//! What the server says about itself, in both `initialize` and `server/discover`.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::access::Principal;
use crate::mcp::client::{VIEW_EXTENSION, VIEW_TYPE};
use crate::server::Snapshot;
use crate::tools::instructions;

pub fn about(snapshot: &Snapshot, caller: &Principal, shows_views: bool) -> Value {
    let tools = Vec::from_iter(snapshot.tools_of(caller).map(Arc::as_ref));
    let mut capabilities = json!({"tools": {"listChanged": !snapshot.files.are_none()}});
    if shows_views {
        capabilities["resources"] = json!({});
        capabilities["extensions"] = json!({VIEW_EXTENSION: {"mimeTypes": [VIEW_TYPE]}});
    }
    json!({"capabilities": capabilities, "instructions": instructions(&tools, caller)})
}
