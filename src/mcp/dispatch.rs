//! Takes a message to the method that it names.

use std::sync::Arc;

use serde_json::{Value, json};

use super::jsonrpc::{
    INVALID_REQUEST, Id, METHOD_NOT_FOUND, Message, PARSE_ERROR, Request, RpcError,
};
use super::{Client, Endpoint, Handshake, Kind, Outlet, Reply, Revision, listing};
use crate::base::json::{Json, MAX_DEPTH, Unreadable};
use crate::base::text::quoted;

impl Endpoint {
    /// Handles one message, and returns whether it holds a request. It waits for no database:
    /// a tool call goes on in a task of its own, and answers to `outlet` later.
    pub async fn receive(
        self: &Arc<Self>,
        client: &mut Client,
        message: &[u8],
        outlet: &Outlet,
    ) -> bool {
        let refusal = match Json::parse(message) {
            Ok(json) => match json.list() {
                Some(members) => return self.receive_batch(client, members, outlet).await,
                None => return self.receive_one(client, Message::read(json), outlet).await,
            },
            Err(Unreadable::Syntax(error)) => {
                RpcError::new(PARSE_ERROR, format!("the message is not JSON: {error}"))
                    .status(400)
                    .reply(None)
            }
            Err(Unreadable::TooDeep(json)) => {
                let why = format!("the message is nested more than {MAX_DEPTH} deep");
                RpcError::new(INVALID_REQUEST, why)
                    .status(400)
                    .reply(json.get("id").and_then(Id::read).as_ref())
            }
        };
        let _ = outlet.send(refusal).await;
        true
    }

    pub(super) async fn receive_one(
        self: &Arc<Self>,
        client: &mut Client,
        message: Result<Message<'_>, Reply>,
        outlet: &Outlet,
    ) -> bool {
        let reply = match message {
            Ok(Message::Request(request)) => self
                .answer(client, &request, outlet)
                .unwrap_or_else(|error| Some(error.reply(Some(&request.id)))),
            Ok(Message::Notification { method, params }) => {
                let id = params.and_then(|params| Id::read(params.get("requestId")?));
                if let Some(id) = id.filter(|_| method == "notifications/cancelled") {
                    self.running.cancel(client, &id);
                }
                return false;
            }
            Ok(Message::Response { id, result }) => {
                id.inspect(|id| self.approvals.deliver(client, id, result));
                return false;
            }
            Err(refusal) => Some(refusal),
        };
        if let Some(reply) = reply {
            let _ = outlet.send(reply).await;
        }
        true
    }

    /// `None` if the answer comes later.
    fn answer(
        self: &Arc<Self>,
        client: &mut Client,
        request: &Request,
        outlet: &Outlet,
    ) -> Result<Option<Reply>, RpcError> {
        let meta = request.meta()?;
        let handshake = Handshake::of_request(client, request, &meta)?;
        let (revision, is_modern) = (handshake.revision, handshake.revision == Revision::Modern);
        let params =
            || request.params.as_ref().ok_or_else(|| RpcError::params("params must be an object"));
        let result = match (request.method.as_str(), is_modern) {
            ("tools/call", _) => {
                return self.start_call(client, handshake, request, params()?, &meta, outlet);
            }
            ("tools/list", _)
                if params()?.get("cursor").is_some_and(|cursor| cursor.text() != "null") =>
            {
                return Err(RpcError::params("the list has one page, so no cursor is valid"));
            }
            ("tools/list", _) => {
                cacheable(revision, listing::tools(&self.server, &client.caller, revision))
            }
            ("server/discover", _) => {
                let mut about = listing::about(&self.server, &client.caller);
                about["supportedVersions"] = json!([revision.name()]);
                cacheable(revision, about)
            }
            ("initialize", false) => {
                client.handshake = Handshake::of_initialize(params()?);
                let mut about = listing::about(&self.server, &client.caller);
                about["protocolVersion"] = client.handshake.revision.name().into();
                about["serverInfo"] = listing::server_info();
                return Ok(Some(Reply {
                    kind: Kind::Welcome,
                    ..Reply::result(&request.id, &about)
                }));
            }
            ("ping", false) => json!({}),
            // Some clients ask whatever the capabilities say.
            ("resources/list", false) => json!({"resources": []}),
            ("resources/templates/list", false) => json!({"resourceTemplates": []}),
            ("prompts/list", false) => json!({"prompts": []}),
            (method, _) => {
                // To a legacy client, 404 would mean that its session has expired.
                let error =
                    RpcError::new(METHOD_NOT_FOUND, format!("unknown method {}", quoted(method)));
                return Err(error.status(if is_modern { 404 } else { 200 }));
            }
        };
        Ok(Some(Reply::result(&request.id, &listing::complete(revision, result))))
    }
}

/// Private, or a cache could hand one token's answer to another.
fn cacheable(revision: Revision, mut result: Value) -> Value {
    if revision == Revision::Modern {
        result["ttlMs"] = 60_000.into();
        result["cacheScope"] = "private".into();
    }
    result
}
