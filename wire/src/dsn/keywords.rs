//! Every keyword of libpq 18, with the variable that gives its default.

use super::{DsnError, Settings};
use crate::environment::Environment;

const HONOURED: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("require_auth", "PGREQUIREAUTH"),
    ("service", ""),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// Keywords that can demand what this client lacks, with the values that do not.
const LIMITED: &[(&str, &str, &[&str])] = &[
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", &["3.0"]),
    ("oauth_client_id", "", &[]),
    ("oauth_client_secret", "", &[]),
    ("oauth_issuer", "", &[]),
    ("oauth_scope", "", &[]),
    ("replication", "", &["false", "off", "no", "0"]),
    ("requirepeer", "PGREQUIREPEER", &[]),
    ("scram_client_key", "", &[]),
    ("scram_server_key", "", &[]),
    ("sslcertmode", "PGSSLCERTMODE", &["disable", "allow"]),
    ("sslcrl", "PGSSLCRL", &[]),
    ("sslcrldir", "PGSSLCRLDIR", &[]),
    ("sslpassword", "", &[]),
];

/// Tuning, and details of features that nothing above can turn on.
const IGNORED: &[&str] = &[
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "krbsrvname",
    "load_balance_hosts",
    "max_protocol_version",
    "sslcompression",
    "sslkeylogfile",
    "tcp_user_timeout",
];

/// The keyword and value that `name=value` stands for, if libpq knows the name.
pub(super) fn resolve(name: &str, value: String) -> Option<(&'static str, String)> {
    if name == "requiressl" {
        return Some(("sslmode", if value.starts_with('1') { "require" } else { "prefer" }.into()));
    }
    let mut known = with_variables().map(|(keyword, _)| keyword).chain(IGNORED.iter().copied());
    Some((known.find(|keyword| *keyword == name)?, value))
}

pub(super) fn from_variables(environment: &Environment) -> Vec<(&'static str, String)> {
    with_variables()
        .chain([("requiressl", "PGREQUIRESSL")])
        .filter(|(_, variable)| !variable.is_empty())
        .filter_map(|(keyword, variable)| resolve(keyword, environment.variable(variable)?))
        .collect()
}

pub(super) fn refuse_demands(settings: &Settings) -> Result<(), DsnError> {
    for (keyword, _, harmless) in LIMITED {
        if settings.get(keyword).is_some_and(|value| !harmless.contains(&value)) {
            return Err(DsnError::new(match harmless {
                [] => format!("{keyword} is not supported; remove it"),
                _ => format!("{keyword} is supported only as {}", harmless.join(" or ")),
            }));
        }
    }
    Ok(())
}

fn with_variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    HONOURED.iter().copied().chain(LIMITED.iter().map(|&(keyword, name, _)| (keyword, name)))
}
