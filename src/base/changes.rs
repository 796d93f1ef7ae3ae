//! How far a tool reaches into a database.

/// What a tool can change in a database. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changes {
    Nothing,
    Rows,
    Structure,
}
