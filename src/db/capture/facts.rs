//! What a capture has to know of the write's transaction and of its tables.

use std::sync::LazyLock;

use serde::Deserialize;

use super::versions::Column;
use crate::base::names::TableName;
use crate::db::catalog;

pub const TRANSACTION_FACTS: &str = include_str!("transaction_facts.sql");

/// What only the writer can tell.
#[derive(Default, Deserialize)]
pub struct TransactionFacts {
    /// What its statements have noted of their rows.
    pub located: String,
    pub is_read_committed: bool,
    /// The first and the last second of the transaction, in UTC and in the session's time zone.
    pub seconds: Vec<[String; 2]>,
    /// Unless the login may not ask for it.
    #[serde(skip)]
    pub database_id: Option<String>,
}

pub static FACTS: LazyLock<String> =
    LazyLock::new(|| catalog::expand(include_str!("table_facts.sql")));

#[derive(Deserialize)]
pub struct Facts {
    pub bytes: u64,
    pub bytes_of_a_page: u64,
    /// The login may read its system columns, by which the changed rows are found.
    pub is_readable: bool,
    /// The login has `SELECT` on the table itself, which `currtid2` needs to follow a row to its newest version.
    pub can_follow_rows: bool,
    /// The login may update a column that it may not read.
    pub updates_hidden_column: bool,
    /// One statement can swap two rows' keys.
    pub has_deferrable_key: bool,
    /// Policies hide rows of it from the login that writes.
    pub is_filtered: bool,
    pub policy_inputs: Vec<u32>,
    pub may_have_policies: bool,
    pub has_rule: bool,
    /// Each with whether its type has a fixed size.
    pub columns: Vec<(Column, bool)>,
    pub key: Option<Vec<String>>,
    pub references: Vec<Reference>,
    /// The columns that each foreign key to it refers to.
    pub referred_to: Vec<Vec<String>>,
    /// Upwards, also by inheritance. It is known only for a caller that is narrowed to some tables.
    pub ancestors: Vec<TableName>,
    /// Whether the write has met a trigger or rule, and whether one could take its statement's place.
    pub triggers: (bool, bool),
}

/// A foreign key.
#[derive(Deserialize)]
pub struct Reference {
    pub parent: u32,
    /// Each column, with the parent's.
    pub columns: Vec<[String; 2]>,
}
