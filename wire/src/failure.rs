//! Why one attempt to connect to one address failed.

use std::fmt;

/// Whose limit on connections a server has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The `CONNECTION LIMIT` of the role.
    Role,
    /// The `CONNECTION LIMIT` of the database.
    Database,
    /// Postgres's `max_connections`, or a pooler's limit on its clients.
    Server,
}

/// The step at which an attempt ended, why, and what the user should change.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) step: ConnectStep,
    pub(crate) cause: Cause,
    pub(crate) reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConnectStep {
    Lookup,
    Tcp,
    UnixSocket,
    Tls,
    Certificate,
    Authentication,
    Startup,
    SessionCheck,
}

/// What decides whether to try again, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The server is down, silent, starting or of the wrong kind. Only after this cause does the
    /// search move on to the next address.
    Unavailable,
    /// TLS could not be set up. `sslmode=prefer` tries without.
    Handshake,
    /// The server refused the login. `sslmode=allow` tries again with TLS, and `prefer` without.
    LoginRefused,
    /// The server has no free connection.
    Full(Limit),
    Other,
}

impl ConnectStep {
    pub(crate) fn failed(self, cause: Cause, reason: impl Into<String>) -> Failure {
        Failure { step: self, cause, reason: reason.into() }
    }

    pub(crate) fn timed_out(self) -> Failure {
        let reason = "no answer in time; check host, port and firewall, or raise connect_timeout";
        self.failed(Cause::Unavailable, reason)
    }
}

impl fmt::Display for ConnectStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lookup => "the name lookup",
            Self::Tcp => "the TCP connection",
            Self::UnixSocket => "the socket connection",
            Self::Tls => "TLS",
            Self::Certificate => "the certificate check",
            Self::Authentication => "authentication",
            Self::Startup => "startup",
            Self::SessionCheck => "target_session_attrs",
        })
    }
}

/// For a peer that hangs up or answers in another protocol.
pub(crate) fn not_postgres(what: impl fmt::Display) -> Failure {
    let reason = format!("{what}; check that host and port name a Postgres server");
    ConnectStep::Startup.failed(Cause::Other, reason)
}
