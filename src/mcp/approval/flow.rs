//! The two ways to ask. A legacy client gets a request of ours while its call waits. A modern
//! client gets the question as a result, and repeats the call with the answer.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc::WeakSender;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::question::question;
use super::ticket::{LIFETIME, Tickets, fingerprint};
use crate::base::cancel::Cancel;
use crate::base::error::{Result, ToolError};
use crate::base::json::{Json, Object};
use crate::base::random;
use crate::base::refusal::Refusal;
use crate::call::Call;
use crate::change::Approved;
use crate::mcp::client::{Carrier, Client, RequestKey};
use crate::mcp::jsonrpc::{Id, MISSING_CAPABILITY, Outlet, Reply, ReplyKind, RpcError};
use crate::mcp::revision::Revision;
use crate::tools::Answer;

/// After a question, an answer on HTTP is an event in a stream. Clients drop an event over 1 MiB,
/// and would never learn that the write committed. The rows stand in the answer twice, once
/// quoted, so they get less than a third of that.
const STREAMED_BYTES: usize = 300_000;
/// A client that has stopped reading must not keep a cancelled call from its line in the audit log.
const TIME_TO_WITHDRAW: Duration = Duration::from_millis(500);
const ASK: &str = "elicitation/create";

#[derive(Default)]
pub struct Approvals {
    tickets: Tickets,
    /// Questions sent to legacy clients.
    open: Mutex<Vec<(RequestKey, oneshot::Sender<bool>)>>,
}

/// The parts of a `tools/call` request that asking for approval needs.
pub struct Inquiry<'a> {
    pub client: &'a Client,
    /// A job that outlasts its call must not keep the stream of its answer open.
    pub outlet: &'a WeakSender<Reply>,
    pub arguments: Option<Json<'a>>,
    pub retry: &'a Retry,
}

/// How a call ends, other than with a tool error.
pub enum Ending {
    Answer(Answer),
    /// A result that asks for approval.
    InputRequired(Value),
    /// The refusal as the audit log has it, and as the client gets it.
    Refused(ToolError, RpcError),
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
    pub async fn run(&self, call: &mut Call<'_>, request: &Inquiry<'_>) -> Result<Ending> {
        let handshake = request.client.handshake;
        let cannot_ask = || {
            ToolError::refused(
                Refusal::NotApproved,
                "your writes need a person's approval, and this client cannot ask (elicitation).",
            )
        };
        match (handshake.revision, handshake.can_be_asked) {
            (Revision::Modern, true) => self.run_modern(call, request).await,
            (Revision::Modern, false) => {
                let data = json!({"requiredCapabilities": {"elicitation": {"form": {}}}});
                let refusal =
                    RpcError::new(MISSING_CAPABILITY, &cannot_ask().message).malformed().data(data);
                Ok(Ending::Refused(cannot_ask(), refusal))
            }
            _ => {
                let id = Id::named(&random::id::<16>());
                let key = request.client.request_key(&id).filter(|_| handshake.can_be_asked);
                self.run_legacy(call, request, id, key.ok_or_else(cannot_ask)?).await
            }
        }
    }

    /// Hands a legacy client's answer to the call that waits for it.
    pub fn deliver(&self, client: &Client, id: &Id, result: Option<Json>) {
        let key = client.request_key(id);
        let mut open = self.open.lock().unwrap();
        for (_, call) in open.extract_if(.., |(asked, _)| Some(&*asked) == key.as_ref()) {
            let _ = call.send(result.is_some_and(is_approval));
        }
    }

