//! Turns a socket into a TLS stream, the way Postgres negotiates it.

mod chain;
mod der;
mod handshake;
mod name;
mod options;
mod setup;
mod verifier;
mod x509;

pub(crate) use self::handshake::{Tls, explain, not_offered, request};
pub(crate) use self::options::{SslMode, TlsOptions};
pub(crate) use self::setup::SetupCache;
pub use self::x509::certificate_expiry;
