//! Settles which revision a request speaks, and what its client can do.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::client::{Client, Handshake, Headers, VIEW_EXTENSION, VIEW_TYPE};
use super::jsonrpc::{HEADER_MISMATCH, Request, RpcError, UNSUPPORTED_REVISION};
use super::revision::Revision;
use crate::base::json::{Json, Kind, Object};

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

/// The terms that a legacy client asks for. One that names an unknown revision gets the newest.
pub(super) fn of_initialize(params: &Object) -> Handshake {
    let asked = params.get("protocolVersion").and_then(|version| version.string());
    let revision = asked.as_deref().and_then(Revision::legacy).unwrap_or(Revision::November2025);
    let declares = params.get("capabilities").is_some_and(|&all| declares_forms(all));
    let shows_views = params.get("capabilities").is_some_and(|&all| declares_views(all));
    Handshake { revision, can_be_asked: declares && revision >= Revision::June2025, shows_views }
}

/// The terms of one request, after the checks that the modern revision prescribes.
pub(super) fn of_request(
    client: &Client,
    request: &Request,
    meta: &Object,
) -> Result<Handshake, RpcError> {
    if !is_modern(client, request, meta) {
        // Only `initialize` gets here with a header that names a later revision.
        let revision = client.handshake.revision.min(Revision::November2025);
        return Ok(Handshake { revision, ..client.handshake });
    }
    let version = meta.get(VERSION_KEY).and_then(|version| version.string());
    if version.is_none() {
        // Advice to add `_meta` would mislead a client whose revision we do not speak.
        check_version_header(client)?;
    }
    let capabilities = meta.get(CAPABILITIES_KEY).filter(|all| all.kind() == Kind::Object);
    let (Some(version), Some(&capabilities)) = (version, capabilities) else {
        let why = format!("_meta needs the string {VERSION_KEY} and the object {CAPABILITIES_KEY}");
        return Err(RpcError::params(why).malformed());
    };
    let headers = client.headers();
    let repeats = |header: &str, pick: fn(&Headers) -> Option<String>, body: Option<&str>| {
        if headers.is_none_or(|headers| pick(headers).is_some_and(|sent| Some(&*sent) == body)) {
            return Ok(());
        }
        let why = format!("the header {header} is missing, or differs from the body");
        Err(RpcError::new(HEADER_MISMATCH, why).malformed())
    };
    repeats("MCP-Protocol-Version", |headers| headers.version.clone(), Some(&version))?;
    if version != Revision::Modern.name() {
        return Err(unsupported(&version));
    }
    repeats("Mcp-Method", |headers| headers.method.clone(), Some(&request.method))?;
    if matches!(&*request.method, "tools/call" | "resources/read") {
        let key = if request.method == "tools/call" { "name" } else { "uri" };
        let name = request.params.as_ref().and_then(|params| params.get(key)?.string());
        repeats("Mcp-Name", |headers| decoded(headers.name.as_deref()?), name.as_deref())?;
    }
    Ok(Handshake {
        revision: Revision::Modern,
        can_be_asked: declares_forms(capabilities),
        shows_views: declares_views(capabilities),
    })
}

pub(super) fn is_modern(client: &Client, request: &Request, meta: &Object) -> bool {
    let header = client.headers().and_then(|headers| headers.version.as_deref());
    meta.contains_key(VERSION_KEY)
        || request.method == "server/discover"
        || request.method != "initialize"
            && header.is_some_and(|name| Revision::legacy(name).is_none())
}

/// Refuses an `MCP-Protocol-Version` header that names no revision of ours.
pub(super) fn check_version_header(client: &Client) -> Result<(), RpcError> {
    let header = client.headers().and_then(|headers| headers.version.as_deref());
    let is_known = |name| Revision::legacy(name).is_some() || name == Revision::Modern.name();
    header.filter(|name| !is_known(name)).map_or(Ok(()), |name| Err(unsupported(name)))
}

fn unsupported(version: &str) -> RpcError {
    let data = json!({"supported": [Revision::Modern.name()], "requested": version});
    RpcError::new(UNSUPPORTED_REVISION, "unsupported protocol version").malformed().data(data)
}

fn declares_forms(capabilities: Json) -> bool {
    let modes = capabilities.get("elicitation").and_then(Json::object);
    modes.is_some_and(|modes| modes.is_empty() || modes.contains_key("form"))
}

fn declares_views(capabilities: Json) -> bool {
    let types = || capabilities.get("extensions")?.get(VIEW_EXTENSION)?.get("mimeTypes")?.list();
    types().into_iter().flatten().any(|kind| kind.string().is_some_and(|kind| kind == VIEW_TYPE))
}

fn decoded(header: &str) -> Option<String> {
    match header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(header.into()),
    }
}
