//! An issuer's public keys. ring checks every signature.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{
    self as algorithms, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm,
};
use serde_json::Value;

use super::token::Token;

/// A token without `kid` is tried against each.
const MOST: usize = 100;

pub struct Keys(Vec<Key>);

struct Key {
    id: Option<String>,
    /// The only one that it may be used with, if it names one.
    algorithm: Option<String>,
    material: Material,
}

enum Material {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// With the name of the one algorithm that fits its curve.
    Point(&'static str, UnparsedPublicKey<Vec<u8>>),
}

impl Keys {
    /// Reads a JWK Set. A key of an unknown kind, or for encryption, is skipped.
    pub fn parse(set: &Value) -> Option<Self> {
        let keys = Vec::from_iter(set["keys"].as_array()?.iter().filter_map(Key::parse).take(MOST));
        (!keys.is_empty()).then_some(Self(keys))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn have_signed(&self, token: &Token) -> bool {
        self.0.iter().any(|key| key.is_for(token) && key.has_signed(token))
    }
}

impl Key {
    fn parse(key: &Value) -> Option<Self> {
        let bytes =
            |name: &str| URL_SAFE_NO_PAD.decode(key[name].as_str()?.trim_end_matches('=')).ok();
        // Some issuers write a number with a leading zero, which ring refuses.
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|&byte| byte == 0).collect());
        let point = |name, algorithm: &'static dyn VerificationAlgorithm, bytes| {
            Material::Point(name, UnparsedPublicKey::new(algorithm, bytes))
        };
        let uncompressed = || Some([vec![4], bytes("x")?, bytes("y")?].concat());
        let material = match (key["kty"].as_str()?, key["crv"].as_str()) {
            _ if key.get("use").is_some_and(|purpose| purpose != "sig") => return None,
            ("RSA", _) => {
                Material::Rsa(RsaPublicKeyComponents { n: number("n")?, e: number("e")? })
            }
            ("EC", Some("P-256")) => {
                point("ES256", &algorithms::ECDSA_P256_SHA256_FIXED, uncompressed()?)
            }
            ("EC", Some("P-384")) => {
                point("ES384", &algorithms::ECDSA_P384_SHA384_FIXED, uncompressed()?)
            }
            ("OKP", Some("Ed25519")) => point("EdDSA", &algorithms::ED25519, bytes("x")?),
            _ => return None,
        };
        let [id, algorithm] = ["kid", "alg"].map(|name| key[name].as_str().map(String::from));
        Some(Self { id, algorithm, material })
    }

    fn is_for(&self, token: &Token) -> bool {
        token.key_id.is_none() || token.key_id == self.id
    }

    /// The key decides which algorithms there are. `none` and those with a shared secret are never among them.
    fn has_signed(&self, Token { algorithm, signed, signature, .. }: &Token) -> bool {
        let algorithm = usual_name(algorithm);
        if self.algorithm.as_ref().is_some_and(|only| usual_name(only) != algorithm) {
            return false;
        }
        match &self.material {
            Material::Point(name, key) => {
                *name == algorithm && key.verify(signed.as_bytes(), signature).is_ok()
            }
            Material::Rsa(key) => {
                let padding = match algorithm {
                    "RS256" => &algorithms::RSA_PKCS1_2048_8192_SHA256,
                    "RS384" => &algorithms::RSA_PKCS1_2048_8192_SHA384,
                    "RS512" => &algorithms::RSA_PKCS1_2048_8192_SHA512,
                    "PS256" => &algorithms::RSA_PSS_2048_8192_SHA256,
                    "PS384" => &algorithms::RSA_PSS_2048_8192_SHA384,
                    "PS512" => &algorithms::RSA_PSS_2048_8192_SHA512,
                    _ => return false,
                };
                key.verify(padding, signed.as_bytes(), signature).is_ok()
            }
        }
    }
}

/// RFC 9864 calls EdDSA on the curve Ed25519 by the curve's name.
fn usual_name(algorithm: &str) -> &str {
    if algorithm == "Ed25519" { "EdDSA" } else { algorithm }
}
