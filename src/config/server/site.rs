//! The keys of server.yaml that place the server in a company: its address, sign-in, probes and log.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper::Uri;

use crate::config::limits;
use crate::config::yaml::reader::{Field, Keys};
use crate::observe::LogFormat;

#[derive(Clone, Debug)]
pub struct Site {
    /// Ends in `/mcp`.
    pub public_url: Option<String>,
    pub oidc: Option<Oidc>,
    pub allowed_origins: Vec<String>,
    pub admin_listen: Option<String>,
    pub log: LogFormat,
    /// How long running calls may take to finish once the server is told to stop.
    pub shutdown_grace: Duration,
    pub audit_arguments: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Oidc {
    pub issuer: String,
    pub audiences: Vec<String>,
    /// Paths into a token's claims.
    pub groups_claim: Vec<String>,
    pub person_claim: Vec<String>,
    /// As they are listed. [`Oidc::access_scopes`] are those that count.
    pub scopes: Vec<String>,
    /// The text of `jwks_file`.
    pub jwks: Option<String>,
    pub ca_file: Option<PathBuf>,
}

impl Oidc {
    /// The scopes that clients are told to ask for. `offline_access` only gets a client a refresh token:
    /// access tokens do not repeat it, and MCP leaves it to the client.
    pub fn access_scopes(&self) -> Vec<&str> {
        self.scopes.iter().map(String::as_str).filter(|scope| *scope != "offline_access").collect()
    }
}

impl Default for Site {
    fn default() -> Self {
        Self {
            public_url: None,
            oidc: None,
            allowed_origins: Vec::new(),
            admin_listen: None,
            log: LogFormat::Text,
            shutdown_grace: Duration::from_secs(2),
            audit_arguments: false,
        }
    }
}

pub fn read(keys: &Keys) -> Site {
    let usual = Site::default();
    let public_url = keys.optional("public_url").and_then(|field| {
        field.parse(
            "the URL that clients call, such as https://db.example.com/mcp, which ends in /mcp",
            |text| {
                let (origin, path) = split_url(text)?;
                path.ends_with("/mcp").then(|| origin + &path)
            },
        )
    });
    if keys.optional("oidc").is_some() {
        keys.required("public_url", "the URL that clients call, since `oidc` has to tell them");
    }
    let origin = |field: &Field| {
        field.parse(
            "a scheme and a host, such as https://claude.ai, with no path or wildcard",
            |text| split_url(text).filter(|(_, path)| path.is_empty()).map(|(origin, _)| origin),
        )
    };
    let formats = [("text", LogFormat::Text), ("json", LogFormat::Json)];
    Site {
        oidc: keys.optional("oidc").and_then(|field| oidc(field, public_url.as_deref())),
        public_url,
        allowed_origins: keys
            .optional("allowed_origins")
            .and_then(|it| it.list(origin))
            .unwrap_or_default(),
        admin_listen: keys
            .optional("admin_listen")
            .and_then(|field| Some(field.parse("host:port, such as 127.0.0.1:9090", address)?.0)),
        log: keys.optional("log").and_then(|field| field.choice(&formats)).unwrap_or(usual.log),
        shutdown_grace: keys
            .optional("shutdown_grace")
            .and_then(limits::duration)
            .unwrap_or(usual.shutdown_grace),
        audit_arguments: keys.flag("audit_arguments"),
    }
}

fn oidc(field: &Field, public_url: Option<&str>) -> Option<Oidc> {
    let keys = field.keys(&[
        "issuer",
        "audience",
        "groups_claim",
        "person_claim",
        "scopes",
        "jwks_file",
        "ca_file",
    ])?;
    let issuer = keys.required("issuer", "the issuer's URL, exactly as in a token's iss").and_then(
        |field| {
            field.parse("an https URL, or http on a loopback address", |text| {
                split_url(text).and(private_url(text)).map(|_| text.to_owned())
            })
        },
    );
    let texts = |key| keys.optional(key).and_then(|field| field.one_or_more(Field::prose));
    let scope = |field: &Field| {
        let is_fit = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
        field.parse("one scope, with no space or quote", |text| {
            (!text.is_empty() && text.bytes().all(is_fit)).then(|| text.to_owned())
        })
    };
    Some(Oidc {
        // A client that was given the URL with a last slash asks for a token for that.
        audiences: texts("audience").unwrap_or_else(|| {
            public_url.into_iter().flat_map(|url| [url.into(), format!("{url}/")]).collect()
        }),
        groups_claim: texts("groups_claim").unwrap_or(vec!["groups".into()]),
        person_claim: texts("person_claim").unwrap_or(vec!["sub".into()]),
        scopes: keys
            .optional("scopes")
            .and_then(|field| field.one_or_more(scope))
            .unwrap_or_default(),
        jwks: keys.optional("jwks_file").and_then(Field::file_text),
        ca_file: keys.optional("ca_file").and_then(|field| field.existing("file", Path::is_file)),
        issuer: issuer?,
    })
}

/// The origin in lower case and without a default port, and the path without a last slash.
fn split_url(text: &str) -> Option<(String, String)> {
    let url: Uri = text
        .parse()
        .ok()
        .filter(|_| text.is_ascii() && !text.contains(['?', '#', '@', '*', '"', '\\']))?;
    let scheme = url.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
    let usual_port = if scheme == "https" { ":443" } else { ":80" };
    let host = url.authority()?.as_str().trim_end_matches(usual_port).to_ascii_lowercase();
    Some((format!("{scheme}://{host}"), url.path().trim_end_matches('/').into()))
}

/// The URL, unless someone on the network could change what it serves.
pub fn private_url(text: &str) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    let is_local = is_loopback(&format!("{}:0", url.host()?)) == Some(true);
    (url.scheme_str()? == "https" || url.scheme_str()? == "http" && is_local).then_some(url)
}

/// A host:port to listen on, and whether it is loopback.
pub fn address(text: &str) -> Option<(String, bool)> {
    let every_interface = if text.starts_with(':') { "0.0.0.0" } else { "" };
    let address = format!("{every_interface}{text}");
    is_loopback(&address).map(|is_loopback| (address, is_loopback))
}

/// `None` if the text is not host:port.
fn is_loopback(address: &str) -> Option<bool> {
    if let Ok(address) = address.parse::<SocketAddr>() {
        return Some(IpAddr::to_canonical(&address.ip()).is_loopback());
    }
    let (host, port) = address.split_once(':')?;
    let is_host = host.contains(|c: char| c.is_ascii_alphabetic())
        && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    (is_host && port.parse::<u16>().is_ok()).then(|| host.eq_ignore_ascii_case("localhost"))
}
