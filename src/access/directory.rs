//! The callers of one snapshot, and the tokens by which they are known.

use std::sync::Arc;

use adaptive_pg_wire::Secret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::credential::{Credential, Shown};
use super::denial::{Denial, Sender};
use super::grants::{Grants, Role};
use super::narrowing;
use super::oidc::Issuer;
use super::principal::Principal;
use super::quota::Quotas;
use crate::base::calendar;
use crate::base::limits::Limits;
use crate::base::names::Settings;
use crate::base::refusal::Refusal;
use crate::config::{Config, ContextSource, Mode, Proof, TokenHash};

/// The one tool of a gateway's listing token.
const LISTING_TOOL: &str = "list_databases";

const UNKNOWN: Denial = Denial::bad_token("the token is not known");

pub fn hash(token: &Secret) -> TokenHash {
    TokenHash(Sha256::digest(token.expose()).into())
}

#[derive(Clone)]
pub struct Access {
    /// In the order of access.yaml.
    callers: Vec<Arc<Grants>>,
    /// Each with the index of its caller.
    tokens: Vec<(TokenHash, usize)>,
    pub issuer: Option<Arc<Issuer>>,
    /// The headers that any caller's context is taken from.
    pub headers: Vec<String>,
    quotas: Arc<Quotas>,
    /// Those of server.yaml.
    pub limits: Limits,
    /// The callers of a newer file, whose reload has not passed. A sender gets only what both grant.
    ceiling: Option<Arc<Self>>,
}

impl Access {
    /// An issuer whose settings are the same as `before` keeps its keys.
    pub fn new(config: &Config, quotas: Arc<Quotas>, before: Option<&Self>) -> Self {
        let issuer = config.site.oidc.as_ref().map(|settings| {
            let known =
                before.and_then(|it| it.issuer.clone()).filter(|it| it.settings == *settings);
            known.unwrap_or_else(|| Issuer::new(settings.clone()))
        });
        Self::of_mode(&config.mode, config.limits, issuer, quotas)
    }

    /// The same callers, less whatever `newer` does not grant. It replaces any earlier narrowing.
    pub fn narrowed_to(&self, newer: &Mode) -> Self {
        let ceiling = Self::of_mode(newer, self.limits, self.issuer.clone(), self.quotas.clone());
        Self { ceiling: Some(Arc::new(ceiling)), ..self.clone() }
    }

    fn of_mode(
        mode: &Mode,
        limits: Limits,
        issuer: Option<Arc<Issuer>>,
        quotas: Arc<Quotas>,
    ) -> Self {
        let (callers, tokens, headers) = Default::default();
        let mut access = Self { callers, tokens, issuer, headers, quotas, limits, ceiling: None };
        match mode {
            &Mode::Local { approve_writes, ref tools } => {
                access.add("local", Role::Local { approve_writes, tools: tools.clone() }, &[])
            }
            Mode::Standalone { callers } => {
                for caller in callers {
                    let token =
                        if let Proof::Token(token) = caller.proof { Some(token) } else { None };
                    access.add(
                        &caller.name,
                        Role::Configured(Box::new(caller.clone()), limits),
                        token.as_slice(),
                    );
                    for (_, source) in &caller.context {
                        if let ContextSource::Header(name) = source
                            && !access.headers.contains(name)
                        {
                            access.headers.push(name.clone());
                        }
                    }
                }
            }
            Mode::Straza { gateway_tokens, listing_tokens } => {
                access.add("straza", Role::Gateway { only_tool: None }, gateway_tokens);
                if !listing_tokens.is_empty() {
                    access.add(
                        "straza-listing",
                        Role::Gateway { only_tool: Some(LISTING_TOOL) },
                        listing_tokens,
                    );
                }
            }
        }
        access
    }

    fn add(&mut self, name: &str, role: Role, tokens: &[TokenHash]) {
        self.tokens.extend(tokens.iter().map(|&token| (token, self.callers.len())));
        self.callers.push(Arc::new(Grants { name: name.into(), role }));
    }

    /// Whether more than one caller or person may use the database.
    pub fn is_shared(&self, database: &str) -> bool {
        let users = self.callers.iter().filter(|grants| grants.has_database(database));
        let signs_in = |grants: &Arc<Grants>| {
            matches!(grants.entry().map(|it| &it.proof), Some(Proof::SignIn { .. }))
        };
        users.clone().count() > 1 || users.into_iter().any(signs_in)
    }

    /// Whether each caller that has a database was there `before`, just as it is now.
    pub fn only_revokes(&self, before: &Self) -> bool {
        let mut callers = self.callers.iter().filter_map(|grants| grants.entry());
        callers.all(|caller| {
            caller.databases.is_empty()
                || before.callers.iter().any(|it| it.entry() == Some(caller))
        })
    }

