//! `initialize`: the handshake of a legacy client, which holds for its later requests.

use super::about::about;
use crate::base::json::Object;
use crate::mcp::client::Client;
use crate::mcp::jsonrpc::{Id, Reply, ReplyKind};
use crate::mcp::{negotiation, results};
use crate::server::Snapshot;

pub fn answer(snapshot: &Snapshot, client: &mut Client, id: &Id, params: &Object) -> Reply {
    client.handshake = negotiation::of_initialize(params);
    let mut result = about(snapshot, &client.caller, client.handshake.shows_views);
    result["protocolVersion"] = client.handshake.revision.name().into();
    result["serverInfo"] = results::server_info();
    Reply { kind: ReplyKind::Welcome, ..Reply::result(id, &result) }
}
