//! The current snapshot, and the state that is kept from one snapshot to the next.

use std::sync::{Arc, RwLock};

use super::checks::Finding;
use super::pools::Pools;
use super::purpose::Purpose;
use super::snapshot::Snapshot;
use crate::access::Quotas;
use crate::config::Config;
use crate::tools::history::shelf::Memory;

pub struct Server {
    current: RwLock<Arc<Snapshot>>,
    pools: Pools,
    quotas: Quotas,
    purpose: Purpose,
    pub(crate) records: Memory,
}

impl Server {
    /// Runs the start checks, unless `config` puts them off until the first call. The server must
    /// not serve if a finding is a refusal.
    pub async fn new(config: Config, purpose: Purpose) -> (Self, Vec<Finding>) {
        let (pools, quotas) = (Pools::default(), Quotas::default());
        let (snapshot, findings) = Snapshot::new(config, purpose, &pools, &quotas).await;
        let current = RwLock::new(Arc::new(snapshot));
        (Self { current, pools, quotas, purpose, records: Memory::default() }, findings)
    }

    /// A call takes this once, so that it sees one configuration from start to end.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.current.read().unwrap().clone()
    }

    /// Serves `config` from now on, unless a finding is a refusal. Running calls keep their snapshot.
    pub async fn swap(&self, config: Config) -> Vec<Finding> {
        let (next, findings) = Snapshot::new(config, self.purpose, &self.pools, &self.quotas).await;
        if !findings.iter().any(Finding::is_refusal) {
            *self.current.write().unwrap() = Arc::new(next);
        }
        findings
    }

    /// Whether another call can follow the first.
    pub(crate) fn outlives_a_call(&self) -> bool {
        self.purpose == Purpose::Serve
    }

    /// A change of structure may have altered a type that any pool has cached.
    pub(crate) fn forget_types(&self) {
        self.pools.all().iter().for_each(|pool| pool.forget_types());
    }

    /// Waits until no backend of ours is left.
    pub(crate) async fn close(&self) {
        let pools = self.pools.all();
        // All start to close first, so that one with a stuck backend holds up no other.
        pools.iter().for_each(|pool| pool.close());
        for pool in pools {
            pool.emptied().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::limits::Limits;
    use crate::base::names::PrincipalId;
    use crate::config::*;

    /// Its checks wait for a first call, so nothing connects.
    fn config(stock_user: &str, calls_per_minute: u32) -> Config {
        let database = |name: &str, user: &str| {
            let dsn = Dsn::parse(&format!("host=127.0.0.1 port=1 user={user}"), "a test").unwrap();
            let dsn = DsnSource::Given(Box::new(dsn));
            Database {
                name: name.into(),
                description: None,
                logins: vec![LoginConfig {
                    names: vec!["read".into()],
                    dsn,
                    password_command: None,
                }],
                allow_superuser: false,
                allow_cross_database: false,
                optional: false,
                max_connections: 2,
                reuse_connections: false,
            }
        };
        let caller = Caller {
            name: "ada".into(),
            token: TokenHash([0; 32]),
            tools: Vec::new(),
            databases: Vec::new(),
            tables: None,
            calls_per_minute: Some(calls_per_minute),
            approve_writes: false,
        };
        Config {
            mode: Mode::Standalone { callers: vec![caller] },
            listen: Listen::Stdio,
            free_sql: FreeSql::Off,
            may_change: Changes::Nothing,
            checks: CheckPolicy {
                timing: CheckTiming::BeforeFirstCall,
                excess_power: ExcessPower::RefusesDatabase,
                settings_are: SettingsAre::Keys,
            },
            limits: Limits::LEAST,
            databases: vec![database("shop", "reader"), database("stock", stock_user)],
            catalog: Catalog::default(),
            audit: None,
            shows_values: true,
            undo: crate::config::Undo::Off,
            records: Default::default(),
            exports: None,
        }
    }

    #[tokio::test]
    async fn a_second_snapshot_keeps_an_unchanged_pool_and_a_principals_quota() {
        let pool = |snapshot: &Snapshot, name| {
            Arc::as_ptr(snapshot.database(name).unwrap().pool("read").unwrap())
        };
        let is_admitted = |snapshot: &Snapshot| {
            snapshot.access.principal(&PrincipalId::new("ada")).unwrap().admit().is_ok()
        };
        let (server, _) = Server::new(config("reader", 1), Purpose::Once).await;
        let first = server.snapshot();
        assert_eq!([is_admitted(&first), is_admitted(&first)], [true, false]);

        assert_eq!(server.swap(config("another", 2)).await, []);
        let second = server.snapshot();
        assert_eq!(pool(&first, "shop"), pool(&second, "shop"));
        assert_ne!(pool(&first, "stock"), pool(&second, "stock"));
        // The new limit of two counts the call that the first snapshot admitted.
        assert_eq!([is_admitted(&second), is_admitted(&second)], [true, false]);
    }
}
