//! What a person is asked to approve, and the proof that they did.

use sha2::{Digest, Sha256};

use crate::db::{Effect, Sql};

/// A write that was tried and rolled back, for a person to approve.
pub struct Proposal {
    pub database: String,
    pub statements: Vec<Sql>,
    pub effect: Effect,
}

/// A digest of the effect that a person approved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Approved(pub [u8; 32]);

impl Approved {
    /// Estimates are left out, since they move by themselves.
    pub fn of(effect: &Effect) -> Self {
        let replaced = effect.replaced.iter().flatten();
        let replaced: Vec<_> =
            replaced.map(|table| (&table.schema, &table.table, table.effect)).collect();
        let json =
            serde_json::json!([effect.rows_affected, effect.changes, replaced, effect.destroyed]);
        Self(Sha256::digest(json.to_string()).into())
    }
}
