//! Whatever a server sends, the client ends, keeps its password out of errors, and holds rows as
//! JSON within the budget. Where SCRAM is required, it sends no password and trusts no server
//! that has not proved that it knows it.
//!
//! Input: a byte that is odd to require SCRAM, one for the size of reads, and a line per step.
//!
//! | Line | The server sends |
//! |---|---|
//! | `!BYTES` | the bytes as they are |
//! | `>LIST` | an offer of these SASL mechanisms |
//! | `?REST` | a SCRAM challenge: the client's nonce, and the rest |
//! | `=` | the true proof for its last challenge |
//! | `@` | an error that repeats what the client has sent |
//! | any other | a message with that type and body |
#![no_main]

use std::sync::{Arc, Mutex};

use adaptive_pg_fuzz::{connect, frame, read_rows};
use adaptive_pg_mcp::db::Rows;
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use hmac::{Hmac, Mac};
use serde_json::value::RawValue;
use sha2::Sha256;

const PASSWORD: &str = "canary~canary";
const MAX_BYTES: usize = 200;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mode, chunk, script @ ..] = input else { return };
    let steps: Vec<_> = script.split(|&byte| byte == b'\n').map(Vec::from).collect();
    if script.contains(&b'~') || steps.iter().any(|step| is_slow(step)) {
        return;
    }
    let requires_scram = mode % 2 == 1;
    let policy = if requires_scram { "require_auth=scram-sha-256" } else { "" };
    let server = Arc::new(Mutex::new(Server::default()));
    let (shared, mut steps) = (server.clone(), steps.into_iter());
    let connection = connect(
        &format!("user=app password={PASSWORD} {policy}"),
        usize::from(*chunk) + 1,
        move |received| {
            let mut server = shared.lock().unwrap();
            server.received = String::from_utf8_lossy(received).into();
            assert!(!(requires_scram && server.received.contains(PASSWORD)));
            Some(server.step(&steps.next()?))
        },
    );
    match connection {
        Err(error) => {
            assert!(!format!("{error} {error:?}").contains(PASSWORD), "{error}");
            assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
        Ok(mut connection) => {
            assert!(!requires_scram || server.lock().unwrap().has_proved);
            let mut rows = Rows::new(3, MAX_BYTES);
            if read_rows(&mut connection, &mut rows).is_ok() {
                let (count, json) = (rows.count, rows.into_json());
                assert!(count <= 3 && json.len() <= MAX_BYTES);
                // The product refuses a result that is not UTF-8.
                if let Ok(json) = str::from_utf8(&json) {
                    let rows: Vec<Vec<&RawValue>> = serde_json::from_str(json).unwrap();
                    assert_eq!(rows.len(), count as usize);
                }
            }
        }
    }
});

/// Whether the client would spend its time on deriving a key.
fn is_slow(step: &[u8]) -> bool {
    let cost = parameters(&String::from_utf8_lossy(step));
    cost.is_some_and(|(_, iterations)| (17..=1_000_000).contains(&iterations))
}

/// The salt and the iteration count in a challenge.
fn parameters(challenge: &str) -> Option<(Vec<u8>, u32)> {
    let (salt, iterations) = challenge.split_once(",s=")?.1.split_once(",i=")?;
    Some((BASE64.decode(salt).ok()?, iterations.parse().ok()?))
}

#[derive(Default)]
struct Server {
    received: String,
    challenge: String,
    has_proved: bool,
}

impl Server {
    fn step(&mut self, step: &[u8]) -> Vec<u8> {
        match step {
            [] => Vec::new(),
            [b'!', bytes @ ..] => bytes.into(),
            [b'>', list @ ..] => frame(b'R', &[&[0, 0, 0, 10], list].concat()),
            [b'?', rest @ ..] => {
                let Some(nonce) = self.nonce() else { return Vec::new() };
                self.challenge = format!("r={nonce}{}", String::from_utf8_lossy(rest));
                frame(b'R', format!("\0\0\0\x0b{}", self.challenge).as_bytes())
            }
            [b'='] => {
                let Some(proof) = self.proof() else { return Vec::new() };
                self.has_proved = true;
                frame(b'R', format!("\0\0\0\x0cv={proof}").as_bytes())
            }
            [b'@'] => {
                let echo = self.received.replace('\0', " ");
                frame(b'E', format!("SFATAL\0C28P01\0M{echo}\0\0").as_bytes())
            }
            [tag, body @ ..] => frame(*tag, body),
        }
    }

    fn nonce(&self) -> Option<&str> {
        self.received.split_once("n,,n=,r=")?.1.get(..24)
    }

    fn proof(&self) -> Option<String> {
        let (salt, iterations) = parameters(&self.challenge).filter(|(_, count)| *count <= 16)?;
        let (response, _) = self.received[self.received.find("c=biws,")?..].rsplit_once(",p=")?;
        let transcript = format!("n=,r={},{},{response}", self.nonce()?, self.challenge);
        let key = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(PASSWORD.as_bytes(), &salt, iterations);
        Some(BASE64.encode(hmac(&hmac(&key, "Server Key"), &transcript)))
    }
}

fn hmac(key: &[u8], text: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
}
