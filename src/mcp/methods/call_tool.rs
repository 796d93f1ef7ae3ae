//! `tools/call`: admits a call, runs it in a task of its own, and wraps its result.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::WeakSender;

use crate::base::error::ToolError;
use crate::base::json::{self, Json, Object};
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::call::{Admission, Call, Envelope, catching, refused};
use crate::db::Status;
use crate::mcp::approval::{Ending, Inquiry, Retry};
use crate::mcp::client::Client;
use crate::mcp::endpoint::Endpoint;
use crate::mcp::jsonrpc::{Id, NotAdmitted, Obstacle, Outlet, Payload, Reply, ReplyKind, RpcError};
use crate::mcp::revision::Revision;
use crate::mcp::running::Begun;
use crate::mcp::{handover, progress, results};
use crate::observe::metrics;
use crate::server::Snapshot;

const OBJECT_ID: &str = "ai.straza/object-id";

/// A `tools/call` request that has outlived its message.
struct ToolCall {
    id: Id,
    /// With the handshake that holds for this request.
    client: Client,
    outlet: WeakSender<Reply>,
    arguments: Option<Box<RawValue>>,
    retry: Retry,
    admission: Admission,
    object_id: Option<String>,
    progress_token: Option<Id>,
    trace_id: Option<String>,
}

impl ToolCall {
    fn approval(&self) -> Inquiry<'_> {
        let Self { client, outlet, retry, .. } = self;
        Inquiry { client, outlet, retry, arguments: self.arguments.as_deref().map(Json::borrow) }
    }
}

/// Returns a reply only if the call is not admitted.
pub fn start(
    endpoint: &Arc<Endpoint>,
    snapshot: &Arc<Snapshot>,
    client: Client,
    id: &Id,
    params: &Object,
    meta: &Object,
    outlet: &Outlet,
) -> Result<Option<Reply>, RpcError> {
    let name = params.get("name").and_then(|name| name.string());
    let name = name.ok_or_else(|| RpcError::params("name must be a string"))?;
    let admission = Admission::to_tool(snapshot, &client.caller, &name).ok_or_else(|| {
        refused::call(snapshot, &client.caller, &name, Refusal::UnknownTool);
        RpcError::params(format!("unknown tool {}", quoted(&name)))
    })?;
    let arguments =
        params.get("arguments").filter(|arguments| arguments.kind() != json::Kind::Null);
    if arguments.is_some_and(|arguments| arguments.kind() != json::Kind::Object) {
        return Err(RpcError::params("arguments must be an object"));
    }
    let refuse = |obstacle, message| {
        refused::call(snapshot, &client.caller, &name, Refusal::NotAdmitted);
        let refusal = NotAdmitted { id: id.clone(), obstacle, message };
        Ok(Some(not_admitted(client.handshake.revision, refusal)))
    };
    let in_flight = match admission.caller().admit() {
        Ok(in_flight) => in_flight,
        Err(busy) => {
            let obstacle = Obstacle::Busy { retry_after_seconds: busy.retry_after_seconds };
            return refuse(obstacle, busy.message);
        }
    };
    let Some(begun) = endpoint.running.begin(client.request_key(id)) else {
        let why = "the server is shutting down, so the call was not run. Send it again later.";
        return refuse(Obstacle::ShuttingDown, why.into());
    };
    let trace = meta.get("traceparent").and_then(|it| it.string());
    let trace_id = trace
        .as_ref()
        .or(client.headers().and_then(|it| it.trace.as_ref()))
        .and_then(|it| trace_id(it));
    let call = ToolCall {
        id: id.clone(),
        client,
        outlet: outlet.downgrade(),
        arguments: arguments.copied().map(Json::to_raw),
        retry: Retry::read(params),
        admission,
        // An id that is no string matches no database.
        object_id: meta.get(OBJECT_ID).map(|id| id.string().unwrap_or_default()),
        progress_token: meta.get("progressToken").copied().and_then(Id::read),
        trace_id,
    };
    tokio::spawn(serve(endpoint.clone(), call, outlet.clone(), begun, in_flight));
    Ok(None)
}

/// The trace's id from a W3C `traceparent`, if that is well formed.
fn trace_id(parent: &str) -> Option<String> {
    let is_hex = |part: &str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let fits = parent.split('-').map(str::len).eq([2, 32, 16, 2]) && parent.split('-').all(is_hex);
    fits.then(|| parent[3..35].into())
}

/// How a call has ended.
enum Finished {
    /// With the JSON of the tool's result, or its error.
    Tool(Result<Vec<Bytes>, ToolError>),
    /// With a question for approval, or an error of the protocol.
    Early(Reply),
}

