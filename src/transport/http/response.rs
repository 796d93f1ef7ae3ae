//! Builds responses: a status, its headers, and a body of JSON or of events.

use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::admission::Rejection;
use super::body::Content;
use crate::mcp::{NotAdmitted, Obstacle, Reply, ReplyKind, RpcError};

/// The answer to a message that holds no request.
pub fn accepted() -> Response<Content> {
    response(StatusCode::ACCEPTED, Content::default(), [])
}

/// HTTP has statuses for a call that may be sent again, which clients and gateways act on by
/// themselves. So the tool error that would tell the model gives way to an error with the status.
pub fn try_later(NotAdmitted { id, obstacle, message }: NotAdmitted) -> Response<Content> {
    let (status, extra) = match obstacle {
        Obstacle::Busy { retry_after_seconds } => (
            StatusCode::TOO_MANY_REQUESTS,
            Some((header::RETRY_AFTER, retry_after_seconds.to_string())),
        ),
        Obstacle::ShuttingDown => (StatusCode::SERVICE_UNAVAILABLE, None),
    };
    with_json(status, RpcError::new(status.as_u16().into(), message).reply(Some(&id)), extra)
}

/// Without a `place` to wait for its reader, a refusal is its headers alone, which leave at once.
pub fn reject(
    Rejection { status, why, header: extra }: Rejection,
    place: Option<OwnedSemaphorePermit>,
) -> Response<Content> {
    let Some(place) = place else { return response(status, Content::default(), extra) };
    // The id is null rather than absent, or the Python client would hide the message.
    let body =
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": status.as_u16(), "message": why}});
    let reply = Reply::new(body.to_string(), ReplyKind::Answer);
    with_json(status, Reply { in_flight: vec![place], ..reply }, extra)
}

pub fn with_json(
    status: StatusCode,
    reply: Reply,
    extra: Option<(HeaderName, String)>,
) -> Response<Content> {
    let headers = extra.into_iter().chain([(header::CONTENT_TYPE, "application/json".into())]);
    response(status, Content::message(reply), headers)
}

/// For a body that is no message of MCP.
pub fn plain(status: StatusCode, kind: &str, text: String) -> Response<Content> {
    response(
        status,
        Content::message(Reply::new(text, ReplyKind::Answer)),
        [(header::CONTENT_TYPE, kind.into())],
    )
}

/// The answer to a browser that asks whether it may send a request.
pub fn preflight() -> Response<Content> {
    response(
        StatusCode::NO_CONTENT,
        Content::default(),
        [(header::ACCESS_CONTROL_MAX_AGE, "600".into())],
    )
}

pub fn stream(content: Content) -> Response<Content> {
    let unbuffered = (HeaderName::from_static("x-accel-buffering"), "no".into());
    response(
        StatusCode::OK,
        content,
        [(header::CONTENT_TYPE, "text/event-stream".into()), unbuffered],
    )
}

fn response(
    status: StatusCode,
    content: Content,
    headers: impl IntoIterator<Item = (HeaderName, String)>,
) -> Response<Content> {
    let mut response = Response::new(content);
    *response.status_mut() = status;
    let header =
        |(name, value)| (name, HeaderValue::try_from(value).expect("our headers are ASCII"));
    response.headers_mut().extend(headers.into_iter().map(header));
    response
}
