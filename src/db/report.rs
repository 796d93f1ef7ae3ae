//! What a statement gives back to its caller.

use crate::db::rows::reader::Rows;

/// The result of a read or a write.
#[derive(Debug)]
pub struct Returned {
    pub rows: Rows,
    pub report: Report,
}

/// What the caller has to know besides the rows.
#[derive(Debug, Default)]
pub struct Report {
    /// The tables whose policies applied, as `schema.table`.
    pub row_security: Vec<String>,
    /// The zone that the call has set in place of the login's.
    pub time_zone: Option<String>,
    /// Postgres's notices and warnings.
    pub notices: Vec<String>,
    /// Sentences of ours that the result's note has to hold.
    pub remarks: Vec<String>,
}
