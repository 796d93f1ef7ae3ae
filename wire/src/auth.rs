//! Answers the server's requests for a password. No I/O.

mod policy;
mod scram;
#[cfg(test)]
mod tests;

use md5::{Digest, Md5};

pub(crate) use self::policy::Policy;
use self::policy::{Binding, Method};
pub(crate) use self::scram::KeyCache;
use self::scram::{Channel, Scram, ServerProof};
use crate::{Authentication, Outbox, Secret};

/// Why the client will not go on, and what to change.
pub(crate) type Refusal = &'static str;

/// How the bytes travel.
pub(crate) enum Link {
    /// With the hash of the server's certificate, unless its signature names no hash function.
    Tls(Option<Vec<u8>>),
    /// On this machine, or unencrypted because `sslmode=disable` asked for that.
    Plain,
    /// Unencrypted across a network, which nobody asked for.
    Exposed,
}

/// What one login is made with.
pub(crate) struct Login<'a> {
    pub(crate) user: &'a str,
    /// A missing password matters only once the server asks for one.
    pub(crate) password: Result<&'a Secret, Refusal>,
    pub(crate) policy: &'a Policy,
    pub(crate) link: Link,
    pub(crate) keys: &'a KeyCache,
    /// Fresh random text, for SCRAM.
    pub(crate) nonce: String,
}

/// How far a login has come.
#[derive(Default)]
pub(crate) enum Exchange {
    #[default]
    Unasked,
    AwaitingChallenge(Scram),
    AwaitingProof(ServerProof),
    Answered,
    Accepted,
}

impl Login<'_> {
    /// Queues the answer to `request`, if it takes one.
    pub(crate) fn answer(
        &self,
        exchange: Exchange,
        request: Authentication,
        outbox: &mut Outbox,
    ) -> Result<Exchange, Refusal> {
        Ok(match (exchange, request) {
            (Exchange::Unasked, Authentication::Ok) => {
                self.policy.admit(Method::None, false)?;
                Exchange::Accepted
            }
            (Exchange::Unasked, Authentication::CleartextPassword) => {
                self.policy.admit(Method::Password, false)?;
                outbox.password(self.cleartext()?);
                Exchange::Answered
            }
            (Exchange::Unasked, Authentication::Md5Password { salt }) => {
                self.policy.admit(Method::Md5, false)?;
                let stored = md5_hex(self.password?.expose(), self.user.as_bytes());
                outbox.password(&format!("md5{}", md5_hex(&stored, &salt)));
                Exchange::Answered
            }
            (Exchange::Unasked, Authentication::Sasl { mechanisms }) => {
                let channel = self.channel(&mechanisms)?;
                self.policy.admit(Method::Scram, matches!(channel, Channel::Bound(_)))?;
                self.password?;
                Exchange::AwaitingChallenge(Scram::start(channel, &self.nonce, outbox))
            }
            (Exchange::AwaitingChallenge(scram), Authentication::SaslContinue(challenge)) => {
                Exchange::AwaitingProof(scram.prove(
                    &challenge,
                    self.password?,
                    self.keys,
                    outbox,
                )?)
            }
            (Exchange::AwaitingProof(expected), Authentication::SaslFinal(proof)) => {
                expected.check(&proof)?;
                Exchange::Answered
            }
            (Exchange::Answered, Authentication::Ok) => Exchange::Accepted,
            (_, Authentication::Other(_)) => return Err(UNSUPPORTED),
            _ => return Err("the server skipped or repeated a step, so it cannot be trusted"),
        })
    }

    fn cleartext(&self) -> Result<&str, Refusal> {
        if matches!(self.link, Link::Exposed) {
            return Err("the server wants the password in clear text over an unencrypted \
                        network; turn on TLS, or allow that with sslmode=disable");
        }
        Some(self.password?.expose())
            .filter(|password| !password.contains('\0'))
            .ok_or("a password cannot hold a NUL character")
    }

    fn channel(&self, mechanisms: &[String]) -> Result<Channel<'_>, Refusal> {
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

const UNSUPPORTED: Refusal = "the server wants GSSAPI, SSPI, OAuth or another method that is \
                              not supported; use scram-sha-256 or cert in pg_hba.conf";

fn md5_hex(text: &str, salt: &[u8]) -> String {
    format!("{:x}", Md5::new().chain_update(text).chain_update(salt).finalize())
}
