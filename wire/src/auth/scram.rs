//! SCRAM-SHA-256 (RFC 5802 and 7677), with `tls-server-end-point` channel binding.

use std::borrow::Cow;
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};
use stringprep::tables;
use subtle::ConstantTimeEq;

use super::objection::Objection;
use crate::{Outbox, Secret};

pub(super) const UNBOUND: &str = "SCRAM-SHA-256";
pub(super) const BOUND: &str = "SCRAM-SHA-256-PLUS";
/// The server chooses the count and the client pays for it. Postgres's default is 4096.
const MAX_ITERATIONS: u32 = 1_000_000;

type Key = [u8; 32];

pub(super) enum Channel<'a> {
    /// To this hash of the server's certificate.
    Bound(&'a [u8]),
    /// Saying that the client would have bound lets the server notice a removed offer.
    NotOffered,
    Unbound,
}

/// An exchange whose first message is sent.
pub(crate) struct Scram {
    nonce: String,
    binding: String,
}

/// What only a server that knows the password can send.
pub(crate) struct ServerProof(Key);

impl Scram {
    pub(super) fn start(channel: Channel<'_>, nonce: &str, outbox: &mut Outbox) -> Self {
        let (mechanism, header, hash) = match channel {
            Channel::Bound(hash) => (BOUND, "p=tls-server-end-point,,", hash),
            Channel::NotOffered => (UNBOUND, "y,,", &[][..]),
            Channel::Unbound => (UNBOUND, "n,,", &[][..]),
        };
        // Postgres takes the user's name from the startup message.
        outbox.sasl_initial_response(mechanism, &format!("{header}n=,r={nonce}"));
        Self { nonce: nonce.into(), binding: BASE64.encode([header.as_bytes(), hash].concat()) }
    }

    pub(super) fn prove(
        self,
        challenge: &[u8],
        password: &Secret,
        cache: &KeyCache,
        outbox: &mut Outbox,
    ) -> Result<ServerProof, Objection> {
        const MALFORMED: Objection = "the server's SCRAM challenge is malformed";
        let challenge = str::from_utf8(challenge).map_err(|_| MALFORMED)?;
        let (nonce, salt, iterations) = parse_challenge(challenge).ok_or(MALFORMED)?;
        if !nonce.starts_with(&self.nonce) {
            return Err("the server's SCRAM challenge belongs to another exchange");
        }
        if iterations > MAX_ITERATIONS {
            return Err("the server wants over 1,000,000 SCRAM iterations; lower \
                        scram_iterations and set the password again");
        }
        let salted = cache.salted_password(password, salt, iterations);
        let response = format!("c={},r={nonce}", self.binding);
        let transcript = format!("n=,r={},{challenge},{response}", self.nonce);
        let client_key = hmac(&salted, "Client Key");
        let signature = hmac(&Sha256::digest(client_key).into(), &transcript);
        let proof: Key = std::array::from_fn(|index| client_key[index] ^ signature[index]);
        outbox.sasl_response(&format!("{response},p={}", BASE64.encode(proof)));
        Ok(ServerProof(hmac(&hmac(&salted, "Server Key"), &transcript)))
    }
}

impl ServerProof {
    pub(super) fn check(&self, message: &[u8]) -> Result<(), Objection> {
        let sent = message.strip_prefix(b"v=").and_then(|text| BASE64.decode(text).ok());
        match sent {
            Some(sent) if bool::from(sent.ct_eq(&self.0)) => Ok(()),
            _ => Err("the server does not know the password, so it may be an impostor"),
        }
    }
}

fn parse_challenge(text: &str) -> Option<(&str, Vec<u8>, u32)> {
    let (nonce, rest) = text.strip_prefix("r=")?.split_once(",s=")?;
    let (salt, iterations) = rest.split_once(",i=")?;
    Some((nonce, BASE64.decode(salt).ok()?, iterations.parse().ok().filter(|&count| count > 0)?))
}

/// What Postgres stores in place of a password (RFC 5803). `PASSWORD '…'` takes it too, so that the
/// password itself reaches no log.
pub fn scram_verifier(password: &Secret, salt: &[u8]) -> String {
    const ITERATIONS: u32 = 4096;
    let salted = KeyCache::default().salted_password(password, salt.into(), ITERATIONS);
    let stored_key = BASE64.encode(Sha256::digest(hmac(&salted, "Client Key")));
    let server_key = BASE64.encode(hmac(&salted, "Server Key"));
    format!("SCRAM-SHA-256${ITERATIONS}:{}${stored_key}:{server_key}", BASE64.encode(salt))
}

/// The last derivation. A role keeps its salt until its password is set again.
#[derive(Default)]
pub(crate) struct KeyCache(Mutex<Option<Derived>>);

struct Derived {
    /// A hash of the password, the salt and the iteration count.
    inputs: (Key, Vec<u8>, u32),
    salted: Key,
}

impl KeyCache {
    fn salted_password(&self, password: &Secret, salt: Vec<u8>, iterations: u32) -> Key {
        let inputs = (Sha256::digest(password.expose()).into(), salt, iterations);
        // Held while deriving, so that a burst of connections derives once.
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(derived) = last.as_ref().filter(|derived| derived.inputs == inputs) {
            return derived.salted;
        }
        let prepared = prepare(password.expose());
        let salted =
            pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(prepared.as_bytes(), &inputs.1, iterations);
        last.insert(Derived { inputs, salted }).salted
    }
}

/// SASLprep as Postgres applies it: a password that it rejects or empties is used as it is, and
/// forbidden characters count even if normalization would replace them.
fn prepare(password: &str) -> Cow<'_, str> {
    let forbidden = password.chars().any(|letter| {
        tables::unassigned_code_point(letter)
            || tables::change_display_properties_or_deprecated(letter)
    });
    match stringprep::saslprep(password) {
        Ok(prepared) if !forbidden && !prepared.is_empty() => prepared,
        _ => password.into(),
    }
}

fn hmac(key: &Key, text: &str) -> Key {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_derived_again_only_when_an_input_changes() {
        const PLANTED: Key = [7; 32];
        for (password, salt, iterations, reused) in
            [("a", 1, 1, true), ("b", 1, 1, false), ("a", 2, 1, false), ("a", 1, 2, false)]
        {
            let cache = KeyCache::default();
            cache.salted_password(&Secret::new("a"), vec![1], 1);
            cache.0.lock().unwrap().as_mut().unwrap().salted = PLANTED;
            let salted = cache.salted_password(&Secret::new(password), vec![salt], iterations);
            assert_eq!(salted == PLANTED, reused, "{password} {salt} {iterations}");
        }
    }
}
