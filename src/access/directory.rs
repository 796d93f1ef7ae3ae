//! The principals of one snapshot, and the tokens by which they are known.

use std::sync::Arc;

use adaptive_pg_wire::Secret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::grants::Grants;
use super::principal::{Principal, Represents};
use super::quota::Quotas;
use crate::base::names::PrincipalId;
use crate::config::{Mode, TokenHash};

/// The one tool of a gateway's listing token.
const LISTING_TOOL: &str = "list_databases";

pub fn hash(token: &Secret) -> TokenHash {
    TokenHash(Sha256::digest(token.expose()).into())
}

pub struct Access {
    known: Vec<Known>,
}

struct Known {
    principal: Arc<Principal>,
    /// Empty only for the principal of [`Mode::Local`].
    tokens: Vec<TokenHash>,
}

impl Access {
    pub fn new(mode: &Mode, quotas: &Quotas) -> Self {
        let known = |principal, tokens: &[TokenHash]| Known {
            principal: Arc::new(principal),
            tokens: tokens.to_vec(),
        };
        let known = match mode {
            &Mode::Local { approve_writes } => {
                let mut local = Principal::new("local", Represents::OneAgent, Grants::ALL, quotas);
                local.approve_writes = approve_writes;
                vec![known(local, &[])]
            }
            Mode::Standalone { callers } => callers
                .iter()
                .map(|caller| known(Principal::configured(caller, quotas), &[caller.token]))
                .collect(),
            Mode::Straza { gateway_tokens, listing_tokens } => {
                let listing = Grants { tools: Some(vec![LISTING_TOOL.into()]), ..Grants::ALL };
                [
                    ("straza", Grants::ALL, gateway_tokens),
                    ("straza-listing", listing, listing_tokens),
                ]
                .into_iter()
                .filter(|(_, _, tokens)| !tokens.is_empty())
                .map(|(name, grants, tokens)| {
                    known(Principal::new(name, Represents::Gateway, grants, quotas), tokens)
                })
                .collect()
            }
        };
        Self { known }
    }

    pub fn principals(&self) -> impl Iterator<Item = &Arc<Principal>> {
        self.known.iter().map(|known| &known.principal)
    }

    pub fn principal(&self, id: &PrincipalId) -> Option<&Arc<Principal>> {
        self.principals().find(|principal| principal.id == *id)
    }

    /// The principal that needs no token, which only [`Mode::Local`] has.
    pub fn local(&self) -> Option<Arc<Principal>> {
        self.known.iter().find(|known| known.tokens.is_empty()).map(|known| known.principal.clone())
    }

    /// Compares with every hash in constant time, so the time taken shows nothing of any token.
    pub fn authenticate(&self, token: &Secret) -> Option<Arc<Principal>> {
        let presented = hash(token);
        let mut found = None;
        for Known { principal, tokens } in &self.known {
            for token in tokens {
                if bool::from(token.0.ct_eq(&presented.0)) {
                    found = Some(principal);
                }
            }
        }
        found.cloned()
    }
}
