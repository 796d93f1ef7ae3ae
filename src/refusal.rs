//! The rules by which this server refuses a call.

/// Which rule refused. The layer that knows the caller's tools turns it into advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The text holds more than one statement.
    TwoStatements,
    /// `BEGIN`, `COMMIT`, `SAVEPOINT` and their kind.
    TransactionControl,
    /// A write in a read.
    ReadOnly,
    /// A change of structure in a tool that changes rows.
    ChangesStructure,
    /// No change of structure in the tool for them.
    NoStructure,
}
