//! Refuses a bulk change that repeats one which has not finished. A client that gives up waiting sends its
//! call again, and `price = price + 1` would then reach some rows twice.
//!
//! Each job leaves a file with the fingerprint of its change before it looks for its rows, and a record
//! for each batch. So every process that shares the undo folder can tell how far it is.

use tokio::sync::Mutex;

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::change::journal::Journal;
use crate::change::journal::records::{self, JobMark, Part, State, WriteId};

/// A `cursor` of this and a job's id gives that job up. Since it names the job, a client that sends it
/// twice does not start over twice.
pub const RESTART: &str = "restart:";

/// Of two identical calls that arrive together, one sees the other's file, and not both.
static ANNOUNCING: Mutex<()> = Mutex::const_new(());

/// `given_up` is the id of a job that the call starts over.
pub async fn refuse_repeat(
    journal: &Journal<'_>,
    change: &str,
    given_up: Option<&str>,
) -> Result<()> {
    refuse_any(journal, records::list(journal).await?, change, given_up).await
}

/// Makes the job `name` known, with the `cursor` of its start, unless an identical one has just come first.
pub async fn announce(
    journal: &Journal<'_>,
    name: &WriteId,
    change: &str,
    cursor: String,
) -> Result<()> {
    let writes = {
        let _alone = ANNOUNCING.lock().await;
        name.part(0).mark_job(journal, JobMark::Started(change), cursor).await?;
        records::list(journal).await
    };
    let outcome = async { refuse_any(journal, writes?, change, Some(&name.id)).await }.await;
    if outcome.is_err() {
        note_return(journal, name).await;
    }
    outcome
}

/// Notes that no call is about to run the job's first batch. If none has committed, the job may be repeated.
pub async fn note_return(journal: &Journal<'_>, name: &WriteId) {
    let _ = name.part(0).mark_job(journal, JobMark::Returned, String::new()).await;
}

/// A call that is still at work on the job `id` stops before its next batch.
pub async fn give_up(journal: &Journal<'_>, id: &str, change: &str) -> Result<()> {
    let writes = records::list(journal).await?;
    match writes.iter().find(|(name, parts)| name.id == id && is_job_of(parts, change)) {
        Some((name, _)) => name.part(0).mark_job(journal, JobMark::GivenUp, String::new()).await,
        None => Ok(()),
    }
}

pub async fn refuse_if_given_up(journal: &Journal<'_>, name: &WriteId) -> Result<()> {
    match name.part(0).read_job_mark(journal, JobMark::GivenUp).await {
        Some(_) => {
            Err(ToolError::invalid("another call has started this job over, so it cannot go on."))
        }
        None => Ok(()),
    }
}

/// An undo goes from the last batch to the first, so one that has stopped early has left the first rows changed.
pub async fn refuse_if_partly_undone(
    journal: &Journal<'_>,
    name: &WriteId,
    parts: &[Part],
) -> Result<()> {
    let mut has_undone_part = false;
    for part in parts {
        match part.state(journal).await {
            State::Undone => has_undone_part = true,
            State::Committed(_) if has_undone_part => {
                let why = format!(
                    "this call repeats a job of which an undo has taken back only a part. For the rest, call undo with the \
                     id {0}. If that first undo has itself been undone, also undo the write that did so. Then start the job \
                     again without a cursor. To start over now, which changes its rows again if they still match, use the \
                     cursor \"{RESTART}{0}\".",
                    name.id
                );
                return Err(ToolError::refused(Refusal::UnfinishedJob, why));
            }
            State::Committed(_) => break,
            State::Absent | State::Doubtful | State::Forgotten => {}
        }
    }
    Ok(())
}

fn is_job_of(parts: &[Part], change: &str) -> bool {
    parts.last().is_some_and(|first| first.has_job_mark(JobMark::Started(change)))
}

async fn refuse_any(
    journal: &Journal<'_>,
    writes: Vec<(WriteId, Vec<Part>)>,
    change: &str,
    except: Option<&str>,
) -> Result<()> {
    for (name, parts) in writes.iter().rev() {
        if !is_job_of(parts, change)
            || except == Some(&name.id)
            || parts[parts.len() - 1].has_job_mark(JobMark::GivenUp)
        {
            continue;
        }
        refuse_if_partly_undone(journal, name, parts).await?;
        if let Some((progress, cursor)) = progress(journal, parts, change).await? {
            let why = format!(
                "this call repeats a job that has not finished, and may still be running ({progress}). To go on \
                 with that job, repeat the call with the cursor \"{cursor}\". To give it up and start over, which \
                 changes its finished rows again if they still match, use the cursor \"{RESTART}{}\".",
                name.id
            );
            return Err(ToolError::refused(Refusal::UnfinishedJob, why));
        }
    }
    Ok(())
}

/// How far an unfinished job is, in words and as a cursor. `parts` run from the last to the first.
async fn progress(
    journal: &Journal<'_>,
    parts: &[Part],
    change: &str,
) -> Result<Option<(String, String)>> {
    let first = &parts[parts.len() - 1];
    let mut may_have_begun = !first.has_job_mark(JobMark::Returned);
    for part in parts {
        match part.state(journal).await {
            State::Absent => {}
            State::Doubtful | State::Forgotten => may_have_begun = true,
            State::Undone => return Ok(None),
            State::Committed(_) => {
                let header = part.header(journal).await?;
                if journal.is_elsewhere(&header) {
                    return Ok(None);
                }
                return Ok(header.cursor.map(|cursor| (header.summary, cursor)));
            }
        }
    }
    let cursor = first.read_job_mark(journal, JobMark::Started(change)).await;
    Ok(cursor
        .filter(|_| may_have_begun)
        .map(|cursor| ("no batch is known to be done".into(), cursor)))
}