    /// Whether everybody has to sign in, and no token of the issuer can be checked.
    pub fn waits_for_keys(&self) -> bool {
        self.tokens.is_empty() && self.issuer.as_ref().is_some_and(Issuer::lacks_keys)
    }

    /// The principal that needs no token, which only [`Mode::Local`] has.
    pub fn local(&self) -> Option<Arc<Principal>> {
        self.find(Arc::new(Credential { shown: Shown::Nothing, headers: Vec::new() })).ok()
    }

    /// For a static token. `headers` are the request's values of [`Access::headers`].
    pub fn by_token(&self, token: &Secret, headers: Settings) -> Result<Arc<Principal>, Denial> {
        self.find(Arc::new(Credential { shown: Shown::Token(hash(token)), headers }))
    }

    /// For a static token, or one from the issuer.
    pub async fn authenticate(
        &self,
        token: &Secret,
        headers: Settings,
    ) -> Result<Arc<Principal>, Denial> {
        match (self.by_token(token, headers.clone()), &self.issuer) {
            (Err(_), Some(issuer)) if token.expose().contains('.') => {
                let person = Box::pin(issuer.check(token.expose())).await?;
                self.find(Arc::new(Credential { shown: Shown::Person(person), headers }))
            }
            (found, _) => found,
        }
    }

    /// The same sender under this snapshot, which may be newer than the one that let it in.
    pub fn renew(&self, principal: &Arc<Principal>) -> Result<Arc<Principal>, Denial> {
        match self.callers.iter().any(|grants| Arc::ptr_eq(grants, &principal.grants))
            && !has_expired(&principal.grants)
            && self.ceiling.is_none()
        {
            true => Ok(principal.clone()),
            false => self.find(principal.credential.clone()),
        }
    }

    fn find(&self, credential: Arc<Credential>) -> Result<Arc<Principal>, Denial> {
        let running = self.grants_of(&credential)?;
        let newer = self.ceiling.as_ref().map(|it| it.grants_of(&credential)).transpose()?;
        let grants = match newer.map(|newer| (running.entry().zip(newer.entry()), newer)) {
            None => running.clone(),
            Some((Some((own, newer)), _)) => {
                let entry = narrowing::intersection(own, newer, self.limits);
                let role = Role::Configured(Box::new(entry), self.limits);
                Arc::new(Grants { name: running.name.clone(), role })
            }
            // A gateway's token counts only while it stays in the same list.
            Some((None, newer)) if newer.name == running.name => running.clone(),
            Some((None, _)) => return Err(UNKNOWN),
        };
        Ok(Arc::new(Principal::new(grants, credential, &self.quotas)))
    }

    fn grants_of(&self, credential: &Credential) -> Result<&Arc<Grants>, Denial> {
        let grants = match &credential.shown {
            Shown::Nothing => self
                .callers
                .iter()
                .find(|it| matches!(it.role, Role::Local { .. }))
                .ok_or(UNKNOWN)?,
            // Every hash is compared in constant time, so the time taken shows nothing of any token.
            Shown::Token(shown) => {
                let same = self.tokens.iter().filter(|(token, _)| token.0.ct_eq(&shown.0).into());
                &self.callers[same.fold(None, |_, (_, index)| Some(*index)).ok_or(UNKNOWN)?]
            }
            Shown::Person(person) => {
                let issuer = self
                    .issuer
                    .as_ref()
                    .filter(|it| it.settings.issuer == person.issuer)
                    .ok_or(UNKNOWN)?;
                let matches =
                    |grants: &&Arc<Grants>| match grants.entry().map(|caller| &caller.proof) {
                        Some(Proof::SignIn { groups, subjects }) => {
                            subjects.contains(&person.subject)
                                || person.is_in(&issuer.settings.groups_claim, groups)
                        }
                        _ => false,
                    };
                // Signing in again would not help, so an entry that has expired is passed over.
                let mut current = self.callers.iter().filter(|grants| !has_expired(grants));
                current.find(matches).ok_or_else(|| {
                    let why = person.why_no_caller(&issuer.settings.groups_claim);
                    Denial::new(Refusal::NoCaller, why).of(person.sender())
                })?
            }
        };
        if has_expired(grants) {
            let sender = Sender { caller: grants.name.clone(), ..Sender::default() };
            return Err(
                Denial::bad_token("the token has passed its date in access.yaml").of(sender)
            );
        }
        Ok(grants)
    }
}

fn has_expired(grants: &Grants) -> bool {
    grants.entry().and_then(|caller| caller.expires).is_some_and(|end| calendar::seconds() >= end)
}
