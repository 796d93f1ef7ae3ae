//! Routes and authenticates a request, from its head alone and before any of its body is read.

use std::net::IpAddr;
use std::sync::Arc;

use adaptive_pg_wire::Secret;
use hyper::header::{self, HeaderMap, HeaderName};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::uploads::Unread;
use super::{browsers, sign_in};
use crate::access::{Denial, Principal};
use crate::base::refusal::Refusal;
use crate::call::refused;
use crate::mcp;
use crate::server::Snapshot;
use crate::tools::jobs::export_folder;

pub const PATH: &str = "/mcp";

pub enum Route<'h> {
    Mcp,
    /// With the file's name.
    Export(&'h str),
    /// The stream on which a legacy client waits for notifications.
    Listen,
}

/// Why a request does not reach the MCP layer.
pub struct Rejection {
    pub status: StatusCode,
    pub why: &'static str,
    pub header: Option<(HeaderName, String)>,
}

impl Rejection {
    pub fn new(status: StatusCode, why: &'static str) -> Self {
        Self { status, why, header: None }
    }

    pub fn only_post() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "only POST is served")
            .with_header(header::ALLOW, "POST")
    }

    fn with_header(self, name: HeaderName, value: &str) -> Self {
        Self { header: Some((name, value.into())), ..self }
    }
}

impl From<Unread> for Rejection {
    fn from(unread: Unread) -> Self {
        match unread {
            Unread::TooLarge => Self::new(StatusCode::PAYLOAD_TOO_LARGE, mcp::TOO_LARGE),
            Unread::BrokeOff => Self::new(StatusCode::BAD_REQUEST, "the body broke off"),
            Unread::TooSlow => Self::new(StatusCode::REQUEST_TIMEOUT, "the body took over 10 s"),
            Unread::NoRoom => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "too many requests are unfinished, so this one was not run",
            )
            .with_header(header::RETRY_AFTER, "1"),
        }
    }
}

/// The token is checked before the path, so that a stranger learns nothing about what is served.
pub async fn admit<'h>(
    snapshot: &Snapshot,
    head: &'h Parts,
    peer: IpAddr,
) -> Result<(Arc<Principal>, Route<'h>), Rejection> {
    let caller = authenticate(snapshot, &head.headers).await.map_err(|denial| {
        refused::stranger(snapshot, &denial, &peer.to_string());
        let rejection = |status| Rejection::new(status, denial.why);
        let challenge = sign_in::challenge(&snapshot.site, denial.reason);
        // A 401 sends a client to sign in again, so it is only for what that can mend.
        match denial.reason {
            Refusal::Origin | Refusal::NoCaller => rejection(StatusCode::FORBIDDEN),
            Refusal::Scope => {
                rejection(StatusCode::FORBIDDEN).with_header(header::WWW_AUTHENTICATE, &challenge)
            }
            Refusal::NoKeys => {
                rejection(StatusCode::SERVICE_UNAVAILABLE).with_header(header::RETRY_AFTER, "5")
            }
            _ => rejection(StatusCode::UNAUTHORIZED)
                .with_header(header::WWW_AUTHENTICATE, &challenge),
        }
    })?;
    if let Some(name) =
        head.uri.path().strip_prefix(export_folder::ROUTE).filter(|_| head.method == Method::GET)
    {
        return Ok((caller, Route::Export(name)));
    }
    if !matches!(head.uri.path().strip_prefix(PATH), Some("" | "/")) {
        return Err(Rejection::new(StatusCode::NOT_FOUND, "the endpoint is /mcp"));
    }
    let wants_events =
        || text(&head.headers, header::ACCEPT).is_some_and(|it| it.contains("text/event-stream"));
    if head.method == Method::GET && head.headers.contains_key("mcp-session-id") && wants_events() {
        return Ok((caller, Route::Listen));
    }
    if head.method != Method::POST {
        return Err(Rejection::only_post());
    }
    let content_type = text(&head.headers, header::CONTENT_TYPE).unwrap_or_default();
    if !content_type
        .split(';')
        .next()
        .is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"))
    {
        return Err(Rejection::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Content-Type must be application/json",
        ));
    }
    Ok((caller, Route::Mcp))
}

async fn authenticate(snapshot: &Snapshot, headers: &HeaderMap) -> Result<Arc<Principal>, Denial> {
    if headers.contains_key(header::ORIGIN)
        && browsers::listed_origin(&snapshot.site, headers).is_none()
    {
        return Err(Denial::new(Refusal::Origin, "the request's Origin is not in allowed_origins"));
    }
    let credentials = text(headers, header::AUTHORIZATION).unwrap_or_default();
    let token =
        credentials.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer"));
    let (_, token) =
        token.ok_or(Denial::new(Refusal::NoToken, "send Authorization: Bearer TOKEN"))?;
    // A header that is repeated counts as missing, since a proxy may have added one to the client's own.
    let only = |name: &String| {
        let mut values = headers.get_all(name).iter();
        let value = values.next().filter(|_| values.next().is_none())?;
        Some((name.clone(), str::from_utf8(value.as_bytes().trim_ascii()).ok()?.to_owned()))
    };
    let access = &snapshot.access;
    access
        .authenticate(&Secret::new(token.trim()), access.headers.iter().filter_map(only).collect())
        .await
}

/// A header's value. The values of a repeated header are joined, so that the result matches
/// nothing: a gateway in front of us may have checked only one of them.
pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<String> {
    let values = headers.get_all(name).iter();
    let values: Vec<_> =
        values.map(|value| String::from_utf8_lossy(value.as_bytes().trim_ascii())).collect();
    (!values.is_empty()).then(|| values.join(","))
}
