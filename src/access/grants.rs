//! The tools, databases and tables that a principal may use.

use crate::base::names::TableName;

/// In each list, `None` stands for all.
pub struct Grants {
    pub(super) tools: Option<Vec<String>>,
    pub(super) databases: Option<Vec<String>>,
    pub(super) tables: Option<Vec<TableName>>,
}

impl Grants {
    pub(super) const ALL: Self = Self { tools: None, databases: None, tables: None };

    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == name))
    }

    pub fn has_database(&self, name: &str) -> bool {
        self.databases.as_ref().is_none_or(|names| names.iter().any(|known| known == name))
    }
}
