//! A stand-in for an OpenID Connect issuer on loopback, which signs whatever claims it is given.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair, RsaPublicKeyComponents};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::config::Config;
use super::program::run;

pub const AUDIENCE: &str = "https://db.example.com/mcp";

static RSA: LazyLock<RsaKeyPair> = LazyLock::new(|| {
    let pem = run(Command::new("openssl").args(["genpkey", "-algorithm", "RSA"])).stdout;
    RsaKeyPair::from_pkcs8(
        PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).unwrap().secret_pkcs8_der(),
    )
    .unwrap()
});

pub struct Issuer {
    pub url: String,
    state: Arc<Mutex<State>>,
    /// The key `ec`, which it publishes only after [`Issuer::rotate`].
    next: EcdsaKeyPair,
}

struct State {
    keys: Value,
    is_down: bool,
    requests: usize,
}

impl Issuer {
    /// `path` ends its URL. It publishes the key `rsa`.
    pub fn new(path: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let RsaPublicKeyComponents::<Vec<u8>> { n, e } = RSA.public().into();
        let rsa = json!({"kty": "RSA", "kid": "rsa", "use": "sig", "n": BASE64.encode(n), "e": BASE64.encode(e)});
        let state = Arc::new(Mutex::new(State {
            keys: json!([{"kty": "unknown"}, rsa]),
            is_down: false,
            requests: 0,
        }));
        let (url, shared) = (format!("{origin}{path}"), state.clone());
        let metadata = json!({"issuer": url, "jwks_uri": format!("{origin}/keys")});
        let metadata_at =
            format!("GET {}/.well-known/openid-configuration ", path.trim_end_matches('/'));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = Vec::from_iter(
                    BufReader::new(&stream)
                        .lines()
                        .map_while(Result::ok)
                        .take_while(|it| !it.is_empty()),
                );
                let mut state = shared.lock().unwrap();
                state.requests += 1;
                let (status, body) = match head.concat() {
                    _ if state.is_down => (503, Value::Null),
                    head if head.starts_with(&metadata_at) => (200, metadata.clone()),
                    head if head.starts_with("GET /keys ") => (200, json!({"keys": state.keys})),
                    _ => (404, Value::Null),
                };
                let _ = write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}");
            }
        });
        let (curve, random) = (&signature::ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
        let next = EcdsaKeyPair::generate_pkcs8(curve, &random).unwrap();
        Self { url, state, next: EcdsaKeyPair::from_pkcs8(curve, next.as_ref(), &random).unwrap() }
    }

    /// Adds the caller `staff`, with the tester's entry as it is now, for the group `data`.
    pub fn trusted_by(&self, config: Config) -> Config {
        let mut config =
            config.other_caller("staff").set("public_url", AUDIENCE).set("oidc.issuer", &*self.url);
        let staff = config.access["callers"].as_array_mut().unwrap().last_mut().unwrap();
        staff.as_object_mut().unwrap().remove("token_sha256");
        staff["oidc"] = json!({"groups": ["data"]});
        config
    }

    /// Publishes the key `ec` in place of `rsa`.
    pub fn rotate(&self) {
        let (x, y) = self.next.public_key().as_ref()[1..].split_at(32);
        let key = json!({"kty": "EC", "crv": "P-256", "kid": "ec", "x": BASE64.encode(x), "y": BASE64.encode(y)});
        self.state.lock().unwrap().keys = json!([key]);
    }

    pub fn keys(&self) -> String {
        json!({"keys": self.state.lock().unwrap().keys}).to_string()
    }

    pub fn set_down(&self, is_down: bool) {
        self.state.lock().unwrap().is_down = is_down;
    }

    pub fn requests(&self) -> usize {
        self.state.lock().unwrap().requests
    }

    /// A good token for `ada` in the group `data`, apart from `changes`. A null removes its claim.
    pub fn token(&self, changes: Value) -> String {
        self.sign(json!({"alg": "RS256", "kid": "rsa", "typ": "at+jwt"}), changes)
    }

    pub fn sign(&self, header: Value, changes: Value) -> String {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let mut claims = json!({"iss": self.url, "aud": AUDIENCE, "sub": "ada", "groups": ["data"], "client_id": "chat", "exp": now + 3600});
        let all = claims.as_object_mut().unwrap();
        all.extend(changes.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        let signed = [&header, &claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let (random, mut signature) = (SystemRandom::new(), vec![0; RSA.public().modulus_len()]);
        match header["alg"].as_str().unwrap() {
            "ES256" => {
                signature = self.next.sign(&random, signed.as_bytes()).unwrap().as_ref().into()
            }
            "PS256" => RSA
                .sign(&signature::RSA_PSS_SHA256, &random, signed.as_bytes(), &mut signature)
                .unwrap(),
            _ => RSA
                .sign(&signature::RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature)
                .unwrap(),
        }
        format!("{signed}.{}", BASE64.encode(signature))
    }
}
