//! What is known about the sender of a message.

use std::sync::Arc;

use super::jsonrpc::Id;
use super::revision::Revision;
use crate::access::Principal;
use crate::base::names::PrincipalId;

#[derive(Clone)]
pub struct Client {
    pub(crate) caller: Arc<Principal>,
    pub(crate) handshake: Handshake,
    /// Keeps apart the request ids of clients that share a token. Without a session, no later
    /// message can refer to a request.
    pub(crate) session: Option<Arc<str>>,
    pub(crate) carrier: Carrier,
    /// It will be told on stdio when its tools change.
    pub(crate) is_listening: bool,
}

impl Client {
    pub(crate) fn on_stdio(caller: Arc<Principal>) -> Self {
        let session = Some("stdio".into());
        Self {
            caller,
            handshake: Handshake::default(),
            session,
            carrier: Carrier::Stdio,
            is_listening: false,
        }
    }

    /// The headers that the message has to agree with.
    pub(super) fn headers(&self) -> Option<&Headers> {
        match &self.carrier {
            Carrier::Http(headers) => Some(headers),
            Carrier::Stdio => None,
        }
    }

    /// `None` if the client has no session, and so cannot refer to a request later.
    pub(super) fn request_key(&self, id: &Id) -> Option<RequestKey> {
        Some(RequestKey(self.caller.id.clone(), self.session.clone()?, id.clone()))
    }
}

/// How a message has reached us.
#[derive(Clone, Debug)]
pub enum Carrier {
    /// From the program that started this one, or from the `call` command.
    Stdio,
    Http(Headers),
}

/// What a client has said about itself: in `initialize`, or in a modern request's `_meta`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Handshake {
    pub revision: Revision,
    /// Whether the client can put a question to a person (elicitation).
    pub can_be_asked: bool,
    /// Whether it can show a page of [`VIEW_TYPE`] beside a result (MCP Apps).
    pub shows_views: bool,
}

pub const VIEW_EXTENSION: &str = "io.modelcontextprotocol/ui";
pub const VIEW_TYPE: &str = "text/html;profile=mcp-app";

/// The HTTP headers that repeat parts of the message, and where it was sent to.
#[derive(Clone, Debug, Default)]
pub struct Headers {
    pub version: Option<String>,
    pub method: Option<String>,
    pub name: Option<String>,
    /// What stands before `/mcp`, such as `https://db.example.com`.
    pub origin: String,
    /// `traceparent`
    pub trace: Option<String>,
}

/// Names a request. It includes the caller, so that nobody can cancel or answer another's request.
#[derive(Clone, PartialEq, Eq)]
pub struct RequestKey(PrincipalId, Arc<str>, Id);
