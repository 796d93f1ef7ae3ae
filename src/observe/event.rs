//! Everything that the server reports, with its level and its words.

use std::fmt::{self, Display};
use std::io;

use crate::base::TOKEN_VARIABLE;
use crate::base::error::ToolError;

pub enum Event<'a> {
    /// On `stdio`, or at a URL.
    Serving(&'a str),
    /// The URL of the probes and metrics.
    Admin(&'a str),
    Reloaded,
    /// The findings stand before this. `has_narrowed` says that the list of callers could be read.
    NotReloaded {
        has_narrowed: bool,
    },
    /// A key that has changed, and that a reload cannot apply.
    NeedsRestart(&'a str),
    /// A request was not let in. `is_last` says that the next ones will only be counted.
    Rejected {
        peer: &'a str,
        why: &'a str,
        is_last: bool,
    },
    /// Why the issuer's keys could not be fetched.
    NoKeys(&'a str),
    Down {
        login: &'a str,
        why: &'a str,
    },
    /// A login that was down.
    Back(&'a str),
    /// What the repeated check of `must_not_read` has found.
    LoginStopped(&'a str),
    /// A login that was stopped.
    LoginResumed(&'a str),
    CannotListen {
        address: &'a str,
        error: &'a io::Error,
    },
    CannotAccept(&'a io::Error),
    /// The limit on open files leaves too few for clients beside the database connections.
    FewFiles {
        limit: u64,
        backends: usize,
        reserved: usize,
    },
    /// Why the renewed certificate could not be loaded.
    CertificateKept(&'a str),
    /// The client on stdio has left the last answers unread.
    AnswersCutOff,
    /// What is wrong with the token of a client on stdio.
    NoCaller(&'a str),
    /// A start check refuses to serve.
    CheckFailed(&'a str),
    /// A start check has found something that the operator should know.
    Report(&'a str),
    /// The start checks, run ahead of a first call, have not passed yet.
    NotReady(&'a ToolError),
    NoDatabaseId {
        database: &'a str,
        error: &'a ToolError,
    },
    /// A backend that was opened ahead of its call did not come up.
    SpareFailed(&'a str),
    /// Why a write has got no second connection to read its old rows on.
    NoWitness(&'a str),
    /// A call has failed for a reason that its caller is not told.
    CallFailed {
        id: &'a str,
        tool: &'a str,
        detail: &'a str,
    },
    AuditFailed {
        id: &'a str,
        error: &'a io::Error,
    },
    /// What a failed concurrent build has left could not be dropped.
    IndexLeft(&'a str),
    /// The place in the source. A panic's own message could quote a secret.
    Panic(&'a str),
}

impl Event<'_> {
    /// `None` for an event that is worth counting, and not a line in the log.
    pub(super) fn level(&self) -> Option<&'static str> {
        Some(match self {
            // The call that would have used the spare connects by itself, and reports its own error.
            Self::SpareFailed(_) => return None,
            Self::Serving(_)
            | Self::Admin(_)
            | Self::Reloaded
            | Self::Back(_)
            | Self::LoginResumed(_) => "INFO",
            Self::CannotAccept(_)
            | Self::FewFiles { .. }
            | Self::CertificateKept(_)
            | Self::AnswersCutOff
            | Self::NeedsRestart(_)
            | Self::Rejected { .. }
            | Self::NoKeys(_)
            | Self::Down { .. }
            | Self::IndexLeft(_)
            | Self::NoWitness(_)
            | Self::Report(_)
            | Self::NotReady(_)
            | Self::NoDatabaseId { .. } => "WARN",
            Self::CannotListen { .. }
            | Self::NoCaller(_)
            | Self::NotReloaded { .. }
            | Self::LoginStopped(_)
            | Self::CheckFailed(_)
            | Self::CallFailed { .. }
            | Self::AuditFailed { .. }
            | Self::Panic(_) => "ERROR",
        })
    }
}

impl Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Serving(place) => write!(f, "serving on {place}"),
            Self::Admin(place) => write!(f, "probes and metrics at {place}"),
            Self::Reloaded => f.write_str("reloaded the configuration"),
            Self::NotReloaded { has_narrowed: true } => f.write_str(
                "not reloaded: the earlier configuration stays in use, but access that the files no longer give has ended",
            ),
            Self::NotReloaded { has_narrowed: false } => f.write_str(
                "not reloaded: the earlier configuration stays in use, with all its callers",
            ),
            Self::NeedsRestart(key) => write!(f, "{key} has changed, which takes a restart"),
            Self::Rejected { peer, why, is_last } => {
                let rest = if *is_last { " More in this minute are only counted." } else { "" };
                write!(f, "refused a request from {peer}: {why}.{rest}")
            }
            Self::NoKeys(why) => write!(f, "oidc: cannot get the issuer's keys: {why}"),
            Self::Down { login, why } => write!(f, "{login} is down: {why}"),
            Self::Back(login) => write!(f, "{login} is back"),
            Self::LoginStopped(why) => write!(f, "{why} Until then its calls are refused."),
            Self::LoginResumed(login) => write!(f, "{login} passes must_not_read again"),
            Self::CannotListen { address, error } => {
                write!(f, "cannot listen on {address}: {error}")
            }
            Self::CannotAccept(error) => write!(f, "cannot accept a connection: {error}"),
            Self::FewFiles { limit, backends, reserved } => write!(
                f,
                "the limit of {limit} open files is too low for {backends} database connections. \
                 Raise it to {} (ulimit -n), or lower max_connections.",
                reserved + 64
            ),
            Self::CertificateKept(why) => write!(f, "{why} The earlier certificate stays in use."),
            Self::AnswersCutOff => {
                f.write_str("the client has stopped reading, so its last answers are cut off")
            }
            Self::NoCaller(why) => write!(f, "{TOKEN_VARIABLE} {why}. Put a caller's token in it."),
            Self::CheckFailed(text) => write!(f, "refusal: {text}"),
            Self::Report(text) => write!(f, "report: {text}"),
            Self::NotReady(error) => f.write_str(&error.message),
            Self::NoDatabaseId { database, error } => {
                write!(f, "database {database} has no id now: {error}")
            }
            Self::SpareFailed(why) => write!(f, "a spare backend did not start: {why}"),
            Self::NoWitness(why) => write!(f, "a write's old rows could not be read: {why}"),
            Self::CallFailed { id, tool, detail } => write!(f, "call {id} to {tool}: {detail}"),
            Self::AuditFailed { id, error } => {
                write!(f, "call {id}: cannot write the audit log: {error}")
            }
            Self::IndexLeft(name) => {
                write!(f, "cannot drop the index {name}, which a failed build has left")
            }
            Self::Panic(place) => write!(f, "panic at {place}"),
        }
    }
}
