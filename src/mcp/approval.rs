//! `approve_writes`: dry-run the write, ask the person, then run it and commit the same counts.
//! No connection is held while the question is open.

use std::sync::Mutex;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::jsonrpc::{Id, MISSING_CAPABILITY, RpcError};
use super::running::Key;
use super::ticket::{LIFETIME, Tickets, fingerprint};
use super::tool_call::{Ending, ToolCall};
use super::{Client, Kind, Reply, Revision};
use crate::call::{Approved, Call, Proposal};
use crate::db::Param;
use crate::error::{Result, ToolError};
use crate::json::{Json, Object};
use crate::{log, random};

/// A person cannot check more, and a question that hid a part would mislead.
const LONGEST_QUESTION: usize = 100_000;
/// Clients drop an event over 1 MiB, and would miss the commit. Rows stand twice, once quoted.
const STREAMED_BYTES: usize = 300_000;
const ASK: &str = "elicitation/create";

#[derive(Default)]
pub struct Approvals {
    tickets: Tickets,
    /// Questions sent to legacy clients.
    open: Mutex<Vec<(Key, oneshot::Sender<bool>)>>,
}

/// What a modern client adds when it repeats a call.
pub struct Retry {
    ticket: Option<String>,
    is_approved: Option<bool>,
}

impl Retry {
    pub fn read(params: &Object) -> Self {
        let state = params.get("requestState").filter(|state| state.text() != "null");
        Self {
            ticket: state.map(|state| state.string().unwrap_or_default()),
            is_approved: params
                .get("inputResponses")
                .and_then(|all| all.get("approval"))
                .map(is_approval),
        }
    }
}

impl Approvals {
    pub(super) async fn run(&self, call: &mut Call<'_>, request: &ToolCall) -> Result<Ending> {
        let handshake = request.client.handshake;
        let cannot_ask = || {
            ToolError::rejected(
                "your writes need a person's approval, and this client cannot ask (elicitation).",
            )
        };
        match (handshake.revision, handshake.can_be_asked) {
            (Revision::Modern, true) => self.run_modern(call, request).await,
            (Revision::Modern, false) => {
                let data = json!({"requiredCapabilities": {"elicitation": {"form": {}}}});
                let refusal =
                    RpcError::new(MISSING_CAPABILITY, cannot_ask().message).status(400).data(data);
                Ok(Ending::Refused(cannot_ask(), refusal))
            }
            _ => {
                let id = Id::named(&random::id::<16>());
                let key = Key::new(&request.client, &id).filter(|_| handshake.can_be_asked);
                self.run_legacy(call, request, id, key.ok_or_else(cannot_ask)?).await
            }
        }
    }

    /// Hands a legacy client's answer to the call that waits for it.
    pub fn deliver(&self, client: &Client, id: &Id, result: Option<Json>) {
        let key = Key::new(client, id);
        let mut open = self.open.lock().unwrap();
        for (_, call) in open.extract_if(.., |(asked, _)| Some(&*asked) == key.as_ref()) {
            let _ = call.send(result.is_some_and(is_approval));
        }
    }

    /// The call ends with the question and a ticket, and comes again with the answer.
    async fn run_modern(&self, call: &mut Call<'_>, request: &ToolCall) -> Result<Ending> {
        let subject = fingerprint(call, request.arguments.as_deref().map(Json::borrow));
        if let Some(ticket) = &request.retry.ticket {
            let is_answered = request.retry.is_approved.is_some();
            let Some(approved) = self.tickets.redeem(ticket, &subject, is_answered) else {
                let why = "requestState is not for this call, has expired or was used. Call again without it.";
                return Ok(Ending::Refused(ToolError::rejected(why), RpcError::params(why)));
            };
            match request.retry.is_approved {
                Some(true) => return call.run(Some(approved)).await.map(Ending::Answer),
                Some(false) => return Err(not_approved()),
                None => {}
            }
        }
        let proposal = call.propose().await?;
        Ok(Ending::InputRequired(json!({
            "resultType": "input_required",
            "inputRequests": {"approval": {"method": ASK, "params": question(call, &proposal)?}},
            "requestState": self.tickets.issue(&subject, Approved::of(&proposal.effect)),
        })))
    }

    /// The question is a request of ours, and the call waits for its answer.
    async fn run_legacy(
        &self,
        call: &mut Call<'_>,
        request: &ToolCall,
        id: Id,
        key: Key,
    ) -> Result<Ending> {
        let proposal = call.propose().await?;
        let message =
            format!(r#"{}"{ASK}","params":{}}}"#, id.opening("method"), question(call, &proposal)?);
        let (sender, answer) = oneshot::channel();
        self.open.lock().unwrap().push((key.clone(), sender));
        let is_approved = tokio::select! {
            answer = async {
                let _ = request.outlet.send(Reply::new(message, Kind::Question)).await;
                answer.await
            } => answer.unwrap_or(false),
            () = tokio::time::sleep(LIFETIME) => false,
            () = call.cancel.fired() => false,
        };
        self.open.lock().unwrap().retain(|(asked, _)| *asked != key);
        if !is_approved {
            return Err(not_approved());
        }
        if request.is_on_http {
            call.limits.bytes = call.limits.bytes.min(STREAMED_BYTES);
        }
        call.run(Some(Approved::of(&proposal.effect))).await.map(Ending::Answer)
    }
}

fn is_approval(answer: Json) -> bool {
    answer.get("action").and_then(Json::string).is_some_and(|action| action == "accept")
        && answer
            .get("content")
            .and_then(|content| content.get("approve"))
            .is_some_and(|it| it.text() == "true")
}

fn not_approved() -> ToolError {
    ToolError::rejected("the write was not approved.").unapplied()
}

/// The counts come first, and the agent's text is indented, so that it cannot pass for ours.
fn question(call: &Call, Proposal { database, statements, effect }: &Proposal) -> Result<Value> {
    let mut lines = vec![format!("Approve {} on {database}? A dry run gave:", call.tool.name)];
    lines.extend(effect.changes.iter().map(|change| format!("- {change}")));
    lines.extend(effect.replaced.iter().flatten().map(|replaced| format!("- {replaced}")));
    if lines.len() == 1 {
        lines.push("- no changed row".into());
    }
    if effect.replaced.is_some() {
        lines.push("- a change of structure, which can drop data that no row count shows".into());
    }
    lines.extend(effect.notices.iter().map(|notice| format!("- Postgres said: {notice}")));
    for statement in statements {
        lines.push("Statement:".into());
        // A carriage return alone ends a `--` comment too.
        let text = statement.as_str().lines().flat_map(|line| line.split('\r'));
        lines.extend(text.map(|line| format!("    {}", line.replace('\t', "    "))));
        lines.extend(statement.params().iter().zip(1..).map(|(param, number)| match param {
            Param::Null => format!("  ${number} = NULL"),
            Param::Text(text) => format!("  ${number} = '{}'", text.replace('\'', "''")),
            Param::List(list) => format!("  ${number} = {list}"),
        }));
    }
    let message = lines.iter().map(|line| log::printable(line)).collect::<Vec<_>>().join("\n");
    if message.len() > LONGEST_QUESTION {
        let why = format!(
            "the write takes over {LONGEST_QUESTION} bytes to show for approval. Split it."
        );
        return Err(ToolError::rejected(why));
    }
    let approve = json!({"type": "boolean", "title": "Approve", "default": false});
    let schema =
        json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]});
    Ok(json!({"message": message, "requestedSchema": schema}))
}
