//! Where a bulk change starts: at its first row, or where an earlier call has stopped.
//!
//! The rows that a job has found are stored beside its records, so a later call goes on with the same
//! ones. The records also say how far it really got, so an old cursor repeats no batch.

use serde::Deserialize;

use super::bulk::{Bulk, MatchedKeys};
use super::unfinished::{self, RESTART};
use crate::base::error::{Result, ToolError};
use crate::change::journal::Journal;
use crate::change::journal::records::{self, Part, State, WriteId};
use crate::change::journal::store::{FileLock, LockMode};
use crate::change::{Transactor, undo};
use crate::db::Target;
use crate::tools::arguments::{self, Arguments};
use crate::tools::discover::paging;

/// How far a job has come. It is all that a cursor holds.
#[derive(Clone, Default, Deserialize)]
pub struct BulkCursor {
    id: String,
    change: String,
    /// Of the rows that were found.
    pub done: u64,
    /// In all tables.
    pub touched: u64,
    /// The keys of the last row that is done, and of the last of all.
    pub range: [Vec<String>; 2],
}

/// The job that a call starts or goes on with, before its rows are known.
pub struct Opened {
    pub name: WriteId,
    /// Whether this call has made the job known.
    pub is_new: bool,
    /// Keeps an undo from starting while the job runs.
    pub lock: Option<FileLock>,
    next_part: u32,
    cursor: BulkCursor,
    keys: Option<String>,
    is_irreversible: bool,
}

pub struct Start {
    pub name: WriteId,
    pub next_part: u32,
    pub found: MatchedKeys,
    pub cursor: BulkCursor,
    /// An earlier batch cannot be undone, and so the whole cannot.
    pub is_irreversible: bool,
    pub note: Option<&'static str>,
}

impl BulkCursor {
    pub fn encode(&self) -> String {
        paging::next_cursor((&self.id, &self.change, self.done, self.touched, &self.range))
    }
}

/// Whether the call goes on with a job, and does not start one.
pub fn resumes(arguments: &Arguments<'_>) -> bool {
    arguments.get("cursor").is_some() && job_to_restart(arguments).is_none()
}

fn job_to_restart(arguments: &Arguments<'_>) -> Option<String> {
    let cursor = arguments.optional("cursor", arguments::text).ok()??;
    cursor.strip_prefix(RESTART).map(String::from)
}

/// A call that `commits` nothing gets the same refusals, and leaves no file.
pub async fn open(
    transactor: &Transactor<'_>,
    bulk: &Bulk,
    arguments: &Arguments<'_>,
) -> Result<Opened> {
    let (journal, commits) = (&transactor.journal, transactor.mode.commits());
    let (change, given_up) = (bulk.fingerprint(), job_to_restart(arguments));
    let earlier: Option<BulkCursor> =
        if given_up.is_some() { None } else { paging::cursor(arguments)? };
    if let Some(mut cursor) = earlier.clone() {
        if !bulk.has_fingerprint(&cursor.change) {
            return Err(ToolError::invalid(
                "cursor: it is for another change. Repeat table, action, where and set exactly.",
            ));
        }
        if let Some((name, _)) = records::find(journal, &cursor.id).await? {
            let lock = lock(journal, &name).await?;
            // An undo may have ended just before the lock was taken.
            let (_, parts) = records::find(journal, &cursor.id)
                .await?
                .ok_or_else(|| records::unknown(journal, &[&name.id]))?;
            unfinished::refuse_if_given_up(journal, &name).await?;
            unfinished::refuse_if_partly_undone(journal, &name, &parts).await?;
            let is_irreversible = catch_up(transactor, &parts, &mut cursor).await?;
            let keys = parts[parts.len() - 1].keys(journal).await?;
            let next_part =
                parts.iter().find(|part| part.has_record()).map_or(0, |it| it.number + 1);
            return Ok(Opened {
                name,
                is_new: false,
                lock: Some(lock),
                next_part,
                cursor,
                keys,
                is_irreversible,
            });
        }
    }
    // A cursor of a job that this server does not know starts a new one, behind that cursor.
    unfinished::refuse_repeat(journal, &change, given_up.as_deref()).await?;
    let name = WriteId::fresh();
    let cursor = BulkCursor { id: name.id.clone(), change, ..earlier.unwrap_or_default() };
    let mut held = None;
    if commits {
        if let Some(id) = given_up {
            unfinished::give_up(journal, &id, &cursor.change).await?;
        }
        unfinished::announce(journal, &name, &cursor.change, cursor.encode()).await?;
        held = Some(lock(journal, &name).await?);
    }
    Ok(Opened {
        name,
        is_new: commits,
        lock: held,
        next_part: 0,
        cursor,
        keys: None,
        is_irreversible: false,
    })
}

async fn lock(journal: &Journal<'_>, name: &WriteId) -> Result<FileLock> {
    let lock = name.lock_job(journal, LockMode::Shared).await;
    lock.ok_or_else(|| ToolError::invalid("cursor: another call is undoing that job."))
}

impl Opened {
    /// Takes the rows that the job has kept, or else finds them.
    pub async fn start(self, target: &Target<'_>, bulk: &Bulk) -> Result<Start> {
        let Self { name, next_part, mut cursor, keys, is_irreversible, .. } = self;
        // Two calls may have found different rows for one job, so the place among them goes by its key.
        let kept = keys
            .map(MatchedKeys)
            .and_then(|it| Some((bulk.rows_up_to(&it, &cursor.range[0])?, it)));
        let is_found_anew = kept.is_none() && !cursor.range[0].is_empty();
        let (done, found) = match kept {
            Some(kept) => kept,
            None => {
                target.announce("Finding the rows");
                let range = is_found_anew.then(|| cursor.range.each_ref().map(Vec::as_slice));
                (0, bulk.find(target, range).await?)
            }
        };
        (cursor.done, cursor.range[1]) = (done, bulk.last_key(&found));
        let note = is_found_anew.then_some(
            "The rows that the job first found were not kept, so where has been applied anew to those after the cursor.",
        );
        Ok(Start { name, next_part, found, cursor, is_irreversible, note })
    }
}

/// Moves `cursor` behind the last batch that has committed. Returns whether that cannot be undone.
async fn catch_up(
    transactor: &Transactor<'_>,
    parts: &[Part],
    cursor: &mut BulkCursor,
) -> Result<bool> {
    let journal = &transactor.journal;
    for part in parts {
        let state = match part.state(journal).await {
            State::Forgotten => match undo::has_committed(transactor, part).await? {
                Some(true) => State::Committed(0),
                Some(false) => State::Absent,
                None => State::Doubtful,
            },
            state => state,
        };
        match state {
            State::Absent => {}
            State::Undone => {
                return Err(ToolError::invalid(
                    "cursor: that job has been undone. Start it again without a cursor.",
                ));
            }
            State::Doubtful | State::Forgotten => {
                return Err(records::refused(
                    "Postgres cannot tell whether the job's last batch has committed.",
                ));
            }
            State::Committed(_) => {
                let header = part.header(journal).await?;
                journal.refuse_if_elsewhere(&header)?;
                let recorded = header.cursor.as_deref().and_then(paging::decode);
                *cursor =
                    recorded.ok_or_else(|| ToolError::invalid("cursor: that job has finished."))?;
                return Ok(!header.undoable);
            }
        }
    }
    Ok(false)
}
