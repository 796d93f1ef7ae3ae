//! A change that has been committed or rolled back.

use std::sync::Arc;

use super::recording::Recording;
use crate::change::approval::{Approved, Proposal};
use crate::change::show::diff::{self, TableDiff};
use crate::change::show::readable::Readable;
use crate::change::undo::rules::differences::Differences;
use crate::db::{Author, CapturedTable, Effect, Returned, Sql};

/// The most rows that a diff shows of each table.
const ROWS_IN_A_DIFF: usize = 20;
const ROWS_IN_A_DRY_RUN: usize = 100;
/// The caller knows the rows that it has just inserted. A few show what defaults and triggers made of them.
const ROWS_OF_AN_INSERT: usize = 3;
const BYTES_IN_AN_APPROVAL: usize = 20_000;

/// A call's first transaction, with the counts of any later ones.
pub struct Outcome {
    pub returned: Returned,
    pub effect: Effect,
    /// Empty where nobody would see the rows.
    pub captured: Arc<[CapturedTable]>,
    pub readable: Readable,
    pub recording: Recording,
    /// The id of its record, once that is stored.
    pub id: Option<String>,
    /// For an approval to show.
    pub statements: Vec<Sql>,
    /// What an approval would stand for, where the digest of the effect is not enough.
    pub approved: Option<Approved>,
    /// The writes that it has taken back.
    pub undid: Vec<String>,
    /// The statements by which an undo has put structure back.
    pub script: Vec<String>,
    /// After an undo, what is not as it was before the write.
    pub differences: Option<Differences>,
    /// The rows that a bulk change has found and not changed.
    pub skipped: Option<u64>,
    pub next_cursor: Option<String>,
}

impl Outcome {
    pub fn digest(&self) -> Approved {
        self.approved.unwrap_or_else(|| Approved::of(&self.effect, &self.captured))
    }

    /// Adds a later transaction of the same call.
    pub fn absorb(&mut self, later: Self) {
        self.effect.absorb(&later.effect);
        if self.recording.promise().is_some() {
            self.recording = later.recording;
        }
        self.id = self.id.take().or(later.id);
        if let Some(differences) = later.differences {
            self.differences.get_or_insert_default().absorb(differences);
        }
    }

    pub fn diff(&self, is_dry_run: bool) -> Vec<TableDiff> {
        let most_rows = |table: &CapturedTable| match is_dry_run {
            true => ROWS_IN_A_DRY_RUN,
            // The rows that an undo brings back are not ones that its caller has spelled out.
            false if self.undid.is_empty() && is_filled_by_statement(table) => ROWS_OF_AN_INSERT,
            false => ROWS_IN_A_DIFF,
        };
        diff::of(&self.readable, &self.captured, most_rows)
    }

    /// Sentences on what is not shown, or cannot be undone.
    pub fn remarks(&self) -> Vec<String> {
        let no_undo =
            self.recording.reason().map(|why| format!("This write cannot be undone: {why}."));
        let no_diff = "There is no diff, since the login that reads gave no answer.";
        let warnings = self.recording.promise().into_iter().flat_map(|it| it.warnings.clone());
        no_undo
            .into_iter()
            .chain(warnings)
            .chain(self.readable.has_failed.then(|| no_diff.into()))
            .collect()
    }

    pub fn into_proposal(self, database: &str, remarks: Vec<String>) -> Proposal {
        let mut diff = diff::of(&self.readable, &self.captured, |_| ROWS_IN_A_DIFF);
        diff::fit(&mut diff, BYTES_IN_AN_APPROVAL);
        Proposal {
            database: database.into(),
            approved: self.digest(),
            remarks,
            statements: self
                .statements
                .into_iter()
                .chain(self.script.into_iter().map(|it| Sql::by_postgres(it, Vec::new())))
                .collect(),
            effect: Some(self.effect),
            diff,
        }
    }
}

fn is_filled_by_statement(table: &CapturedTable) -> bool {
    table.real_changes().all(|it| it.before.is_none() && it.author == Author::Statement)
}
