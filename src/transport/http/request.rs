//! One HTTP request: admits it, reads its body, hands that to the MCP layer, and gives the reply
//! its status.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode, Version, header};
use tokio::sync::mpsc;

use super::admission::{Route, admit, text};
use super::body::Content;
use super::socket::Watcher;
use super::uploads::Uploads;
use super::{download, response, session};
use crate::mcp::{self, Client, Endpoint, ReplyKind};

/// Returns `None` if the connection has to be closed without an answer, which cancels the call.
pub async fn answer(
    endpoint: &Arc<Endpoint>,
    uploads: &Arc<Uploads>,
    watcher: &Watcher,
    scheme: &str,
    request: Request<Incoming>,
) -> Option<Response<Content>> {
    let (head, mut body) = request.into_parts();
    let is_http2 = head.version == Version::HTTP_2;
    let rejection = match admit(endpoint, &head) {
        Ok((caller, Route::Export(name))) => {
            match download::answer(&endpoint.server.snapshot(), &caller, name).await {
                Ok(response) => return Some(response),
                Err(rejection) => rejection,
            }
        }
        Ok((caller, Route::Mcp)) => {
            let host = head
                .uri
                .authority()
                .map(ToString::to_string)
                .or_else(|| text(&head.headers, header::HOST));
            let client = session::client(
                caller,
                &head.headers,
                format!("{scheme}://{}", host.unwrap_or_default()),
            );
            match uploads.read(head, &mut body).await {
                Ok(message) => {
                    return tokio::select! {
                        biased;
                        response = respond(endpoint, client, message) => Some(response),
                        () = watcher.flood(), if !is_http2 => None,
                    };
                }
                Err(unread) => unread.into(),
            }
        }
        Err(rejection) => rejection,
    };
    tokio::spawn(uploads.clone().discard(body));
    Some(response::reject(rejection, uploads.place_for_refusal()))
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
            response::stream(Content::default())
        } else {
            response::accepted()
        };
    };
    let (status, extra) = match reply.kind {
        ReplyKind::Question | ReplyKind::Progress => {
            return response::stream(Content::events(reply, replies));
        }
        ReplyKind::NotAdmitted(refusal) => return response::try_later(*refusal),
        ReplyKind::Answer => (StatusCode::OK, None),
        ReplyKind::Malformed => (StatusCode::BAD_REQUEST, None),
        ReplyKind::NoSuchMethod => (StatusCode::NOT_FOUND, None),
        ReplyKind::Welcome => (StatusCode::OK, Some(session::begin(client.handshake))),
    };
    response::with_json(status, reply, extra)
}
