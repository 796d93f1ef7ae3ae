//! The names by which layers refer to a table and to whoever calls.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::random;

/// A table, in the case that Postgres stores. It is read from a list of its two parts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

impl TableName {
    pub fn new(schema: impl Into<String>, table: impl Into<String>) -> Self {
        Self { schema: schema.into(), table: table.into() }
    }

    /// Stands for all the tables that a caller may not see.
    pub fn others() -> Self {
        Self::new("", "(other tables)")
    }

    /// This name if it is among the `visible` ones, and otherwise [`TableName::others`].
    /// `None` makes every table visible.
    pub fn within(&self, visible: Option<&[Self]>) -> Self {
        match visible.is_none_or(|visible| visible.contains(self)) {
            true => self.clone(),
            false => Self::others(),
        }
    }
}

/// For people to read. The parts are not quoted, so this is no SQL.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.schema.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.schema, self.table)
    }
}

/// Whoever calls. It stays the same when the configuration is loaded again, so that quotas, running
/// calls and reused backends stay with their owner.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PrincipalId(Arc<str>);

impl PrincipalId {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    /// A name for a folder that holds what belongs to it. `within` tells its folders apart.
    pub fn folder_name(&self, within: &[&str]) -> String {
        let parts = [&[&*self.0], within].concat();
        random::hex(&Sha256::digest(serde_json::json!(parts).to_string())[..16])
    }

    pub fn is_folder_name(name: &str) -> bool {
        name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}
