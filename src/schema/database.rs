//! A configured database: its logins' pools, and what the start checks learnt about it.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use crate::base::changes::Changes;
use crate::base::random::hex;
use crate::base::recheck::Recheck;
use crate::config;
use crate::db::Pool;
use crate::schema::map::cache::Maps;

pub struct Database {
    pub settings: config::Database,
    pub logins: Vec<PooledLogin>,
    /// Empty until the checks have passed. No call runs before that.
    pub verified: OnceCell<Verified>,
}

pub struct PooledLogin {
    /// `read`, `write` or extra ones.
    pub names: Vec<String>,
    pub pool: Arc<Pool>,
    /// What discovery has learnt on it.
    pub maps: Maps,
    /// Whether it still has no way to the columns of its `must_not_read`.
    pub must_not_read: Recheck,
    /// Known from the first listing on.
    pub is_made_by_setup: std::sync::OnceLock<bool>,
}

#[derive(Default)]
pub struct Verified {
    /// Why the free SQL tools are refused, where that does not refuse the whole database.
    pub free_sql_refusal: Option<String>,
    /// A login has a superuser's reach that the operator has not allowed, so table tools do not
    /// read the system's schemas, where it could find password hashes.
    pub hides_system_schemas: bool,
    /// For each catalog tool, the base type of each parameter.
    pub parameter_types: HashMap<String, Vec<String>>,
    pub absent_tables: Vec<AbsentTable>,
    pub role_uses: Vec<RoleUse>,
}

/// An item of a caller's `tables` that a database lacks.
pub struct AbsentTable {
    pub caller: String,
    /// How many databases the caller has. One of the others may hold the table.
    pub databases: usize,
    pub table: String,
    pub nearest: Option<String>,
}

/// A caller has tools that run as a Postgres role.
pub struct RoleUse {
    /// Tells the role from one of the same name on another server.
    pub server: String,
    pub role: String,
    pub login: String,
    /// `None` is everyone behind a gateway.
    pub caller: Option<String>,
    /// The caller stands for several people or tenants.
    pub is_many: bool,
    pub has_context: bool,
    /// The most that its free SQL may change there, if it has any.
    pub free_sql: Option<Changes>,
}

impl Database {
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub fn pool(&self, login: &str) -> Option<&Arc<Pool>> {
        let found = self.logins.iter().find(|known| known.names.iter().any(|name| name == login));
        found.map(|login| &login.pool)
    }

    /// A digest of the hosts, the ports and the name by which writes reach this database.
    pub fn address(&self) -> String {
        self.digest(true)
    }

    /// A digest of those hosts and ports alone.
    pub fn endpoints(&self) -> String {
        self.digest(false)
    }

    fn digest(&self, with_name: bool) -> String {
        let config = self.pool("write").unwrap_or(&self.logins[0].pool).login.config();
        let mut endpoints = Vec::from_iter(config.endpoints());
        endpoints.sort();
        let name = with_name.then(|| config.database());
        hex(&Sha256::digest(json!([endpoints, name]).to_string())[..16])
    }

    pub fn pools(&self) -> Vec<Arc<Pool>> {
        self.logins.iter().map(|login| login.pool.clone()).collect()
    }
}
