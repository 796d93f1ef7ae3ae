//! Admission: a call is tied to the configuration under which it will run from start to end.

use std::sync::Arc;

use crate::access::Principal;
use crate::base::names::PrincipalId;
use crate::server::{Server, Snapshot};
use crate::tools::Tool;

/// Proof that a caller has a tool. A later swap of the snapshot changes none of the three.
pub struct Admission {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) caller: Arc<Principal>,
    pub(super) tool: Arc<Tool>,
}

impl Admission {
    /// `None` both for a tool that does not exist and for one that the caller may not use. The
    /// caller is looked up anew, since a client on stdio may be older than the snapshot.
    pub fn to_tool(server: &Server, caller: &PrincipalId, name: &str) -> Option<Self> {
        let snapshot = server.snapshot();
        let caller = snapshot.access.principal(caller)?.clone();
        let tool = snapshot.tools_of(&caller).find(|tool| tool.name == name)?.clone();
        Some(Self { snapshot, caller, tool })
    }

    /// The call has yet to be counted against this caller's quota, by [`Principal::admit`].
    pub fn caller(&self) -> &Principal {
        &self.caller
    }
}
