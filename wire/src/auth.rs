//! Answers the server's requests for a password. No I/O.

mod objection;
mod policy;
mod scram;
#[cfg(test)]
mod tests;

use md5::{Digest, Md5};

use self::objection::Objection;
pub(crate) use self::policy::Policy;
use self::policy::{Binding, Method};
pub(crate) use self::scram::KeyCache;
pub use self::scram::scram_verifier;
use self::scram::{Channel, Scram, ServerProof};
use crate::{Authentication, Outbox, Secret};

/// How well the connection protects a password, which decides the methods that are safe on it.
pub(crate) enum Link {
    /// With the hash of the server's certificate, unless its signature names no hash function.
    Tls(Option<Vec<u8>>),
    /// On this machine, or unencrypted because `sslmode=disable` asked for that.
    Plain,
    /// Unencrypted across a network, which nobody asked for.
    Exposed,
}

/// Answers for one attempt to log in, with all that the answers are made from.
pub(crate) struct Authenticator<'a> {
    pub(crate) user: &'a str,
    /// A missing password matters only once the server asks for one.
    pub(crate) password: Result<&'a Secret, Objection>,
    pub(crate) policy: &'a Policy,
    pub(crate) link: Link,
    pub(crate) keys: &'a KeyCache,
    /// Fresh random text, for SCRAM.
    pub(crate) nonce: String,
}

/// How far a login has come.
#[derive(Default)]
pub(crate) enum AuthState {
    #[default]
    Unasked,
    AwaitingChallenge(Scram),
    AwaitingProof(ServerProof),
    Answered,
    Accepted,
}

impl Authenticator<'_> {
    /// Queues the answer to `request`, if it takes one.
    pub(crate) fn answer(
        &self,
        state: AuthState,
        request: Authentication,
        outbox: &mut Outbox,
    ) -> Result<AuthState, Objection> {
        Ok(match (state, request) {
            (AuthState::Unasked, Authentication::Ok) => {
                self.policy.admit(Method::None, false)?;
                AuthState::Accepted
            }
            (AuthState::Unasked, Authentication::CleartextPassword) => {
                self.policy.admit(Method::Password, false)?;
                outbox.password(self.cleartext()?);
                AuthState::Answered
            }
            (AuthState::Unasked, Authentication::Md5Password { salt }) => {
                self.policy.admit(Method::Md5, false)?;
                let stored = md5_hex(self.password?.expose(), self.user.as_bytes());
                outbox.password(&format!("md5{}", md5_hex(&stored, &salt)));
                AuthState::Answered
            }
            (AuthState::Unasked, Authentication::Sasl { mechanisms }) => {
                let channel = self.channel(&mechanisms)?;
                self.policy.admit(Method::Scram, matches!(channel, Channel::Bound(_)))?;
                self.password?;
                AuthState::AwaitingChallenge(Scram::start(channel, &self.nonce, outbox))
            }
            (AuthState::AwaitingChallenge(scram), Authentication::SaslContinue(challenge)) => {
                AuthState::AwaitingProof(scram.prove(
                    &challenge,
                    self.password?,
                    self.keys,
                    outbox,
                )?)
            }
            (AuthState::AwaitingProof(expected), Authentication::SaslFinal(proof)) => {
                expected.check(&proof)?;
                AuthState::Answered
            }
            (AuthState::Answered, Authentication::Ok) => AuthState::Accepted,
            (_, Authentication::Other(_)) => return Err(UNSUPPORTED),
            _ => return Err("the server skipped or repeated a step, so it cannot be trusted"),
        })
    }

    fn cleartext(&self) -> Result<&str, Objection> {
        if matches!(self.link, Link::Exposed) {
            return Err("the server wants the password in clear text over an unencrypted \
                        network; turn on TLS, or allow that with sslmode=disable");
        }
        Some(self.password?.expose())
            .filter(|password| !password.contains('\0'))
            .ok_or("a password cannot hold a NUL character")
    }

    fn channel(&self, mechanisms: &[String]) -> Result<Channel<'_>, Objection> {
        let offers = |name| mechanisms.iter().any(|offered| offered == name);
        let willing = self.policy.binding != Binding::Disable;
        match (&self.link, offers(scram::BOUND)) {
            (Link::Tls(Some(hash)), true) if willing => Ok(Channel::Bound(hash)),
            (Link::Plain | Link::Exposed, true) => Err("the server offers channel binding on an \
                unencrypted connection, so something in between removes TLS; connect directly"),
            _ if !offers(scram::UNBOUND) => Err(UNSUPPORTED),
            (Link::Tls(_), false) if willing => Ok(Channel::NotOffered),
            _ => Ok(Channel::Unbound),
        }
    }
}

const UNSUPPORTED: Objection = "the server wants GSSAPI, SSPI, OAuth or another method that is \
                              not supported; use scram-sha-256 or cert in pg_hba.conf";

fn md5_hex(text: &str, salt: &[u8]) -> String {
    format!("{:x}", Md5::new().chain_update(text).chain_update(salt).finalize())
}
