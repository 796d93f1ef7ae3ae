//! JSON-RPC envelopes: what a message is, and how an answer is wrapped.

use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::Payload;
use crate::base::json::{self, Json, Object};

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const HEADER_MISMATCH: i32 = -32020;
pub const MISSING_CAPABILITY: i32 = -32021;
pub const UNSUPPORTED_REVISION: i32 = -32022;

/// A request's id, as the JSON of a string or an integer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Id(String);

impl Id {
    pub fn read(value: Json) -> Option<Self> {
        match value.kind() {
            json::Kind::String => value.string().map(|text| Self::named(&text)),
            json::Kind::Number if !value.text().contains(['.', 'e', 'E']) => {
                Some(Self(value.text().into()))
            }
            _ => None,
        }
    }

    pub fn named(text: &str) -> Self {
        Self(Value::from(text).to_string())
    }

    /// The notification that takes back our request of this id.
    pub fn cancellation(&self, reason: &str) -> String {
        let params = format!(r#"{{"requestId":{},"reason":{}}}"#, self.0, json!(reason));
        format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{params}}}"#)
    }

    /// The start of an answer, up to its `result` or `error`.
    pub fn opening(&self, member: &str) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"{member}":"#, self.0)
    }
}

pub enum Message<'a> {
    Request(Request<'a>),
    Notification {
        method: String,
        params: Option<Json<'a>>,
    },
    /// A client's answer to a question of ours. An error has no `result`.
    Response {
        id: Option<Id>,
        result: Option<Json<'a>>,
    },
}

pub struct Request<'a> {
    pub id: Id,
    pub method: String,
    /// `None` if they are no object.
    pub params: Option<Object<'a>>,
}

impl<'a> Message<'a> {
    pub fn read(message: Json<'a>) -> Result<Self, Reply> {
        let invalid = |id, why: &str| RpcError::new(INVALID_REQUEST, why).status(400).reply(id);
        let Some(envelope) = message.object() else {
            return Err(invalid(None, "a message is an object whose keys do not repeat"));
        };
        let member = |key: &str| envelope.get(key).copied();
        let (id, method) =
            (member("id").and_then(Id::read), member("method").and_then(Json::string));
        let is_versioned = member("jsonrpc").and_then(Json::string).as_deref() == Some("2.0");
        let params = member("params").filter(|params| params.kind() != json::Kind::Null);
        if member("method").is_none() && member("result").or(member("error")).is_some() {
            return Ok(Self::Response { id, result: member("result") });
        }
        match (id, method) {
            // A notification is never answered, however malformed.
            (_, Some(method)) if member("id").is_none() => {
                Ok(Self::Notification { method, params })
            }
            (id, _) if !is_versioned => Err(invalid(id.as_ref(), "jsonrpc must be \"2.0\"")),
            (id, None) => Err(invalid(id.as_ref(), "method must be a string")),
            (None, _) => Err(invalid(None, "id must be a string or an integer")),
            (Some(id), Some(method)) => {
                let params = params.map_or(Some(Object::new()), Json::object);
                Ok(Self::Request(Request { id, method, params }))
            }
        }
    }
}

/// A message for the client.
pub struct Reply {
    pub json: Payload,
    pub kind: Kind,
    /// Keeps the call in flight until its answer leaves, which bounds what a slow reader costs.
    pub(crate) in_flight: Vec<OwnedSemaphorePermit>,
}

/// What HTTP has to know about a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// With its status.
    Answer(u16),
    /// The answer to `initialize`, which starts a session.
    Welcome,
    /// With the seconds to wait.
    Busy(u64),
    /// A request of ours, or its withdrawal. The answer to the client's own follows.
    Question,
}

impl Reply {
    pub fn new(json: String, kind: Kind) -> Self {
        Self { kind, ..Self::answer(Payload::default().with(json)) }
    }

    pub(super) fn answer(json: Payload) -> Self {
        Self { json, kind: Kind::Answer(200), in_flight: Vec::new() }
    }

    pub(super) fn result(id: &Id, result: &Value) -> Self {
        Self::new(format!("{}{result}}}", id.opening("result")), Kind::Answer(200))
    }

    pub(crate) fn too_large() -> Self {
        RpcError::new(INVALID_REQUEST, "the message is over 1 MiB").reply(None)
    }
}

pub struct RpcError {
    code: i32,
    message: String,
    data: Option<Box<Value>>,
    status: u16,
}

impl RpcError {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None, status: 200 }
    }

    pub fn params(message: impl Into<String>) -> Self {
        Self::new(INVALID_PARAMS, message)
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn data(self, data: Value) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    /// An unknown id is left out, because the TypeScript clients refuse a null one.
    pub fn reply(self, id: Option<&Id>) -> Reply {
        let mut error = json!({"code": self.code, "message": self.message});
        if let Some(data) = self.data {
            error["data"] = *data;
        }
        let opening = id.map_or(r#"{"jsonrpc":"2.0","error":"#.into(), |id| id.opening("error"));
        Reply::new(format!("{opening}{error}}}"), Kind::Answer(self.status))
    }
}
