//! The session id of a legacy client, which carries its handshake from one request to the next.
//!
//! An id is `REVISION.e.RANDOM`, with `n` in place of `e` for a client that cannot be asked for
//! approval, and a `v` after that if it shows views. Nothing is stored under it and it grants nothing, so any replica can serve any request.

use std::sync::Arc;

use hyper::header::{HeaderMap, HeaderName};

use super::admission::text;
use crate::access::Principal;
use crate::base::random;
use crate::mcp::{Carrier, Client, Handshake, Headers, Revision};

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

/// The header that starts a session.
pub fn begin(Handshake { revision, can_be_asked, shows_views }: Handshake) -> (HeaderName, String) {
    let asks = if can_be_asked { 'e' } else { 'n' };
    let views = if shows_views { "v" } else { "" };
    (SESSION, format!("{}.{asks}{views}.{}", revision.name(), random::id::<16>()))
}

/// The sender of a request, as its session id and its other headers describe it.
pub fn client(caller: Arc<Principal>, headers: &HeaderMap, origin: String) -> Client {
    let session = text(headers, SESSION);
    let mut parts = session.as_deref().unwrap_or_default().split('.');
    let [version, method, name, trace] =
        ["mcp-protocol-version", "mcp-method", "mcp-name", "traceparent"]
            .map(|name| text(headers, name));
    let of_session = parts.next().and_then(Revision::legacy).unwrap_or_default();
    let of_header =
        version.as_deref().map(|name| Revision::legacy(name).unwrap_or(Revision::Modern));
    let abilities = parts.next().unwrap_or_default();
    let handshake = Handshake {
        revision: of_header.unwrap_or(of_session),
        can_be_asked: matches!(abilities, "e" | "ev"),
        shows_views: matches!(abilities, "nv" | "ev"),
    };
    Client {
        caller,
        handshake,
        session: session.map(Into::into),
        carrier: Carrier::Http(Headers { version, method, name, origin, trace }),
        is_listening: false,
    }
}
