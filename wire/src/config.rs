//! A connection string's settings, checked and typed.

mod hosts;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use crate::auth::Policy;
use crate::dsn::{self, Settings};
use crate::environment::{Environment, UserFile};
use crate::route::{Host, Location};
use crate::tls::TlsOptions;
use crate::{DsnError, Secret};

const DEFAULT_TIMEOUT_SECONDS: i32 = 10;
const DEFAULT_APPLICATION: &str = "adaptive-pg-mcp";
/// Session settings that libpq takes from variables alone. pgx takes `timezone` as a keyword too.
const SESSION_VARIABLES: [(&str, &str); 3] =
    [("datestyle", "PGDATESTYLE"), ("timezone", "PGTZ"), ("geqo", "PGGEQO")];

/// Where and how to connect, with the meaning that libpq gives a connection string.
#[derive(Clone, Debug)]
pub struct Config {
    user: String,
    database: String,
    /// What the startup message carries besides the user and the database.
    parameters: Vec<(&'static str, String)>,
    search_path: Option<String>,
    connection_limit: Option<usize>,
    pub(crate) hosts: Vec<Host>,
    pub(crate) password: Option<Secret>,
    pub(crate) passfile: Option<PathBuf>,
    pub(crate) policy: Policy,
    pub(crate) tls: TlsOptions,
    /// `target_session_attrs`: the hosts are searched once for each, in order.
    pub(crate) session_kinds: &'static [SessionKind],
    /// `connect_timeout`, which each address gets in full.
    pub(crate) timeout: Duration,
    pub(crate) keepalive: bool,
}

/// The kind of session that `target_session_attrs` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SessionKind {
    Any,
    ReadOnly(bool),
    Standby(bool),
}

const SESSION_KINDS: &[(&str, &[SessionKind])] = &[
    ("any", &[SessionKind::Any]),
    ("read-write", &[SessionKind::ReadOnly(false)]),
    ("read-only", &[SessionKind::ReadOnly(true)]),
    ("primary", &[SessionKind::Standby(false)]),
    ("standby", &[SessionKind::Standby(true)]),
    ("prefer-standby", &[SessionKind::Standby(true), SessionKind::Any]),
];

/// JDBC's `targetServerType`, which also goes by whether the session is read-only.
const JDBC_SESSION_KINDS: &[(&str, &[SessionKind])] = &[
    ("any", &[SessionKind::Any]),
    ("primary", &[SessionKind::ReadOnly(false)]),
    ("master", &[SessionKind::ReadOnly(false)]),
    ("secondary", &[SessionKind::ReadOnly(true)]),
    ("slave", &[SessionKind::ReadOnly(true)]),
    ("preferPrimary", &[SessionKind::ReadOnly(false), SessionKind::Any]),
    ("preferSecondary", &[SessionKind::ReadOnly(true), SessionKind::Any]),
    ("preferSlave", &[SessionKind::ReadOnly(true), SessionKind::Any]),
];

impl Config {
    /// Reads a URL or `keyword=value` pairs. What they leave out comes from the service file, then
    /// the `PG*` variables, then the defaults.
    pub fn parse(dsn: &str) -> Result<Self, DsnError> {
        Self::parse_with(dsn, |name| std::env::var(name).ok())
    }

    /// As [`Config::parse`], with `variable` in place of the process's environment.
    pub fn parse_with(
        dsn: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, DsnError> {
        let environment = &Environment(&variable);
        let settings = &dsn::gather(dsn, environment)?;
        let owned = |keyword| settings.get(keyword).map(str::to_owned);
        let user = owned("user").or_else(|| environment.user()).ok_or_else(|| {
            DsnError::new("the connection string names no user; add one or set PGUSER")
        })?;
        let seconds = settings.integer("connect_timeout")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Ok(Self {
            database: owned("dbname").unwrap_or_else(|| user.clone()),
            user,
            parameters: parameters(settings, environment),
            search_path: owned("search_path"),
            connection_limit: (settings.integer("connection_limit")?)
                .and_then(|limit| usize::try_from(limit).ok())
                .filter(|&limit| limit > 0),
            hosts: hosts::parse(settings)?,
            password: owned("password").map(Secret::new),
            passfile: owned("passfile")
                .map(PathBuf::from)
                .or_else(|| environment.user_file(UserFile::Passwords)),
            policy: Policy::parse(settings)?,
            tls: TlsOptions::parse(settings, environment)?,
            session_kinds: (settings.choice("targetServerType", JDBC_SESSION_KINDS)?)
                .or(settings.choice("target_session_attrs", SESSION_KINDS)?)
                .unwrap_or(&[SessionKind::Any]),
            timeout: match seconds {
                1.. => Duration::from_secs(seconds.unsigned_abs().into()),
                _ => Duration::MAX,
            },
            keepalive: settings.integer("keepalives")? != Some(0),
        })
    }

    /// The database's name in Postgres.
    pub fn database(&self) -> &str {
        &self.database
    }

    /// The role that logs in.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// Each host with its port, as `name:port`. A host with `hostaddr` has that address for its name.
    pub fn endpoints(&self) -> impl Iterator<Item = String> {
        self.hosts.iter().map(|host| match &host.location {
            Location::Ip(address) => format!("{address}:{}", host.port),
            _ => format!("{}:{}", host.name, host.port),
        })
    }

    /// Whether some host is reached over the network with no check of its certificate assured.
    pub fn is_remote_and_unverified(&self) -> bool {
        self.hosts.iter().any(Host::is_remote) && !self.tls.always_verifies()
    }

    /// The settings of the session that the startup message asks for, besides its encoding.
    pub fn session_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameters.iter().map(|(name, value)| (*name, value.as_str()))
    }

    /// A `search_path` that the client has to set itself, since poolers refuse it at startup.
    pub fn search_path(&self) -> Option<&str> {
        self.search_path.as_deref()
    }

    /// The most connections that a pool should open, from Prisma's `connection_limit` or pgx's
    /// `pool_max_conns`.
    pub fn connection_limit(&self) -> Option<usize> {
        self.connection_limit
    }

    /// The contents of the startup message. Poolers refuse most other parameters.
    pub(crate) fn startup_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        [("user", self.user()), ("database", self.database()), ("client_encoding", "UTF8")]
            .into_iter()
            .chain(self.session_settings())
    }
}

fn parameters(settings: &Settings, environment: &Environment) -> Vec<(&'static str, String)> {
    let application = (settings.get("application_name"))
        .or(settings.get("fallback_application_name"))
        .unwrap_or(DEFAULT_APPLICATION);
    let mut parameters = vec![("application_name", application.to_owned())];
    parameters.extend(settings.get("options").map(|options| ("options", options.to_owned())));
    for (name, variable) in SESSION_VARIABLES {
        let value =
            settings.get(name).map(str::to_owned).or_else(|| environment.variable(variable));
        let value = value.filter(|value| !value.eq_ignore_ascii_case("default"));
        parameters.extend(value.map(|value| (name, value)));
    }
    parameters
}
