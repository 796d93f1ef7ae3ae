//! The methods that `require_auth` and `channel_binding` let a server use.

use super::objection::Objection;
use crate::DsnError;
use crate::dsn::Settings;

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    allowed: Vec<Method>,
    pub(super) binding: Binding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    None,
    Password,
    Md5,
    Scram,
    Gss,
    Sspi,
    Oauth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Binding {
    Disable,
    Prefer,
    Require,
}

const METHODS: [(&str, Method); 7] = [
    ("none", Method::None),
    ("password", Method::Password),
    ("md5", Method::Md5),
    ("scram-sha-256", Method::Scram),
    ("gss", Method::Gss),
    ("sspi", Method::Sspi),
    ("oauth", Method::Oauth),
];

const BINDINGS: &[(&str, Binding)] =
    &[("disable", Binding::Disable), ("prefer", Binding::Prefer), ("require", Binding::Require)];

impl Policy {
    pub(crate) fn parse(settings: &Settings) -> Result<Self, DsnError> {
        let allowed = match settings.get("require_auth") {
            None => METHODS.map(|(_, method)| method).into(),
            Some(list) => allowed(list).ok_or_else(|| {
                DsnError::new(
                    "require_auth lists any of none, password, md5 and scram-sha-256, each once, \
                     with ! before all of them or before none",
                )
            })?,
        };
        let binding = settings.choice("channel_binding", BINDINGS)?.unwrap_or(Binding::Prefer);
        Ok(Self { allowed, binding })
    }

    /// Asked before anything made from the password is sent.
    pub(super) fn admit(&self, method: Method, bound: bool) -> Result<(), Objection> {
        if self.binding == Binding::Require && !bound {
            return Err("channel_binding=require needs TLS and scram-sha-256, and the server \
                        does not offer both; change pg_hba.conf, sslmode or channel_binding");
        }
        if self.allowed.contains(&method) {
            return Ok(());
        }
        Err(match method {
            Method::None => "the server asks for no password; require_auth must allow none",
            Method::Password => "the server asks for clear text; require_auth must allow password",
            Method::Md5 => "the server asks for MD5; require_auth must allow md5",
            _ => "the server asks for SCRAM; require_auth must allow scram-sha-256",
        })
    }
}

fn allowed(list: &str) -> Option<Vec<Method>> {
    let negated = list.starts_with('!');
    let mut listed = Vec::new();
    for entry in list.split(',') {
        let name = if negated { entry.strip_prefix('!')? } else { entry };
        listed.push(METHODS.iter().find(|it| it.0 == name && !listed.contains(&it.1))?.1);
    }
    let methods = METHODS.iter().map(|&(_, method)| method);
    Some(methods.filter(|method| listed.contains(method) != negated).collect())
}
