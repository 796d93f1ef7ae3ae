//! What a caller may use, and under which terms. All the people who sign in as it share this.

use crate::base::limits::Limits;
use crate::config::Caller;

pub struct Grants {
    pub(super) name: String,
    pub(super) role: Role,
}

pub(super) enum Role {
    /// Whoever has started a server without files.
    Local { approve_writes: bool, tools: Option<Vec<String>> },
    /// With the limits of server.yaml.
    Configured(Box<Caller>, Limits),
    /// All the agents behind a gateway, which this server cannot tell apart.
    Gateway { only_tool: Option<&'static str> },
}

impl Grants {
    pub(super) fn entry(&self) -> Option<&Caller> {
        if let Role::Configured(caller, _) = &self.role { Some(caller) } else { None }
    }

    pub fn has_tool(&self, name: &str) -> bool {
        match &self.role {
            Role::Local { tools, .. } => {
                tools.as_ref().is_none_or(|it| it.iter().any(|tool| tool == name))
            }
            Role::Configured(caller, _) => caller.tools.iter().any(|tool| tool == name),
            Role::Gateway { only_tool } => only_tool.is_none_or(|tool| tool == name),
        }
    }

    /// A gateway's listing token opens a built-in tool, and never a catalog tool that has taken its name.
    pub fn may_have_catalog_tools(&self) -> bool {
        !matches!(self.role, Role::Gateway { only_tool: Some(_) })
    }

    pub fn has_database(&self, name: &str) -> bool {
        self.entry().is_none_or(|caller| caller.databases.iter().any(|known| known == name))
    }

    /// The login that serves this caller where a tool names `login`.
    pub fn login<'a>(&'a self, login: &'a str) -> &'a str {
        self.entry().map_or(login, |caller| caller.login(login))
    }

    /// Its own limits, if it has any, and the usual ones.
    pub fn limits(&self) -> Option<(Limits, Limits)> {
        let Role::Configured(caller, usual) = &self.role else { return None };
        Some((caller.limits?, *usual))
    }
}
