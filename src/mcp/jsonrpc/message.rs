//! A message from a client.

use super::error::{INVALID_REQUEST, RpcError};
use super::id::Id;
use super::reply::Reply;
use crate::base::json::{Json, Kind, Object};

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
        let invalid = |id, why: &str| RpcError::new(INVALID_REQUEST, why).malformed().reply(id);
        let Some(envelope) = message.object() else {
            return Err(invalid(None, "a message is an object whose keys do not repeat"));
        };
        let member = |key: &str| envelope.get(key).copied();
        let (id, method) =
            (member("id").and_then(Id::read), member("method").and_then(Json::string));
        let is_versioned = member("jsonrpc").and_then(Json::string).as_deref() == Some("2.0");
        let params = member("params").filter(|params| params.kind() != Kind::Null);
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

impl<'a> Request<'a> {
    /// A `_meta` that cannot be read is refused, since it may hold an object id that has to be
    /// checked.
    pub fn meta(&self) -> Result<Object<'a>, RpcError> {
        let meta = self.params.as_ref().and_then(|params| params.get("_meta").copied());
        let meta = meta.filter(|meta| meta.kind() != Kind::Null);
        meta.map_or(Some(Object::new()), Json::object).ok_or_else(|| {
            RpcError::params("_meta must be an object whose keys do not repeat").malformed()
        })
    }
}
