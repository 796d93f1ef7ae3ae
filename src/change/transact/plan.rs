//! What a call asks of the [`super::Transactor`].

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::change::approval::Approved;
use crate::change::journal::format::Header;
use crate::change::journal::records::{Part, WriteId};
use crate::config::Undo;
use crate::db::Effect;

const TABLES_IN_A_SUMMARY: usize = 5;

/// What a call is run for.
#[derive(Clone, Copy, PartialEq)]
pub enum RunMode {
    /// With what a person has approved, if the caller needs that.
    Commit(Option<Approved>),
    DryRun,
    /// A dry run whose result a person is asked to approve.
    Proposal,
}

/// What a call says of a write that would lose data for good.
#[derive(Clone, Copy, PartialEq)]
pub enum NoUndo {
    /// The tool has no such argument, as where a person has reviewed its SQL.
    NotAsked,
    Withheld,
    Given,
}

/// Whether a caller has a tool, and of which kind that is.
#[derive(Clone, Copy, PartialEq)]
pub enum Grant {
    Builtin,
    Catalog,
    None,
}

/// The settings of the server and the caller that bear on a change.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub tool: &'a str,
    pub undo: Undo,
    pub has_undo_tool: bool,
    pub no_undo: NoUndo,
    pub grant_of: &'a (dyn Fn(&str) -> Grant + Sync),
    /// The name and the SQL of each catalog tool on this database.
    pub catalog_sql: &'a (dyn Fn() -> Vec<(String, String)> + Sync),
    pub needs_approval: bool,
    /// Behind a gateway all agents are one caller, so no table is any one agent's own.
    pub is_gateway: bool,
    /// The caller may be on another machine, and is told nothing of hosts and logins.
    pub is_remote: bool,
    /// Another call can follow in this process, and could use a record in memory.
    pub outlives_call: bool,
}

/// Where the record of a transaction goes, and what `list_writes` says of it.
pub struct Filing<'a> {
    pub id: &'a WriteId,
    pub part: u32,
    /// `None` if the transaction has changed nothing, and needs no record.
    pub summary: Option<String>,
    /// Where a bulk change goes on after this batch.
    pub cursor: Option<String>,
    /// The SQL that the caller has written, where the statements that ran are not that.
    pub statement: Option<String>,
    /// The records that this transaction takes back, each with the number of its claim on that.
    pub undoes: Vec<(&'a Part, u32, &'a Header)>,
}

impl RunMode {
    pub fn commits(self) -> bool {
        matches!(self, Self::Commit(_))
    }
}

impl<'a> Filing<'a> {
    /// For a call that is one transaction.
    pub fn whole(id: &'a WriteId, effect: &Effect) -> Self {
        let shown = effect.changes.iter().take(TABLES_IN_A_SUMMARY);
        let mut parts = Vec::from_iter(shown.map(ToString::to_string));
        parts.extend((effect.changes.len() > TABLES_IN_A_SUMMARY).then(|| "more tables".into()));
        parts.extend(effect.replaced.is_some().then(|| "a change of structure".into()));
        let summary = (!parts.is_empty()).then(|| parts.join("; "));
        Self { id, part: 0, summary, cursor: None, statement: None, undoes: Vec::new() }
    }
}

pub fn expect_rows(expected: Option<u64>, affected: u64) -> Result<()> {
    expected.filter(|expected| *expected != affected).map_or(Ok(()), |expected| {
        let why = format!("expect_rows is {expected}, but rowsAffected would be {affected}.");
        Err(ToolError::refused(Refusal::ExpectRows, why))
    })
}
