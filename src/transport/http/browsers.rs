//! Which web pages may use the server, and the headers that tell a browser so.

use hyper::header::{self, HeaderMap, HeaderValue};

use crate::config::Site;

const ALLOWED: &str = "Authorization, Content-Type, Last-Event-ID, MCP-Protocol-Version, Mcp-Method, Mcp-Name, Mcp-Session-Id, traceparent";
const EXPOSED: &str = "WWW-Authenticate, Mcp-Session-Id, Retry-After";

/// The request's origin, if it has one and that is listed.
pub fn listed_origin(site: &Site, headers: &HeaderMap) -> Option<HeaderValue> {
    let mut origins = headers.get_all(header::ORIGIN).iter();
    let only = origins.next().filter(|_| origins.next().is_none())?;
    site.allowed_origins.iter().any(|listed| only == listed).then(|| only.clone())
}

pub fn allow(origin: HeaderValue, headers: &mut HeaderMap) {
    let fixed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, ALLOWED),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, EXPOSED),
        (header::VARY, "Origin"),
    ];
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    for (name, value) in fixed {
        headers.insert(name, HeaderValue::from_static(value));
    }
}
