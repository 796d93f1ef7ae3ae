//! What a pool remembers about row security in its database, from one call to the next.

use std::time::Instant;

#[derive(Clone, Default)]
pub enum RowSecurity {
    #[default]
    Unknown,
    /// No table had row security under this snapshot.
    Absent { snapshot: String, trusted_until: Instant },
    /// Some table had row security.
    Present { since: Instant },
}
