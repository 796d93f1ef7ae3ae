//! The names by which layers refer to a table and to whoever calls.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::random;
use super::text::sql_name;

/// A table, in the case that Postgres stores. It is read from a list of its two parts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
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

/// An item of a caller's `shared`: a relation or function, or with no name the relations of a schema.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct SharedName {
    pub schema: String,
    pub name: Option<String>,
}

/// As access.yaml takes it.
impl fmt::Display for SharedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |name: &str| match name.contains(['.', '"', '*']) {
            true => sql_name(name),
            false => name.into(),
        };
        write!(f, "{}.{}", part(&self.schema), self.name.as_deref().map_or("*".into(), part))
    }
}

/// Whoever calls: a caller, the person who has signed in as it, and the context of the call. It stays the
/// same when the configuration is loaded again, so that running calls, reused backends, records and
/// exports stay with their owner.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PrincipalId(Arc<Parts>);

#[derive(PartialEq, Eq, Hash)]
struct Parts {
    caller: String,
    /// The issuer, and its name for the person.
    person: Option<[String; 2]>,
    context: Settings,
}

/// Names with their values.
pub type Settings = Vec<(String, String)>;

impl PrincipalId {
    pub fn new(caller: &str, person: Option<[String; 2]>, context: Settings) -> Self {
        Self(Arc::new(Parts { caller: caller.into(), person, context }))
    }

    pub fn caller(&self) -> &str {
        &self.0.caller
    }

    pub fn person(&self) -> Option<&str> {
        self.0.person.as_ref().map(|[_, subject]| subject.as_str())
    }

    pub fn context(&self) -> &Settings {
        &self.0.context
    }

    /// Whom a quota is for. Were the context a part of that, a caller could get more by naming other tenants.
    pub fn without_context(&self) -> Self {
        match self.0.context.is_empty() {
            true => self.clone(),
            false => Self::new(self.caller(), self.0.person.clone(), Vec::new()),
        }
    }

    /// A name for a folder that holds what belongs to it. `within` tells its folders apart.
    pub fn folder_name(&self, within: &[&str]) -> String {
        let Parts { caller, person, context } = &*self.0;
        let parts = serde_json::json!([caller, person, context, within]);
        random::hex(&Sha256::digest(parts.to_string())[..16])
    }

    pub fn is_folder_name(name: &str) -> bool {
        name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

pub fn is_system_schema(name: &str) -> bool {
    name.starts_with("pg_") || name == "information_schema"
}
