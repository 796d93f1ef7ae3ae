//! The pools of all snapshots. A login that has not changed keeps its pool, and so its connections.

use std::sync::{Arc, Mutex, Weak};

use crate::config::Dsn;
use crate::db::{ContextKey, Login, PasswordCommand, Pool, PoolRegistry, PoolSettings};

/// Everything that a pool is made from.
#[derive(PartialEq)]
pub struct PoolKey {
    /// `max_connections` holds for each configured login, so two of them never share a pool, even
    /// with the same connection string.
    pub database: String,
    pub login_names: Vec<String>,
    pub dsn: Dsn,
    pub password_command: Option<PasswordCommand>,
    pub context_key: Option<ContextKey>,
    pub settings: PoolSettings,
}

#[derive(Default)]
pub struct Pools {
    /// A pool ends with the last snapshot that uses it.
    by_key: Mutex<Vec<(PoolKey, Weak<Pool>)>>,
    registry: Arc<PoolRegistry>,
}

impl Pools {
    /// The pool of this key, which is made if no snapshot has it.
    pub fn of(&self, key: PoolKey) -> Arc<Pool> {
        let mut by_key = self.by_key.lock().unwrap();
        by_key.retain(|(_, pool)| pool.strong_count() > 0);
        let known = by_key
            .iter()
            .filter(|(known, _)| *known == key)
            .filter_map(|(_, pool)| pool.upgrade())
            .find(|it| !it.is_closed());
        known.unwrap_or_else(|| {
            let name = format!("database {}, login {}", key.database, key.login_names.join("/"));
            let login = Login::new(
                name,
                key.dsn.parsed.clone(),
                key.password_command.clone(),
                key.context_key.clone(),
            );
            let pool = Pool::new(login, key.settings, &self.registry);
            by_key.push((key, Arc::downgrade(&pool)));
            pool
        })
    }

    pub fn all(&self) -> Vec<Arc<Pool>> {
        self.by_key.lock().unwrap().iter().filter_map(|(_, pool)| pool.upgrade()).collect()
    }
}
