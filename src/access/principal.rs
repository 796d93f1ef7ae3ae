//! Whoever calls, as one snapshot knows them.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::credential::Credential;
use super::grants::{Grants, Role};
use super::quota::{Busy, Quota, Quotas};
use crate::base::names::PrincipalId;

pub struct Principal {
    pub id: PrincipalId,
    pub grants: Arc<Grants>,
    pub approve_writes: bool,
    /// What is missing from its context. It may then list its tools, and call none.
    pub lacks: Option<String>,
    pub(super) credential: Arc<Credential>,
    quota: Arc<Quota>,
}

impl Principal {
    pub(super) fn new(grants: Arc<Grants>, credential: Arc<Credential>, quotas: &Quotas) -> Self {
        let (mut context, mut lacks) = (Vec::new(), None);
        for (name, source) in grants.entry().iter().flat_map(|caller| &caller.context) {
            match credential.value(source) {
                Ok(value) => context.push((name.clone(), value)),
                Err(why) => {
                    lacks = Some(format!("{why}, with one line of at most 1024 bytes as {name}"))
                }
            }
        }
        let person = credential.person().map(|it| [it.issuer.clone(), it.subject.clone()]);
        let id = PrincipalId::new(&grants.name, person, context);
        let approve_writes = match &grants.role {
            Role::Local { approve_writes, .. } => *approve_writes,
            Role::Configured(caller, _) => caller.approve_writes,
            Role::Gateway { .. } => false,
        };
        Self {
            quota: quotas.of(id.without_context()),
            id,
            grants,
            approve_writes,
            lacks,
            credential,
        }
    }

    pub fn is_gateway(&self) -> bool {
        matches!(self.grants.role, Role::Gateway { .. })
    }

    /// The program through which a person has signed in, as the issuer knows it.
    pub fn client(&self) -> Option<&str> {
        self.credential.person()?.client()
    }

    /// Counts a call against the quota. The call is in flight until the result is dropped.
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, Busy> {
        self.quota.admit(self.grants.entry().and_then(|caller| caller.calls_per_minute))
    }
}
