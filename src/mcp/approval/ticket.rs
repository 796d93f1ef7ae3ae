//! The `requestState` of an approval: signed, for one caller and one exact call, good once.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::time::Instant;

use crate::base::json::Json;
use crate::base::random;
use crate::call::Call;
use crate::change::Approved;

/// How long a person has to answer.
pub const LIFETIME: Duration = Duration::from_secs(300);
/// A tool's own arguments nest this deep. Anything deeper is a user's value, such as the content
/// of a `json` column, in which the order of keys can matter.
const SORTED_DEPTH: usize = 4;

type Nonce = [u8; 16];

/// A ticket is a nonce, the time of issue, the approved effect, and a MAC of these and the call.
#[derive(Default)]
pub struct Tickets {
    /// The signing key, and when it was made. It dies with the process, as `spent` does, so a
    /// restart cannot make a spent ticket good again.
    key: OnceLock<([u8; 32], Instant)>,
    spent: Mutex<HashMap<Nonce, Instant>>,
}

impl Tickets {
    pub fn issue(&self, call: &str, effect: Approved) -> String {
        let issued = (self.key().1.elapsed().as_millis() as u64).to_be_bytes();
        let mut ticket = [&random::bytes::<16>()[..], &issued, &effect.0].concat();
        ticket.extend(self.mac(&ticket, call).finalize().into_bytes());
        URL_SAFE_NO_PAD.encode(ticket)
    }

    /// What a ticket approves, if it is genuine, for `call`, unexpired and unspent.
    pub fn redeem(&self, ticket: &str, call: &str, spend: bool) -> Option<Approved> {
        let ticket = URL_SAFE_NO_PAD.decode(ticket).ok()?;
        let (signed, tag) = ticket.split_last_chunk::<32>()?;
        let (nonce, rest) = signed.split_first_chunk::<16>()?;
        let (issued, effect) = rest.split_first_chunk::<8>()?;
        let effect = Approved(effect.try_into().ok()?);
        self.mac(signed, call).verify_slice(tag).ok()?;
        let expires = self.key().1 + Duration::from_millis(u64::from_be_bytes(*issued)) + LIFETIME;
        let mut spent = self.spent.lock().unwrap();
        let now = Instant::now();
        spent.retain(|_, expires| *expires > now);
        if expires <= now || spent.contains_key(nonce) {
            return None;
        }
        spent.extend(spend.then_some((*nonce, expires)));
        Some(effect)
    }

    fn key(&self) -> &([u8; 32], Instant) {
        self.key.get_or_init(|| (random::bytes(), Instant::now()))
    }

    fn mac(&self, signed: &[u8], call: &str) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(&self.key().0).expect("HMAC takes a key of any length");
        Mac::chain_update(mac, signed).chain_update(call)
    }
}

/// The same text for the same call, however the client spaces it or orders its keys.
pub fn fingerprint(call: &Call, arguments: Option<Json>) -> String {
    let mut arguments = arguments.and_then(Json::object).unwrap_or_default();
    arguments.retain(|key, _| !call.tool.ignores(key));
    let arguments =
        Value::from_iter(arguments.into_iter().map(|(key, value)| (key, sorted(value, 1))));
    json!([call.admission.version(), arguments]).to_string()
}

/// Leaves become the text of their JSON, so that numbers keep every digit.
fn sorted(value: Json, depth: usize) -> Value {
    if depth >= SORTED_DEPTH {
        value.text().into()
    } else if let Some(object) = value.object() {
        object.into_iter().map(|(key, value)| (key, sorted(value, depth + 1))).collect()
    } else if let Some(items) = value.list() {
        items.into_iter().map(|item| sorted(item, depth + 1)).collect()
    } else {
        value.string().map_or_else(|| value.text().into(), |text| json!(text).to_string()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_ticket_fits_one_call_once_and_expires() {
        let (tickets, effect) = (Tickets::default(), Approved([7; 32]));
        let [first, second] = [(); 2].map(|()| tickets.issue("call", effect));
        assert!(Tickets::default().redeem(&first, "call", true).is_none(), "another key");
        assert!(tickets.redeem(&first, "other call", true).is_none());
        assert!(tickets.redeem(&first, "call", true) == Some(effect));
        assert!(tickets.redeem(&first, "call", true).is_none(), "spent");
        assert!(tickets.redeem(&second, "call", false) == Some(effect));
        tokio::time::advance(LIFETIME).await;
        assert!(tickets.redeem(&second, "call", true).is_none(), "expired");
    }
}
