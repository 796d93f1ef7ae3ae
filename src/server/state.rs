//! The current snapshot, and the state that is kept from one snapshot to the next.

use std::sync::Arc;

use tokio::sync::watch;

use super::checks::Finding;
use super::pools::Pools;
use super::purpose::Purpose;
use super::snapshot::Snapshot;
use crate::access::Quotas;
use crate::change::journal::store::{self, Memory};
use crate::config::{Config, Mode};
use crate::tools::jobs::handles::Jobs;

pub struct Server {
    current: watch::Sender<Arc<Snapshot>>,
    pools: Pools,
    quotas: Arc<Quotas>,
    purpose: Purpose,
    pub(crate) records: Memory,
    pub(crate) jobs: Jobs,
}

impl Server {
    /// Runs the start checks, unless `config` puts them off until the first call. The server must
    /// not serve if a finding is a refusal.
    pub async fn new(config: Config, purpose: Purpose) -> (Self, Vec<Finding>) {
        let (pools, quotas) = (Pools::default(), Arc::default());
        let (snapshot, findings) = Snapshot::new(config, purpose, &pools, &quotas, None).await;
        store::sweep_at_start(&snapshot.records, &snapshot.databases);
        let current = watch::Sender::new(Arc::new(snapshot));
        (
            Self {
                current,
                pools,
                quotas,
                purpose,
                records: Memory::default(),
                jobs: Jobs::default(),
            },
            findings,
        )
    }

    /// A call takes this once, so that it sees one configuration from start to end.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.current.borrow().clone()
    }

    /// Tells of each snapshot that follows the current one, unless none can.
    pub(crate) fn reloads(&self) -> Option<watch::Receiver<Arc<Snapshot>>> {
        (self.outlives_a_call() && !self.current.borrow().files.are_none())
            .then(|| self.current.subscribe())
    }

    /// Serves `config` from now on, unless a finding is a refusal. Running calls keep their snapshot.
    pub async fn swap(&self, config: Config) -> Vec<Finding> {
        let before = self.snapshot();
        let (next, findings) =
            Snapshot::new(config, self.purpose, &self.pools, &self.quotas, Some(&before)).await;
        if !findings.iter().any(Finding::is_refusal) {
            let kept = Vec::from_iter(next.databases.iter().flat_map(|database| database.pools()));
            self.current.send_replace(Arc::new(next));
            let gone = self
                .pools
                .all()
                .into_iter()
                .filter(|pool| !kept.iter().any(|it| Arc::ptr_eq(it, pool)));
            // The calls that still run on those go on, and each closes its connection at its end.
            gone.for_each(|pool| pool.close());
        } else {
            // The checks may have found a new way to a column that the running logins hide too.
            let logins = before.databases.iter().flat_map(|database| &database.logins);
            logins.for_each(|login| login.must_not_read.expire());
        }
        findings
    }

    /// Takes from the running callers whatever `newer` does not grant, until a swap succeeds. It needs
    /// no check, since it gives nobody anything.
    pub fn narrow(&self, newer: &Mode) {
        let mut next = Snapshot::clone(&self.snapshot());
        next.access = next.access.narrowed_to(newer);
        self.current.send_replace(Arc::new(next));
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
