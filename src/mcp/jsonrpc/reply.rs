//! A message for a client, and what a transport has to know about it.

use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::id::Id;
use super::payload::Payload;

/// Where replies go. When its receiver is dropped, the calls that would answer there are cancelled.
pub type Outlet = mpsc::Sender<Reply>;

pub struct Reply {
    pub json: Payload,
    pub kind: ReplyKind,
    /// Keeps the call in flight until its answer leaves, which bounds what a slow reader costs.
    pub(crate) in_flight: Vec<OwnedSemaphorePermit>,
}

/// What a reply means. A transport may ignore this, since the JSON is complete without it.
#[derive(Debug)]
pub enum ReplyKind {
    /// A result, or an error in a request that kept the rules of the protocol.
    Answer,
    /// The answer to `initialize`, which starts a session.
    Welcome,
    /// A request of ours, or its withdrawal. The answer to the client's own request follows.
    Question,
    /// A notification, such as of what a call is doing. The request's answer follows.
    Progress,
    /// The message broke the rules of JSON-RPC or of its revision.
    Malformed,
    /// A modern client has named a method that does not exist.
    NoSuchMethod,
    /// A call was not run, and may be sent again. The JSON tells the model so, as a tool error.
    NotAdmitted(Box<NotAdmitted>),
}

/// What a transport needs if it has a way of its own to say "send this again later".
#[derive(Debug)]
pub struct NotAdmitted {
    pub id: Id,
    pub obstacle: Obstacle,
    pub message: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Obstacle {
    /// The caller has used up its rate, or has too many calls in flight.
    Busy {
        retry_after_seconds: u64,
    },
    ShuttingDown,
}

impl Reply {
    pub fn new(json: String, kind: ReplyKind) -> Self {
        Self { kind, ..Self::answer(Payload::default().with(json)) }
    }

    pub fn answer(json: Payload) -> Self {
        Self { json, kind: ReplyKind::Answer, in_flight: Vec::new() }
    }

    pub fn result(id: &Id, result: &Value) -> Self {
        Self::new(format!("{}{result}}}", id.opening("result")), ReplyKind::Answer)
    }
}