/// Runs the call, and answers with its result or, if that takes too long, with a handle.
async fn serve(
    endpoint: Arc<Endpoint>,
    request: ToolCall,
    outlet: Outlet,
    Begun { serial, cancel, task: _task }: Begun,
    in_flight: OwnedSemaphorePermit,
) {
    let ToolCall { id, client, arguments, admission, progress_token, .. } = &request;
    let (server, revision) = (&endpoint.server, client.handshake.revision);
    let status = Arc::<Status>::default();
    let envelope = Envelope {
        object_id: request.object_id.as_deref(),
        status: &status,
        origin: client.headers().map(|headers| &*headers.origin),
        trace_id: request.trace_id.clone(),
        cancel,
    };
    let call = Call::new(server, admission, arguments.as_deref(), envelope);
    let (database, mut is_answer_due) = (call.job_database(), false);
    let mut revoked = pin!(handover::revoked(server, admission, database.as_deref()));
    let (terms, mut work) = (call.job_terms(), pin!(run(&endpoint, &request, call)));
    let reporting = async {
        match progress_token {
            Some(token) => Box::pin(progress::report(token, &status, &outlet)).await,
            None => std::future::pending().await,
        }
    };
    let finished = tokio::select! {
        biased;
        finished = &mut work => finished,
        () = outlet.closed() => {
            // The call goes on until it has stopped its statement.
            endpoint.running.end(serial);
            work.await
        }
        () = &mut revoked => {
            // Unlike after a client's own cancel, the client still waits to hear what has become of its job.
            is_answer_due = endpoint.running.detach(serial).inspect(|token| token.cancel()).is_some();
            match work.await {
                Finished::Tool(Err(error)) => Finished::Tool(Err(error.and(handover::REVOKED))),
                finished => finished,
            }
        }
        terms = handover::due(terms, &status) => {
            let Some(token) = endpoint.running.detach(serial) else { return drop(work.await) };
            let job = server.jobs.add([terms.id, terms.call], admission.caller().id.clone(), status.clone(), token);
            let answering = async {
                let _ = outlet.send(success(id, revision, &job.handle().await)).await;
                drop(outlet);
            };
            let work = async {
                match work.await {
                    Finished::Tool(result) => result,
                    Finished::Early(_) => Err(ToolError::internal("a job has asked for approval")),
                }
            };
            let seeing = handover::see_through(&job, revoked, work);
            return Box::pin(async { _ = tokio::join!(answering, seeing) }).await;
        }
        never = reporting => match never {},
    };
    let reply = match finished {
        Finished::Tool(Ok(parts)) => success(id, revision, &parts),
        Finished::Tool(Err(error)) => failure(id, revision, &error),
        Finished::Early(reply) => reply,
    };
    if endpoint.running.end(serial) || is_answer_due {
        let _ = outlet.send(Reply { in_flight: vec![in_flight], ..reply }).await;
    }
}

async fn run(endpoint: &Endpoint, request: &ToolCall, mut call: Call<'_>) -> Finished {
    let ending = catching(async {
        match call.needs_approval() {
            true => Box::pin(endpoint.approvals.run(&mut call, &request.approval())).await,
            false => call.run(None).await.map(Ending::Answer),
        }
    });
    let mut ending = ending.await;
    let error = match &mut ending {
        Ok(Ending::Refused(error, _)) | Err(error) => Some(error),
        Ok(_) => None,
    };
    let (tool, id) = (&call.tool.name, &request.id);
    let duration_ms = match call.finish(error).await {
        Ok(duration_ms) => duration_ms,
        Err(withheld) => return Finished::Tool(Err(withheld)),
    };
    match ending {
        Ok(Ending::Answer(answer)) => {
            let parts = answer.into_json(duration_ms);
            metrics::count_bytes(tool, parts.iter().map(Bytes::len).sum());
            Finished::Tool(Ok(parts))
        }
        Ok(Ending::InputRequired(result)) => Finished::Early(Reply::result(
            id,
            &results::complete(request.client.handshake.revision, result),
        )),
        Ok(Ending::Refused(_, refusal)) => Finished::Early(refusal.reply(Some(id))),
        Err(error) => Finished::Tool(Err(error)),
    }
}

fn not_admitted(revision: Revision, refusal: NotAdmitted) -> Reply {
    let error = ToolError::refused(Refusal::NotAdmitted, refusal.message.clone());
    let reply = failure(&refusal.id, revision, &error);
    Reply { kind: ReplyKind::NotAdmitted(refusal.into()), ..reply }
}

fn failure(id: &Id, revision: Revision, error: &ToolError) -> Reply {
    let result = json!({"content": [{"type": "text", "text": error.to_string()}], "isError": true});
    Reply::result(id, &results::complete(revision, result))
}

/// The answer stands twice, as structure and as text, because clients show the model only one.
fn success(id: &Id, revision: Revision, parts: &[Bytes]) -> Reply {
    let mut rest = results::complete(revision, json!({"isError": false})).to_string();
    rest.pop();
    let mut json = Payload::default().with(id.opening("result") + &rest);
    if revision >= Revision::June2025 {
        json = parts.iter().cloned().fold(json.with(r#","structuredContent":"#), Payload::with);
    }
    json = json.with(r#","content":[{"type":"text","text":""#);
    Reply::answer(parts.iter().cloned().fold(json, Payload::with_quoted).with(r#""}]}}"#))
}
