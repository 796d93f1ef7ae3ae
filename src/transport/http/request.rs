//! One HTTP request: its refusals in order, then its message to the MCP layer.

use std::sync::Arc;

use adaptive_pg_wire::Secret;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Version};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::body::Content;
use super::socket::Watcher;
use super::uploads::{Unread, Uploads};
use crate::access::Principal;
use crate::base::random;
use crate::mcp::{
    self, Carrier, Client, Endpoint, Handshake, Headers, NotAdmitted, Obstacle, Reply, ReplyKind,
    Revision, RpcError,
};

pub const PATH: &str = "/mcp";
const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

/// A status, why, and a header that goes with it.
struct Rejection(u16, &'static str, Option<(HeaderName, &'static str)>);

/// Returns `None` if the connection has to be closed without an answer, which cancels the call.
pub async fn answer(
    endpoint: &Arc<Endpoint>,
    uploads: &Arc<Uploads>,
    watcher: &Watcher,
    request: Request<Incoming>,
) -> Option<Response<Content>> {
    let (head, mut body) = request.into_parts();
    let is_http2 = head.version == Version::HTTP_2;
    let received = async {
        let client = client(admit(endpoint, &head)?, &head.headers);
        Ok((client, uploads.read(head, &mut body).await?))
    };
    match received.await {
        Ok((client, message)) => tokio::select! {
            biased;
            response = respond(endpoint, client, message) => Some(response),
            () = watcher.flood(), if !is_http2 => None,
        },
        Err(refusal) => {
            tokio::spawn(uploads.clone().discard(body));
            Some(refuse(refusal, uploads.place_for_refusal()))
        }
    }
}

impl From<Unread> for Rejection {
    fn from(unread: Unread) -> Self {
        match unread {
            Unread::TooLarge => Self(413, "the body is over 1 MiB", None),
            Unread::BrokeOff => Self(400, "the body broke off", None),
            Unread::TooSlow => Self(408, "the body took over 10 s", None),
            Unread::NoRoom => Self(
                503,
                "too many requests are unfinished, so this one was not run",
                Some((header::RETRY_AFTER, "1")),
            ),
        }
    }
}

