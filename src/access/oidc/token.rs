//! Reads a JSON Web Token, and judges its claims in the dialects of the common issuers.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::access::denial::{Denial, Sender};
use crate::base::refusal::Refusal;
use crate::config::Oidc;

const LONGEST: usize = 16 << 10;
const LONGEST_SUBJECT: usize = 255;
/// How far the issuer's clock may be from ours, in seconds.
const SLACK: f64 = 30.0;
/// Where the standard, Auth0 and Keycloak, Okta, and Entra's first version name the client.
const CLIENT_CLAIMS: [&str; 4] = ["client_id", "azp", "cid", "appid"];
/// These ask the issuer for facts about the person, and some issuers leave them out of a token for an API.
const IDENTITY_SCOPES: [&str; 5] = ["openid", "profile", "email", "address", "phone"];

/// Nothing in it can be trusted until its signature has been checked.
pub struct Token<'t> {
    pub algorithm: String,
    pub key_id: Option<String>,
    pub signed: &'t str,
    pub signature: Vec<u8>,
    claims: Value,
}

/// Someone who has signed in.
pub struct Person {
    pub issuer: String,
    pub subject: String,
    claims: Value,
}

fn require(holds: bool, why: &'static str) -> Result<(), Denial> {
    if holds { Ok(()) } else { Err(Denial::bad_token(why)) }
}

/// The texts of a claim that is one text or a list of them.
fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    claim
        .as_array()
        .map_or(std::slice::from_ref(claim), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

impl<'t> Token<'t> {
    /// A header may name a key's address or hold a key. Those are ignored, since anybody can write them.
    pub fn parse(text: &'t str, settings: &Oidc) -> Result<Self, Denial> {
        require(text.len() <= LONGEST, "the token is over 16 KiB")?;
        let parts = || {
            let (signed, signature) = text.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            let json =
                |part| serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
            Some((signed, json(header)?, json(claims)?, URL_SAFE_NO_PAD.decode(signature).ok()?))
        };
        let (signed, header, claims, signature) =
            parts().ok_or(Denial::bad_token("the token is neither known nor a JWT"))?;
        let kind = header["typ"].as_str().unwrap_or("jwt").to_ascii_lowercase();
        let is_plain = matches!(&*kind, "jwt" | "at+jwt" | "application/at+jwt")
            && header.get("crit").is_none();
        require(is_plain, "the token is no plain access token")?;
        require(!signature.is_empty(), "the token is not signed")?;
        require(claims["iss"] == *settings.issuer, "the token's iss is not oidc.issuer")?;
        let [algorithm, key_id] = ["alg", "kid"].map(|key| header[key].as_str().map(String::from));
        Ok(Self { algorithm: algorithm.unwrap_or_default(), key_id, signed, signature, claims })
    }

    /// For a token whose signature holds. `now` is in seconds since 1970.
    pub fn into_person(self, settings: &Oidc, now: i64) -> Result<Person, Denial> {
        let mut person =
            Person { issuer: settings.issuer.clone(), subject: String::new(), claims: self.claims };
        let subject = person.claim(&settings.person_claim).and_then(Value::as_str);
        person.subject =
            subject.filter(|it| it.len() <= LONGEST_SUBJECT).unwrap_or_default().into();
        match person.check(settings, now as f64) {
            Ok(()) => Ok(person),
            Err(denial) => Err(denial.of(person.sender())),
        }
    }
}

impl Person {
    fn check(&self, settings: &Oidc, now: f64) -> Result<(), Denial> {
        let claims = &self.claims;
        // Unless it is bound to a resource, Cognito's access token has no audience but its client.
        let is_unbound = claims.get("aud").is_none() && claims["token_use"] == "access";
        let mut audiences = texts(&claims[if is_unbound { "client_id" } else { "aud" }]);
        let is_ours =
            audiences.any(|audience| settings.audiences.iter().any(|own| own == audience));
        drop(audiences);
        require(is_ours, "the token's aud is not oidc.audience")?;
        require(
            claims["exp"].as_f64().is_some_and(|end| now < end + SLACK),
            "the token has expired",
        )?;
        let has_begun = |start: &Value| start.as_f64().is_some_and(|start| now + SLACK >= start);
        require(claims.get("nbf").is_none_or(has_begun), "the token is not valid yet")?;

        // An ID token can have our audience too, where one registration is both client and API. It says
        // so, or else it names neither a scope nor a client.
        let is_for_access =
            ["scope", "scp"].iter().chain(&CLIENT_CLAIMS).any(|key| claims.get(key).is_some());
        let is_id =
            claims["token_use"] == "id" || claims["typ"] == "ID" || claims.get("at_hash").is_some();
        require(is_for_access && !is_id, "the token is an ID token, and no access token")?;
        let held = Vec::from_iter(
            texts(&claims["scope"]).chain(texts(&claims["scp"])).flat_map(|all| all.split(' ')),
        );
        let is_held = |scope: &str| {
            // Entra is asked for `api://app/read`, and writes `read`. For `api://app/.default` it writes
            // whichever scopes the client has.
            let short = scope.rsplit_once('/').filter(|_| claims.get("tid").is_some());
            let short = short.map(|(_, short)| short);
            let is_unrepeated = IDENTITY_SCOPES.contains(&scope) || short == Some(".default");
            held.contains(&scope)
                || short.is_some_and(|short| held.contains(&short))
                || is_unrepeated && !held.is_empty()
        };
        if !settings.access_scopes().into_iter().all(is_held) {
            return Err(Denial::new(Refusal::Scope, "the token lacks a scope"));
        }
        require(!self.subject.is_empty(), "the token names no person")
    }

    pub fn claim(&self, path: &[String]) -> Option<&Value> {
        path.iter().try_fold(&self.claims, |within, key| within.get(key))
    }

    pub fn is_in(&self, groups_claim: &[String], groups: &[String]) -> bool {
        self.claim(groups_claim)
            .into_iter()
            .flat_map(texts)
            .any(|own| groups.iter().any(|it| it == own))
    }

    /// Names the cause where the token could not have matched any group.
    pub fn why_no_caller(&self, groups_claim: &[String]) -> &'static str {
        let is_elsewhere = |name: &String| self.claims["_claim_names"].get(name).is_some();
        if self.claim(groups_claim).is_some() {
            "the person has signed in, but no caller in access.yaml has their group or subject"
        } else if groups_claim.first().is_some_and(is_elsewhere) || self.claims["hasgroups"] == true
        {
            "the person has signed in, but no caller matches, since the issuer has left their groups out of \
             the token (_claim_names or hasgroups), as Entra ID does for someone in too many. Use app roles \
             with groups_claim: roles, or have it send only the groups that are assigned to the application"
        } else {
            "the person has signed in, but no caller in access.yaml has their subject, and their token lacks \
             the claim that oidc.groups_claim names"
        }
    }

    pub(in crate::access) fn sender(&self) -> Sender {
        let person = Some(self.subject.clone()).filter(|subject| !subject.is_empty());
        Sender { caller: String::new(), person, client: self.client().map(String::from) }
    }

    pub fn client(&self) -> Option<&str> {
        CLIENT_CLAIMS.iter().find_map(|key| self.claims[key].as_str())
    }
}