    /// The call ends with the question and a ticket, and comes again with the answer.
    async fn run_modern(&self, call: &mut Call<'_>, request: &Inquiry<'_>) -> Result<Ending> {
        let subject = fingerprint(call, request.arguments);
        if let Some(ticket) = &request.retry.ticket {
            let is_answered = request.retry.is_approved.is_some();
            let Some(approved) = self.tickets.redeem(ticket, &subject, is_answered) else {
                let why = "requestState is not for this call, has expired or was used. Call again without it.";
                return Ok(Ending::Refused(
                    ToolError::refused(Refusal::ApprovalOutdated, why),
                    RpcError::params(why),
                ));
            };
            match request.retry.is_approved {
                Some(true) => return run_approved(call, approved).await,
                Some(false) => return Err(not_approved(call)),
                None => {}
            }
        }
        let proposal = call.propose().await?;
        call.note_approval("asked");
        Ok(Ending::InputRequired(json!({
            "resultType": "input_required",
            "inputRequests": {"approval": {"method": ASK, "params": question(&call.tool.name, &proposal)?}},
            "requestState": self.tickets.issue(&subject, proposal.approved),
        })))
    }

    /// The question is a request of ours, and the call waits for its answer.
    async fn run_legacy(
        &self,
        call: &mut Call<'_>,
        request: &Inquiry<'_>,
        id: Id,
        key: RequestKey,
    ) -> Result<Ending> {
        let proposal = call.propose().await?;
        let params = question(&call.tool.name, &proposal)?;
        call.log_question().await?;
        let (sender, answer) = oneshot::channel();
        self.open.lock().unwrap().push((key.clone(), sender));
        let is_approved = match request.outlet.upgrade() {
            Some(outlet) => ask(&outlet, &id, params, answer, &call.cancel).await,
            None => false,
        };
        self.open.lock().unwrap().retain(|(asked, _)| *asked != key);
        if !is_approved {
            return Err(not_approved(call));
        }
        if !call.is_current() {
            call.note_approval("approved");
            let why = "the tool or your access to it has changed since the question. Call again for a new approval.";
            return Err(ToolError::refused(Refusal::ApprovalOutdated, why));
        }
        if let Carrier::Http(_) = request.client.carrier {
            call.limits.bytes = call.limits.bytes.min(STREAMED_BYTES);
        }
        run_approved(call, proposal.approved).await
    }
}

async fn run_approved(call: &mut Call<'_>, approved: Approved) -> Result<Ending> {
    call.note_approval("approved");
    call.run(Some(approved)).await.map(Ending::Answer)
}

/// Sends a question and waits for its answer. One that ends without an answer is withdrawn, or the
/// person would be left with a dialog whose yes does nothing.
async fn ask(
    outlet: &Outlet,
    id: &Id,
    params: Value,
    answer: oneshot::Receiver<bool>,
    cancel: &Cancel,
) -> bool {
    let message = format!(r#"{}"{ASK}","params":{params}}}"#, id.opening("method"));
    let mut was_sent = false;
    let reason = tokio::select! {
        answer = async {
            was_sent = outlet.send(Reply::new(message, ReplyKind::Question)).await.is_ok();
            answer.await
        } => return answer.unwrap_or(false),
        () = sleep(LIFETIME) => "the question has expired",
        () = cancel.fired() => "the call was cancelled",
    };
    if was_sent {
        let withdrawal = Reply::new(id.cancellation(reason), ReplyKind::Question);
        let _ = timeout(TIME_TO_WITHDRAW, outlet.send(withdrawal)).await;
    }
    false
}

fn is_approval(answer: Json) -> bool {
    answer.get("action").and_then(Json::string).is_some_and(|action| action == "accept")
        && answer
            .get("content")
            .and_then(|content| content.get("approve"))
            .is_some_and(|it| it.text() == "true")
}

fn not_approved(call: &mut Call) -> ToolError {
    call.note_approval("declined");
    ToolError::refused(Refusal::NotApproved, "the write was not approved.").unapplied()
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_question_that_expires_is_withdrawn() {
        let ((outlet, mut sent), (_silent, answer)) = (mpsc::channel(2), oneshot::channel());
        assert!(!ask(&outlet, &Id::named("q"), json!({}), answer, &Cancel::NEVER).await);
        let [asked, withdrawn] = [(); 2].map(|()| {
            serde_json::from_slice::<Value>(&sent.try_recv().unwrap().json.into_vec()).unwrap()
        });
        assert_eq!(withdrawn["method"], "notifications/cancelled");
        assert_eq!(withdrawn["params"]["requestId"], asked["id"]);
    }
}
