//! What is known of a write that has passed its guards, besides its effect.

use std::collections::HashMap;

use super::guard::extensions::Extensions;
use super::load::Load;
use super::structure::observer::Observed;
use super::structure::record::StructureRecord;
use crate::db::capture::facts::WriterState;
use crate::db::capture::loaded::LoadedRows;
use crate::db::capture::locator::LocatedRows;
use crate::db::own_xids::OwnXids;
use crate::db::table_stats::{Counts, TableStats};

/// What the write's own statements have done.
pub struct Footprint {
    /// The tables whose rows have changed, with their counts.
    pub tables: Vec<TableStats>,
    /// It was one `INSERT`, `UPDATE`, `DELETE` or `MERGE`, which has changed rows of its target.
    pub is_plain: bool,
    /// All its statements were `UPDATE`s.
    pub only_updates: bool,
    /// The tables that its statements name as their targets, if all are plain and these are known.
    pub targets: Option<Vec<u32>>,
    /// By DDL, or by a trigger of a table tool's statement.
    pub has_changed_structure: bool,
    /// Present for a change of structure that the caller has asked for.
    pub observed: Option<Observed>,
    pub load: Option<Load>,
    pub has_edited_large_object: bool,
    pub has_overwritten_large_object: bool,
    /// It had SQL that we did not write, which could have changed the role or a setting.
    pub is_verbatim: bool,
    /// A statement looks as if it changes a setting. Postgres does not list an application's own settings,
    /// so this goes by the text, and serves only for a note.
    pub seems_to_set: bool,
}

/// Where the transaction stands. The steps of an undo go on from here, and keep it up to date.
#[derive(Default)]
pub struct Progress {
    /// The backend's counters at their last reading, by table. They include its earlier transactions.
    pub counters: HashMap<u32, Counts>,
    pub extensions: Extensions,
    pub own_xids: Option<OwnXids>,
    /// This and the following are known only if the write's rows are to be captured.
    pub state: WriterState,
    pub located: HashMap<u32, LocatedRows>,
    /// Present once the capture of an import has begun.
    pub loaded: Option<LoadedRows>,
    /// `SYSTEM_IDENTIFIER:DATABASE_OID`, unless the login may not ask for it.
    pub database_id: Option<String>,
    /// The records of the stages in which an undo has put structure back, or why one could not be made.
    pub stages: Option<Result<Vec<StructureRecord>, String>>,
}
