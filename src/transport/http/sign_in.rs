//! How a client learns where to sign in: the challenge of a refusal, and the metadata of RFC 9728.

use serde_json::json;

use crate::base::refusal::Refusal;
use crate::config::Site;

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

/// The metadata, if `path` asks for it. Without `oidc` there is none, since some clients would then
/// ignore the token that they were given.
pub fn metadata(site: &Site, path: &str) -> Option<String> {
    let (oidc, url) = site.oidc.as_ref().zip(site.public_url.as_ref())?;
    let path = path.strip_suffix('/').unwrap_or(path);
    path.strip_prefix(WELL_KNOWN).filter(|rest| rest.is_empty() || *rest == split(url).1)?;
    let mut metadata = json!({"resource": url, "authorization_servers": [oidc.issuer], "bearer_methods_supported": ["header"]});
    let scopes = oidc.access_scopes();
    if !scopes.is_empty() {
        metadata["scopes_supported"] = scopes.into();
    }
    Some(metadata.to_string())
}

/// The value of `WWW-Authenticate`.
pub fn challenge(site: &Site, reason: Refusal) -> String {
    let mut parts = match reason {
        Refusal::NoToken => Vec::new(),
        Refusal::Scope => vec![r#"error="insufficient_scope""#.to_owned()],
        _ => vec![r#"error="invalid_token""#.to_owned()],
    };
    if let Some((oidc, url)) = site.oidc.as_ref().zip(site.public_url.as_ref()) {
        let (origin, path) = split(url);
        parts.push(format!(r#"resource_metadata="{origin}{WELL_KNOWN}{path}""#));
        let scopes = oidc.access_scopes().join(" ");
        parts.extend((!scopes.is_empty()).then(|| format!(r#"scope="{scopes}""#)));
    }
    format!("Bearer {}", parts.join(", ")).trim_end().into()
}

/// The origin and the path.
fn split(url: &str) -> (&str, &str) {
    url.split_at(url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at))
}
