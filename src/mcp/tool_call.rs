//! `tools/call`: admits a call, runs it in a task of its own, and wraps its result.

use std::pin::pin;
use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::approval::Retry;
use super::jsonrpc::{Id, Request, RpcError};
use super::running::Key;
use super::{Client, Endpoint, Handshake, Kind, Outlet, Payload, Reply, Revision, listing};
use crate::base::cancel::Cancel;
use crate::base::error::ToolError;
use crate::base::json::{self, Json, Object};
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::call::{Call, catching};
use crate::tools::Answer;

const OBJECT_ID: &str = "ai.straza/object-id";

/// A `tools/call` request that has outlived its message.
pub(super) struct ToolCall {
    pub id: Id,
    /// With the handshake that holds for this request.
    pub client: Client,
    pub outlet: Outlet,
    pub arguments: Option<Box<RawValue>>,
    pub retry: Retry,
    pub is_on_http: bool,
    tool: usize,
    object_id: Option<String>,
}

/// How a call ends, other than with a tool error.
pub(super) enum Ending {
    Answer(Answer),
    /// A result that asks for approval.
    InputRequired(Value),
    /// The refusal as the audit log has it, and as the client gets it.
    Refused(ToolError, RpcError),
}

impl Endpoint {
    /// Returns a reply only if the call is not admitted.
    pub(super) fn start_call(
        self: &Arc<Self>,
        client: &Client,
        handshake: Handshake,
        request: &Request,
        params: &Object,
        meta: &Object,
        outlet: &Outlet,
    ) -> Result<Option<Reply>, RpcError> {
        let name = params.get("name").and_then(|name| name.string());
        let name = name.ok_or_else(|| RpcError::params("name must be a string"))?;
        let tool = self
            .server
            .tools
            .iter()
            .position(|tool| tool.name == name && tool.is_for(&client.caller));
        let tool =
            tool.ok_or_else(|| RpcError::params(format!("unknown tool {}", quoted(&name))))?;
        let arguments =
            params.get("arguments").filter(|arguments| arguments.kind() != json::Kind::Null);
        if arguments.is_some_and(|arguments| arguments.kind() != json::Kind::Object) {
            return Err(RpcError::params("arguments must be an object"));
        }
        // HTTP has a status for a call that may be sent again. Elsewhere the model is told.
        let refuse = |status, kind, why: String| {
            Ok(Some(match client.headers {
                Some(_) => Reply { kind, ..RpcError::new(status, why).reply(Some(&request.id)) },
                None => failure(
                    &request.id,
                    handshake.revision,
                    &ToolError::refused(Refusal::NotAdmitted, why),
                ),
            }))
        };
        let in_flight = match client.caller.admit() {
            Ok(in_flight) => in_flight,
            Err(busy) => return refuse(429, Kind::Busy(busy.retry_after_seconds), busy.message),
        };
        let Some((serial, cancel, task)) = self.running.begin(Key::new(client, &request.id)) else {
            let why = "the server is shutting down, so the call was not run. Send it again later.";
            return refuse(503, Kind::Answer(503), why.into());
        };
        let call = ToolCall {
            id: request.id.clone(),
            client: Client { handshake, headers: None, ..client.clone() },
            outlet: outlet.clone(),
            arguments: arguments.copied().map(Json::to_raw),
            retry: Retry::read(params),
            is_on_http: client.headers.is_some(),
            tool,
            // An id that is no string matches no database.
            object_id: meta.get(OBJECT_ID).map(|id| id.string().unwrap_or_default()),
        };
        let endpoint = self.clone();
        tokio::spawn(async move {
            let mut work = pin!(endpoint.run(&call, cancel));
            let reply = tokio::select! {
                reply = &mut work => reply,
                () = call.outlet.closed() => {
                    // The call goes on until it has stopped its statement.
                    endpoint.running.end(serial);
                    work.await
                }
            };
            if endpoint.running.end(serial) {
                let _ = call.outlet.send(Reply { in_flight: vec![in_flight], ..reply }).await;
            }
            drop(task);
        });
        Ok(None)
    }

    async fn run(&self, request: &ToolCall, cancel: Cancel) -> Reply {
        let ToolCall { id, client, arguments, .. } = request;
        let arguments =
            arguments.as_deref().map_or(Some(Object::new()), |raw| Json::borrow(raw).object());
        let (tool, object_id) = (&self.server.tools[request.tool], request.object_id.as_deref());
        let mut call = Call::new(&self.server, &client.caller, tool, arguments, object_id, cancel);
        call.is_remote = request.is_on_http;
        let ending = catching(async {
            match call.needs_approval() {
                true => Box::pin(self.approvals.run(&mut call, request)).await,
                false => call.run(None).await.map(Ending::Answer),
            }
        });
        let mut ending = ending.await;
        let error = match &mut ending {
            Ok(Ending::Refused(error, _)) | Err(error) => Some(error),
            Ok(_) => None,
        };
        let (duration_ms, revision) = (call.finish(error).await, client.handshake.revision);
        match ending {
            Ok(Ending::Answer(answer)) => success(id, revision, answer, duration_ms),
            Ok(Ending::InputRequired(result)) => {
                Reply::result(id, &listing::complete(revision, result))
            }
            Ok(Ending::Refused(_, refusal)) => refusal.reply(Some(id)),
            Err(error) => failure(id, revision, &error),
        }
    }
}

fn failure(id: &Id, revision: Revision, error: &ToolError) -> Reply {
    let result = json!({"content": [{"type": "text", "text": error.to_string()}], "isError": true});
    Reply::result(id, &listing::complete(revision, result))
}

/// The answer stands twice, as structure and as text, because clients show the model only one.
fn success(id: &Id, revision: Revision, answer: Answer, duration_ms: u64) -> Reply {
    let mut rest = listing::complete(revision, json!({"isError": false})).to_string();
    rest.pop();
    let mut json = Payload::default().with(id.opening("result") + &rest);
    let parts = answer.into_json(duration_ms);
    if revision >= Revision::June2025 {
        json = parts.iter().cloned().fold(json.with(r#","structuredContent":"#), Payload::with);
    }
    json = json.with(r#","content":[{"type":"text","text":""#);
    Reply::answer(parts.into_iter().fold(json, Payload::with_quoted).with(r#""}]}}"#))
}
