//! `server/discover`: what a modern client asks in place of a handshake.

use serde_json::{Value, json};

use super::about::about;
use crate::access::Principal;
use crate::mcp::results::cacheable;
use crate::mcp::revision::Revision;
use crate::server::Snapshot;

pub fn answer(snapshot: &Snapshot, caller: &Principal, revision: Revision) -> Value {
    let mut result = about(snapshot, caller);
    result["supportedVersions"] = json!([revision.name()]);
    cacheable(revision, result)
}