fn admit(
    endpoint: &Endpoint,
    head: &hyper::http::request::Parts,
) -> Result<Arc<Principal>, Rejection> {
    // Only a browser sends one, and no page has business here.
    if head.headers.contains_key(header::ORIGIN) {
        return Err(Rejection(403, "requests with an Origin header are refused", None));
    }
    let unauthorized =
        |why, challenge| Rejection(401, why, Some((header::WWW_AUTHENTICATE, challenge)));
    let credentials = text(&head.headers, header::AUTHORIZATION).unwrap_or_default();
    let token =
        credentials.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer"));
    let (_, token) = token.ok_or(unauthorized("send Authorization: Bearer TOKEN", "Bearer"))?;
    let caller = endpoint.server.snapshot().access.authenticate(&Secret::new(token.trim()));
    let caller =
        caller.ok_or(unauthorized("the token is not known", r#"Bearer error="invalid_token""#))?;
    if head.uri.path() != PATH {
        return Err(Rejection(404, "the endpoint is /mcp", None));
    }
    if head.method != Method::POST {
        return Err(Rejection(405, "only POST is served", Some((header::ALLOW, "POST"))));
    }
    let content_type = text(&head.headers, header::CONTENT_TYPE).unwrap_or_default();
    if !content_type
        .split(';')
        .next()
        .is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"))
    {
        return Err(Rejection(415, "Content-Type must be application/json", None));
    }
    Ok(caller)
}

/// A session id is `REVISION.e.RANDOM`, with `n` for a client that cannot be asked. Nothing is
/// stored under it and it grants nothing, so any replica can serve any request.
fn client(caller: Arc<Principal>, headers: &HeaderMap) -> Client {
    let session = text(headers, SESSION);
    let mut parts = session.as_deref().unwrap_or_default().split('.');
    let [version, method, name] =
        ["mcp-protocol-version", "mcp-method", "mcp-name"].map(|name| text(headers, name));
    let of_session = parts.next().and_then(Revision::legacy).unwrap_or_default();
    let of_header =
        version.as_deref().map(|name| Revision::legacy(name).unwrap_or(Revision::Modern));
    let handshake = Handshake {
        revision: of_header.unwrap_or(of_session),
        can_be_asked: parts.next() == Some("e"),
    };
    Client {
        caller,
        handshake,
        session: session.map(Into::into),
        carrier: Carrier::Http(Headers { version, method, name }),
    }
}

async fn respond(
    endpoint: &Arc<Endpoint>,
    mut client: Client,
    message: Vec<u8>,
) -> Response<Content> {
    // If the client hangs up, hyper drops this future and with it `replies`, which cancels the call.
    let (outlet, mut replies) = mpsc::channel(2);
    let has_request = mcp::receive(endpoint, &mut client, &message, &outlet).await;
    drop((outlet, message));
    let Some(reply) = replies.recv().await else {
        // A request that was cancelled ends as a stream with no events.
        return if has_request {
            stream(Content::default())
        } else {
            response(202, Content::default(), [])
        };
    };
    let (status, extra) = match reply.kind {
        ReplyKind::Question => return stream(Content::events(reply, replies)),
        ReplyKind::NotAdmitted(refusal) => return try_later(*refusal),
        ReplyKind::Answer => (200, None),
        ReplyKind::Malformed => (400, None),
        ReplyKind::NoSuchMethod => (404, None),
        ReplyKind::Welcome => {
            let Handshake { revision, can_be_asked } = client.handshake;
            let asks = if can_be_asked { 'e' } else { 'n' };
            (200, Some((SESSION, format!("{}.{asks}.{}", revision.name(), random::id::<16>()))))
        }
    };
    json_response(status, reply, extra)
}

/// HTTP has statuses for a call that may be sent again, which clients and gateways act on by
/// themselves. So the tool error that would tell the model gives way to an error with the status.
fn try_later(NotAdmitted { id, obstacle, message }: NotAdmitted) -> Response<Content> {
    let (status, extra) = match obstacle {
        Obstacle::Busy { retry_after_seconds } => {
            (429, Some((header::RETRY_AFTER, retry_after_seconds.to_string())))
        }
        Obstacle::ShuttingDown => (503, None),
    };
    json_response(status, RpcError::new(status.into(), message).reply(Some(&id)), extra)
}

/// Without a `place` to wait for its reader, a refusal is its headers alone, which leave at once.
fn refuse(
    Rejection(status, why, extra): Rejection,
    place: Option<OwnedSemaphorePermit>,
) -> Response<Content> {
    let extra = extra.map(|(name, value)| (name, value.into()));
    let Some(place) = place else { return response(status, Content::default(), extra) };
    // The id is null rather than absent, or the Python client would hide the message.
    let body = json!({"jsonrpc": "2.0", "id": null, "error": {"code": status, "message": why}});
    let reply = Reply::new(body.to_string(), ReplyKind::Answer);
    json_response(status, Reply { in_flight: vec![place], ..reply }, extra)
}

fn json_response(
    status: u16,
    reply: Reply,
    extra: Option<(HeaderName, String)>,
) -> Response<Content> {
    let headers = extra.into_iter().chain([(header::CONTENT_TYPE, "application/json".into())]);
    response(status, Content::message(reply), headers)
}

fn stream(content: Content) -> Response<Content> {
    let unbuffered = (HeaderName::from_static("x-accel-buffering"), "no".into());
    response(200, content, [(header::CONTENT_TYPE, "text/event-stream".into()), unbuffered])
}

fn response(
    status: u16,
    content: Content,
    headers: impl IntoIterator<Item = (HeaderName, String)>,
) -> Response<Content> {
    let mut response = Response::new(content);
    *response.status_mut() = StatusCode::from_u16(status).expect("our statuses are valid");
    let header =
        |(name, value)| (name, HeaderValue::try_from(value).expect("our headers are ASCII"));
    response.headers_mut().extend(headers.into_iter().map(header));
    response
}

/// A repeated header is joined, so that it matches nothing: a gateway may have read either.
fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<String> {
    let values = headers.get_all(name).iter();
    let values: Vec<_> =
        values.map(|value| String::from_utf8_lossy(value.as_bytes().trim_ascii())).collect();
    (!values.is_empty()).then(|| values.join(","))
}
