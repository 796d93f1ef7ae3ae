//! Routes and authenticates a request, from its head alone and before any of its body is read.

use std::sync::Arc;

use adaptive_pg_wire::Secret;
use hyper::header::{self, HeaderMap, HeaderName};
use hyper::{Method, StatusCode};

use super::uploads::Unread;
use crate::access::Principal;
use crate::mcp::Endpoint;
use crate::tools::jobs::export_folder;

pub const PATH: &str = "/mcp";

pub enum Route<'h> {
    Mcp,
    /// With the file's name.
    Export(&'h str),
}

/// Why a request does not reach the MCP layer.
pub struct Rejection {
    pub status: StatusCode,
    pub why: &'static str,
    pub header: Option<(HeaderName, &'static str)>,
}

impl Rejection {
    pub fn new(status: StatusCode, why: &'static str) -> Self {
        Self { status, why, header: None }
    }

    fn with_header(self, name: HeaderName, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }
}

impl From<Unread> for Rejection {
    fn from(unread: Unread) -> Self {
        match unread {
            Unread::TooLarge => Self::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 1 MiB"),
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
pub fn admit<'h>(
    endpoint: &Endpoint,
    head: &'h hyper::http::request::Parts,
) -> Result<(Arc<Principal>, Route<'h>), Rejection> {
    // Only a browser sends an Origin, and no web page may use this server.
    if head.headers.contains_key(header::ORIGIN) {
        return Err(Rejection::new(
            StatusCode::FORBIDDEN,
            "requests with an Origin header are refused",
        ));
    }
    let unauthorized = |why, challenge| {
        Rejection::new(StatusCode::UNAUTHORIZED, why)
            .with_header(header::WWW_AUTHENTICATE, challenge)
    };
    let credentials = text(&head.headers, header::AUTHORIZATION).unwrap_or_default();
    let token =
        credentials.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer"));
    let (_, token) = token.ok_or(unauthorized("send Authorization: Bearer TOKEN", "Bearer"))?;
    let caller = endpoint.server.snapshot().access.authenticate(&Secret::new(token.trim()));
    let caller =
        caller.ok_or(unauthorized("the token is not known", r#"Bearer error="invalid_token""#))?;
    if let Some(name) =
        head.uri.path().strip_prefix(export_folder::ROUTE).filter(|_| head.method == Method::GET)
    {
        return Ok((caller, Route::Export(name)));
    }
    if head.uri.path() != PATH {
        return Err(Rejection::new(StatusCode::NOT_FOUND, "the endpoint is /mcp"));
    }
    if head.method != Method::POST {
        return Err(Rejection::new(StatusCode::METHOD_NOT_ALLOWED, "only POST is served")
            .with_header(header::ALLOW, "POST"));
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

/// A header's value. The values of a repeated header are joined, so that the result matches
/// nothing: a gateway in front of us may have checked only one of them.
pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<String> {
    let values = headers.get_all(name).iter();
    let values: Vec<_> =
        values.map(|value| String::from_utf8_lossy(value.as_bytes().trim_ascii())).collect();
    (!values.is_empty()).then(|| values.join(","))
}
