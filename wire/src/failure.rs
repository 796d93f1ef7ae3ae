//! Why no connection came about: the step that failed at each address tried.

use std::fmt;

use crate::Route;

/// Every attempt that failed, in order. Its text names each step and what to change.
#[derive(Debug, Default)]
pub struct ConnectError {
    attempts: Vec<(String, Failure)>,
    /// The server that had no free connection, if that ended the search.
    pub(crate) full: Option<Box<(Route, Limit)>>,
}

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

impl ConnectError {
    pub(crate) fn single(route: &Route, failure: Failure) -> Self {
        let mut error = Self::default();
        error.record_at(route, failure);
        error
    }

    pub(crate) fn record_at(&mut self, route: &Route, failure: Failure) {
        if let Cause::Full(limit) = failure.cause {
            self.full = Some(Box::new((route.clone(), limit)));
        }
        self.record(route, failure);
    }

    pub(crate) fn record(&mut self, place: impl fmt::Display, failure: Failure) {
        let attempt = (place.to_string(), failure);
        if !self.attempts.contains(&attempt) {
            self.attempts.push(attempt);
        }
    }

    pub(crate) fn has(&self, cause: Cause) -> bool {
        self.attempts.iter().any(|(_, failure)| failure.cause == cause)
    }
}

impl fmt::Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (place, Failure { step, reason, .. })) in self.attempts.iter().enumerate() {
            let separator = if index == 0 { "" } else { ". Then " };
            write!(f, "{separator}{step} failed for {place}: {reason}")?;
        }
        Ok(())
    }
}

impl std::error::Error for ConnectError {}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    step: Step,
    pub(crate) cause: Cause,
    reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Lookup,
    Tcp,
    UnixSocket,
    Tls,
    Certificate,
    Authentication,
    Startup,
    Target,
}

/// What decides whether to try again, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// Down, silent, starting or of the wrong kind. Only this moves on to the next address.
    Unavailable,
    /// TLS could not be set up. `sslmode=prefer` tries without.
    Handshake,
    /// The server refused the login. `allow` and `prefer` try their other way.
    Login,
    /// The server has no free connection.
    Full(Limit),
    Other,
}

impl Step {
    pub(crate) fn failed(self, cause: Cause, reason: impl Into<String>) -> Failure {
        Failure { step: self, cause, reason: reason.into() }
    }

    pub(crate) fn timed_out(self) -> Failure {
        let reason = "no answer in time; check host, port and firewall, or raise connect_timeout";
        self.failed(Cause::Unavailable, reason)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lookup => "the name lookup",
            Self::Tcp => "the TCP connection",
            Self::UnixSocket => "the socket connection",
            Self::Tls => "TLS",
            Self::Certificate => "the certificate check",
            Self::Authentication => "authentication",
            Self::Startup => "startup",
            Self::Target => "target_session_attrs",
        })
    }
}

/// For a peer that hangs up or answers in another protocol.
pub(crate) fn not_postgres(what: impl fmt::Display) -> Failure {
    let reason = format!("{what}; check that host and port name a Postgres server");
    Step::Startup.failed(Cause::Other, reason)
}
