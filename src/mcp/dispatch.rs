//! Takes one message to the method that it names.

use std::sync::Arc;

use serde_json::json;

use super::client::Client;
use super::endpoint::Endpoint;
use super::jsonrpc::{
    INVALID_REQUEST, Id, METHOD_NOT_FOUND, Message, Outlet, Reply, ReplyKind, Request, RpcError,
};
use super::methods::{call_tool, discover, initialize, list_tools, listen, resources};
use super::revision::Revision;
use super::{negotiation, results};
use crate::base::text::quoted;
use crate::call::refused;

/// Returns whether the message is a request. One that could not be read counts as a request,
/// since it gets an answer.
pub(super) async fn receive(
    endpoint: &Arc<Endpoint>,
    client: &mut Client,
    message: Result<Message<'_>, Reply>,
    outlet: &Outlet,
) -> bool {
    let reply = match message {
        Ok(Message::Request(request)) => answer(endpoint, client, &request, outlet)
            .unwrap_or_else(|error| Some(error.reply(Some(&request.id)))),
        Ok(Message::Notification { method, params }) => {
            let id = params.and_then(|params| Id::read(params.get("requestId")?));
            if let Some(id) = id.filter(|_| method == "notifications/cancelled") {
                endpoint.running.cancel(client, &id);
            }
            return false;
        }
        Ok(Message::Response { id, result }) => {
            id.inspect(|id| endpoint.approvals.deliver(client, id, result));
            return false;
        }
        Err(refusal) => Some(refusal),
    };
    if let Some(reply) = reply {
        let _ = outlet.send(reply).await;
    }
    true
}

/// Returns `None` if the answer comes later.
fn answer(
    endpoint: &Arc<Endpoint>,
    client: &mut Client,
    request: &Request,
    outlet: &Outlet,
) -> Result<Option<Reply>, RpcError> {
    let meta = request.meta()?;
    let handshake = negotiation::of_request(client, request, &meta)?;
    // A client on stdio may be older than the snapshot, and so may a request whose body was slow.
    let (snapshot, revision) = (endpoint.server.snapshot(), handshake.revision);
    let renewed = snapshot.access.renew(&client.caller);
    client.caller = renewed.map_err(|denial| {
        refused::stranger(&snapshot, &denial, client.caller.id.caller());
        RpcError::new(INVALID_REQUEST, format!("your access has ended: {}", denial.why))
    })?;
    let is_legacy = revision != Revision::Modern;
    let params =
        || request.params.as_ref().ok_or_else(|| RpcError::params("params must be an object"));
    let result = match request.method.as_str() {
        "tools/call" => {
            let client = Client { handshake, ..client.clone() };
            return call_tool::start(
                endpoint,
                &snapshot,
                client,
                &request.id,
                params()?,
                &meta,
                outlet,
            );
        }
        "tools/list" => list_tools::answer(&snapshot, &client.caller, handshake, params()?)?,
        "server/discover" => discover::answer(&snapshot, &client.caller, handshake),
        "initialize" if is_legacy => {
            let welcome = initialize::answer(&snapshot, client, &request.id, params()?);
            if client.headers().is_none() && !client.is_listening {
                client.is_listening = listen::as_legacy(endpoint, &client.caller, outlet);
            }
            return Ok(Some(welcome));
        }
        "subscriptions/listen" if !is_legacy => {
            return listen::subscribe(endpoint, client, &request.id, params()?, outlet)
                .map(|()| None);
        }
        "ping" if is_legacy => json!({}),
        "resources/list" if handshake.shows_views => resources::list(revision),
        "resources/read" if handshake.shows_views || is_legacy => {
            resources::read(revision, params()?)?
        }
        "resources/templates/list" if handshake.shows_views => {
            results::cacheable(revision, json!({"resourceTemplates": []}))
        }
        // Some clients ask for these whatever the capabilities say.
        "resources/list" if is_legacy => json!({"resources": []}),
        "resources/templates/list" if is_legacy => json!({"resourceTemplates": []}),
        "prompts/list" if is_legacy => json!({"prompts": []}),
        method => {
            // A legacy client takes a transport's "not found" to mean that its session has
            // expired, so it gets an ordinary answer.
            let kind = if is_legacy { ReplyKind::Answer } else { ReplyKind::NoSuchMethod };
            let why = format!("unknown method {}", quoted(method));
            return Err(RpcError::new(METHOD_NOT_FOUND, why).kind(kind));
        }
    };
    Ok(Some(Reply::result(&request.id, &results::complete(revision, result))))
}
