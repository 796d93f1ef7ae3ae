//! Whoever calls, as one snapshot knows them.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

use super::grants::Grants;
use super::quota::{Busy, Quota, Quotas};
use crate::base::names::PrincipalId;
use crate::config;

pub struct Principal {
    pub id: PrincipalId,
    pub name: String,
    pub grants: Grants,
    pub approve_writes: bool,
    represents: Represents,
    calls_per_minute: Option<u32>,
    quota: Arc<Quota>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Represents {
    OneAgent,
    /// All the agents behind a gateway, which this server cannot tell apart.
    Gateway,
}

impl Principal {
    pub(super) fn new(name: &str, represents: Represents, grants: Grants, quotas: &Quotas) -> Self {
        let id = PrincipalId::new(name);
        Self {
            quota: quotas.of(&id),
            id,
            name: name.into(),
            grants,
            approve_writes: false,
            represents,
            calls_per_minute: None,
        }
    }

    pub(super) fn configured(caller: &config::Caller, quotas: &Quotas) -> Self {
        let grants = Grants {
            tools: Some(caller.tools.clone()),
            databases: Some(caller.databases.clone()),
            tables: caller.tables.clone(),
        };
        Self {
            approve_writes: caller.approve_writes,
            calls_per_minute: caller.calls_per_minute,
            ..Self::new(&caller.name, Represents::OneAgent, grants, quotas)
        }
    }

    pub fn is_gateway(&self) -> bool {
        self.represents == Represents::Gateway
    }

    /// Counts a call against the quota. The call is in flight until the result is dropped.
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, Busy> {
        self.quota.admit(self.calls_per_minute)
    }
}
