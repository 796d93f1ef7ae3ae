//! One HTTP request: admits it, reads its body, hands that to the MCP layer, and gives the reply
//! its status.

use std::net::IpAddr;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Version};
use tokio::sync::mpsc;

use super::admission::{PATH, Rejection, Route, admit, text};
use super::body::Content;
use super::socket::Watcher;
use super::uploads::Uploads;
use super::{browsers, download, response, session, sign_in};
use crate::mcp::{self, Client, Endpoint, ReplyKind};

/// The connection that a request has come on.
pub struct Link<'l> {
    pub uploads: &'l Arc<Uploads>,
    pub watcher: &'l Watcher,
    pub scheme: &'l str,
    pub peer: IpAddr,
}

/// Returns `None` if the connection has to be closed without an answer, which cancels the call.
pub async fn answer(
    endpoint: &Arc<Endpoint>,
    link: Link<'_>,
    request: Request<Incoming>,
) -> Option<Response<Content>> {
    let snapshot = endpoint.server.snapshot();
    let metadata = sign_in::metadata(&snapshot.site, request.uri().path());
    // The metadata is public, so any page may read it.
    let origin = match metadata {
        Some(_) => Some(HeaderValue::from_static("*")),
        None => browsers::listed_origin(&snapshot.site, request.headers()),
    };
    drop(snapshot);
    let mut response = match metadata {
        _ if origin.is_some() && request.method() == Method::OPTIONS => response::preflight(),
        Some(metadata) => response::plain(StatusCode::OK, "application/json", metadata),
        None => route(endpoint, link, request).await?,
    };
    origin.into_iter().for_each(|origin| browsers::allow(origin, response.headers_mut()));
    Some(response)
}

async fn route(
    endpoint: &Arc<Endpoint>,
    Link { uploads, watcher, scheme, peer }: Link<'_>,
    request: Request<Incoming>,
) -> Option<Response<Content>> {
    let ((head, mut body), snapshot) = (request.into_parts(), endpoint.server.snapshot());
    let is_http2 = head.version == Version::HTTP_2;
    let rejection = match admit(&snapshot, &head, peer).await {
        Ok((caller, Route::Export(name))) => match download::answer(&snapshot, &caller, name).await
        {
            Ok(response) => return Some(response),
            Err(rejection) => rejection,
        },
        Ok((caller, Route::Listen)) => {
            let (outlet, notifications) = mpsc::channel(2);
            if mcp::listen(endpoint, &caller, &outlet) {
                return Some(response::stream(Content::events(None, notifications)));
            }
            Rejection::only_post()
        }
        Ok((caller, Route::Mcp)) => {
            let public = snapshot.site.public_url.as_ref().and_then(|url| url.strip_suffix(PATH));
            let origin = public.map(String::from).unwrap_or_else(|| {
                let host = head
                    .uri
                    .authority()
                    .map(ToString::to_string)
                    .or_else(|| text(&head.headers, header::HOST));
                format!("{scheme}://{}", host.unwrap_or_default())
            });
            let client = session::client(caller, &head.headers, origin);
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
            return response::stream(Content::events(Some(reply), replies));
        }
        ReplyKind::NotAdmitted(refusal) => return response::try_later(*refusal),
        ReplyKind::Answer => (StatusCode::OK, None),
        ReplyKind::Malformed => (StatusCode::BAD_REQUEST, None),
        ReplyKind::NoSuchMethod => (StatusCode::NOT_FOUND, None),
        ReplyKind::Welcome => (StatusCode::OK, Some(session::begin(client.handshake))),
    };
    response::with_json(status, reply, extra)
}
