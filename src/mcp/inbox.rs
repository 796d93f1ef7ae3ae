//! The way in: parses the bytes of one message, which may be a batch.

use std::sync::Arc;

use super::client::Client;
use super::endpoint::Endpoint;
use super::jsonrpc::{INVALID_REQUEST, Id, Message, Outlet, Outline, PARSE_ERROR, Reply, RpcError};
use super::{batch, dispatch};
use crate::base::json::{Json, MAX_DEPTH, Unreadable};

/// The largest message that either transport takes.
pub const MAX_MESSAGE: usize = 1 << 20;

pub const TOO_LARGE: &str = "the message is over 1 MiB, so nothing was run. Split its rows or statements over several smaller calls.";

/// The reply to a message over [`MAX_MESSAGE`].
pub fn too_large(message: &Outline) -> Reply {
    RpcError::new(INVALID_REQUEST, TOO_LARGE).reply(message.request_id().as_ref())
}

/// Handles one message, and returns whether it holds a request. It waits for no database:
/// a tool call goes on in a task of its own, and answers to `outlet` later.
pub async fn receive(
    endpoint: &Arc<Endpoint>,
    client: &mut Client,
    message: &[u8],
    outlet: &Outlet,
) -> bool {
    let refusal = match Json::parse(message) {
        Ok(json) => match json.list() {
            Some(members) => return batch::receive(endpoint, client, members, outlet).await,
            None => return dispatch::receive(endpoint, client, Message::read(json), outlet).await,
        },
        Err(Unreadable::Syntax(error)) => {
            RpcError::new(PARSE_ERROR, format!("the message is not JSON: {error}"))
                .malformed()
                .reply(Outline::of(message).request_id().as_ref())
        }
        Err(Unreadable::TooDeep(json)) => {
            let why = format!(
                "the message is nested more than {MAX_DEPTH} deep, so nothing was run. Send a deep value as a string of JSON."
            );
            RpcError::new(INVALID_REQUEST, why)
                .malformed()
                .reply(json.get("id").and_then(Id::read).as_ref())
        }
    };
    let _ = outlet.send(refusal).await;
    true
}
