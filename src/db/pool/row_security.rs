//! What a pool remembers about row security in its database, from one call to the next.

use std::time::{Duration, Instant};

/// How long a database counts as having row security before that is checked again.
const PRESENT_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub enum RowSecurity {
    #[default]
    Unknown,
    /// No table had row security under this snapshot.
    Absent { snapshot: String, trusted_until: Instant },
    /// Some table had row security.
    Present { since: Instant },
}

impl RowSecurity {
    /// The query that asks whether any table has row security, unless the answer is known.
    ///
    /// It gives the present snapshot, the answer, and the catalog's size in bytes. While the snapshot
    /// is the one under which no table had row security, no transaction has committed, and the search
    /// is skipped. The query is kept plain, since Postgres plans it anew for most calls.
    pub fn query(&self) -> Option<String> {
        let last_snapshot = match self {
            Self::Present { since } if since.elapsed() < PRESENT_FOR => return None,
            Self::Absent { trusted_until, .. } if Instant::now() < *trusted_until => return None,
            // The snapshot stands in the query's text, so that a spare can plan the query ahead of its
            // call.
            Self::Absent { snapshot, .. } => snapshot.replace(['\'', '\\'], ""),
            _ => String::new(),
        };
        Some(format!(
            "SELECT pg_catalog.pg_current_snapshot(), EXISTS (SELECT FROM pg_catalog.pg_class
                WHERE relrowsecurity AND pg_catalog.pg_current_snapshot()::pg_catalog.text
                  OPERATOR(pg_catalog.<>) '{last_snapshot}'),
              pg_catalog.pg_relation_size('pg_catalog.pg_class'::pg_catalog.regclass, 'main')"
        ))
    }
}
