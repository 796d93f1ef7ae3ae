//! `server/discover`: what a modern client asks in place of a handshake.

use serde_json::{Value, json};

use super::about::about;
use crate::access::Principal;
use crate::mcp::client::Handshake;
use crate::mcp::results::cacheable;
use crate::server::Snapshot;

pub fn answer(
    snapshot: &Snapshot,
    caller: &Principal,
    Handshake { revision, shows_views, .. }: Handshake,
) -> Value {
    let mut result = about(snapshot, caller, shows_views);
    result["supportedVersions"] = json!([revision.name()]);
    cacheable(revision, result)
}
