//! Admission: a call is tied to the configuration under which it will run from start to end.

use std::sync::Arc;

use crate::access::Principal;
use crate::server::Snapshot;
use crate::tools::Tool;

/// Proof that a caller has a tool. A later swap of the snapshot changes none of the three.
pub struct Admission {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) caller: Arc<Principal>,
    pub(super) tool: Arc<Tool>,
}

impl Admission {
    /// `None` both for a tool that does not exist and for one that the caller may not use. The caller
    /// has to be one of this snapshot.
    pub fn to_tool(snapshot: &Arc<Snapshot>, caller: &Arc<Principal>, name: &str) -> Option<Self> {
        let tool = snapshot.tools_of(caller).find(|tool| tool.name == name)?.clone();
        Some(Self { snapshot: snapshot.clone(), caller: caller.clone(), tool })
    }

    /// The call has yet to be counted against this caller's quota, by [`Principal::admit`].
    pub fn caller(&self) -> &Principal {
        &self.caller
    }

    /// A text that changes with who calls, and with what the tool would do for them.
    pub fn version(&self) -> String {
        self.tool.version(&self.caller)
    }

    /// Whether its caller still has its tool and this database.
    pub fn is_granted_under(&self, later: &Arc<Snapshot>, database: &str) -> bool {
        let caller =
            later.access.renew(&self.caller).ok().filter(|it| it.grants.has_database(database));
        caller.is_some_and(|caller| Self::to_tool(later, &caller, &self.tool.name).is_some())
    }

    /// Whether the same call would be admitted under a later snapshot, and do the same.
    pub fn holds_under(&self, later: &Arc<Snapshot>) -> bool {
        let caller = later.access.renew(&self.caller).ok();
        let again = caller.and_then(|caller| Self::to_tool(later, &caller, &self.tool.name));
        again.is_some_and(|again| again.version() == self.version())
    }
}
