//! Batches, which revision 2025-03-26 alone has.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::client::Client;
use super::dispatch;
use super::endpoint::Endpoint;
use super::jsonrpc::{INVALID_REQUEST, Message, Outlet, Payload, Reply, ReplyKind, RpcError};
use super::negotiation::{check_version_header, is_modern};
use super::revision::Revision;
use crate::access::MAX_IN_FLIGHT;
use crate::base::json::Json;

/// Returns whether any member is a request.
pub(super) async fn receive(
    endpoint: &Arc<Endpoint>,
    client: &Client,
    members: Vec<Json<'_>>,
    outlet: &Outlet,
) -> bool {
    let invalid = |why| RpcError::new(INVALID_REQUEST, why).malformed();
    let messages =
        check_version_header(client).and_then(|()| read(client, members).map_err(invalid));
    let messages = match messages {
        Ok(messages) => messages,
        Err(refusal) => {
            let _ = outlet.send(refusal.reply(None)).await;
            return true;
        }
    };
    // A batch has one reply, so a member has no way to send a question for approval.
    let mut client = client.clone();
    client.handshake.can_be_asked = false;
    let (inner, mut replies) = mpsc::channel(messages.len());
    let mut has_request = false;
    for message in messages {
        has_request |= dispatch::receive(endpoint, &mut client, message, &inner).await;
    }
    drop(inner);
    let replies_are_in = replies.is_closed();
    let (outlet, task) = (outlet.clone(), endpoint.running.task());
    let collect = async move {
        let (mut json, mut in_flight) = (Payload::default(), Vec::new());
        while let Some(reply) = tokio::select! {
            reply = replies.recv() => reply,
            () = outlet.closed() => None,
        } {
            if matches!(reply.kind, ReplyKind::Progress) {
                continue;
            }
            let separator = if json.is_empty() { "[" } else { "," };
            json = json.with(separator).then(reply.json);
            in_flight.extend(reply.in_flight);
        }
        if !json.is_empty() {
            let _ = outlet.send(Reply { in_flight, ..Reply::answer(json.with("]")) }).await;
        }
        drop(task);
    };
    // A batch without calls is answered before more is read, as a lone request is.
    if replies_are_in {
        collect.await
    } else {
        drop(tokio::spawn(collect))
    }
    has_request
}

fn read<'a>(
    client: &Client,
    members: Vec<Json<'a>>,
) -> Result<Vec<Result<Message<'a>, Reply>>, String> {
    if client.handshake.revision != Revision::March2025 {
        return Err(format!("only revision {} has batches", Revision::March2025.name()));
    }
    if !(1..=MAX_IN_FLIGHT).contains(&members.len()) {
        return Err(format!("a batch holds 1 to {MAX_IN_FLIGHT} messages"));
    }
    let messages: Vec<_> = members.into_iter().map(Message::read).collect();
    let stands_alone = |message: &Message| {
        matches!(message, Message::Request(request)
            if request.method == "initialize" || is_modern(client, request, &request.meta().unwrap_or_default()))
    };
    if messages.iter().flatten().any(stands_alone) {
        return Err("a batch cannot hold initialize or a request of a later revision".into());
    }
    Ok(messages)
}
