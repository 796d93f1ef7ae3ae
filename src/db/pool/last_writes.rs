//! Each principal's last write on a login, until a standby has been seen to have it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::names::PrincipalId;

/// Callers can name any number of tenants, so their entries must not stay for ever.
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LastWrite {
    pub committed: Instant,
    pub xid: u64,
}

#[derive(Default)]
pub struct LastWrites(Mutex<HashMap<PrincipalId, LastWrite>>);

impl LastWrites {
    pub fn note(&self, principal: &PrincipalId, xid: u64) {
        let mut writes = self.0.lock().unwrap();
        if writes.len() == writes.capacity() {
            writes.retain(|_, write| write.committed.elapsed() < LIFETIME);
        }
        writes.insert(principal.clone(), LastWrite { committed: Instant::now(), xid });
    }

    pub fn of(&self, principal: &PrincipalId) -> Option<LastWrite> {
        let write = self.0.lock().unwrap().get(principal).copied();
        write.filter(|write| write.committed.elapsed() < LIFETIME)
    }

    /// Forgets `write`, unless a later one has taken its place.
    pub fn forget(&self, principal: &PrincipalId, write: LastWrite) {
        let mut writes = self.0.lock().unwrap();
        if writes.get(principal) == Some(&write) {
            writes.remove(principal);
        }
    }
}
