//! What a person is asked to approve, and the proof of that approval.

use std::sync::LazyLock;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::base::random;
use crate::change::show::diff::TableDiff;
use crate::db::{CapturedTable, Effect, RowChange, Sql};

/// A write that was tried and rolled back, for a person to approve.
pub struct Proposal {
    pub database: String,
    pub statements: Vec<Sql>,
    /// `None` if there was no dry run.
    pub effect: Option<Effect>,
    pub diff: Vec<TableDiff>,
    /// Sentences on what is not shown, or could not be undone.
    pub remarks: Vec<String>,
    /// The digest that an approval of this proposal will cover.
    pub approved: Approved,
}

/// A digest of the effect that a person approved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Approved(pub [u8; 32]);

impl Approved {
    /// The digest of work that has no dry run.
    pub const NOTHING: Self = Self([0; 32]);

    /// A digest that covers the bytes `more` as well as this one.
    pub fn and(self, more: &[u8]) -> Self {
        Self(Sha256::new_with_prefix(self.0).chain_update(more).finalize().into())
    }

    /// The digest covers the counts, and the old values of every row that is updated or deleted. New values
    /// and estimates are left out, since times and sequences move by themselves.
    pub fn of(effect: &Effect, captured: &[CapturedTable]) -> Self {
        // The client gets to hold the digest, and must not be able to test guesses of hidden rows on it.
        static SALT: LazyLock<[u8; 32]> = LazyLock::new(random::bytes);
        let replaced = effect.replaced.iter().flatten();
        let replaced: Vec<_> =
            replaced.map(|table| (&table.schema, &table.table, table.effect)).collect();
        let mut old = Vec::new();
        for table in captured {
            let rows = table.changes.iter().flatten().filter_map(RowChange::old_row);
            old.extend(rows.map(|row| (&table.shown_as, row)));
        }
        old.sort();
        let objects = Vec::from_iter(
            effect.schema_diff.iter().map(|it| (it.op, &it.kind, &it.name, &it.before)),
        );
        let counts =
            json!([effect.rows_affected, effect.changes, replaced, effect.destroyed, objects]);
        let mut hash = Sha256::new_with_prefix(*SALT).chain_update(counts.to_string());
        for (name, row) in old {
            hash.update(json!([name.schema, name.table, row.size()]).to_string());
            hash.update(row);
        }
        Self(hash.finalize().into())
    }
}
