//! No key set or token causes a panic, and no token that is made up passes for a signed one. One whose
//! claims pass is for our issuer, and names a person.
//!
//! Input: three lines, with a key set, a token's header and its claims. The whole is also tried as a token.
#![no_main]

use adaptive_pg_mcp::access::oidc::{Keys, Token};
use adaptive_pg_mcp::config::Oidc;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let settings = Oidc {
        issuer: "us".into(),
        audiences: vec!["db".into()],
        groups_claim: vec!["groups".into()],
        person_claim: vec!["sub".into()],
        scopes: vec!["api://db/read".into()],
        jwks: None,
        ca_file: None,
    };
    let mut lines = input.lines();
    let keys = lines.next().and_then(|set| Keys::parse(&serde_json::from_str(set).ok()?));
    let parts = lines.take(2).map(str::as_bytes).chain([&[7; 64][..]]);
    let built = Vec::from_iter(parts.map(|part| URL_SAFE_NO_PAD.encode(part))).join(".");
    for token in [input, &built].into_iter().flat_map(|text| Token::parse(text, &settings)) {
        assert!(!keys.as_ref().is_some_and(|keys| keys.have_signed(&token)));
        if let Ok(person) = token.into_person(&settings, 1000) {
            assert!(
                !person.subject.is_empty()
                    && person.claim(&["iss".into()]).is_some_and(|it| it == "us")
            );
            assert!(!person.is_in(&settings.groups_claim, &[]));
        }
    }
});
