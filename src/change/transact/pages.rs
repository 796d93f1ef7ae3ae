//! Records a large import in constant memory.
//!
//! Its first page of rows is captured, judged and shown like any write. Each further page becomes a part of its record,
//! as a batch of a bulk change does, although all are one transaction. So its undo goes page by page too.

use super::recording::Recording;
use super::stages::CheckedWrite;
use crate::base::error::Result;
use crate::change::journal::Journal;
use crate::change::journal::format::{Header, Record};
use crate::change::journal::records::{self, Part, WriteId};
use crate::change::undo::promise::promise;

pub const ONLY_A_PAGE: &str = "The diff covers only some of the rows.";

/// Stores the pages after the first, and adds their parts to `stored`. Where one of them could not be undone, the write's
/// recording says so afterwards.
pub async fn store_rest(
    journal: &Journal<'_>,
    checked: &mut CheckedWrite<'_>,
    (id, header): (&WriteId, Header),
    stored: &mut Vec<Part>,
) -> Result<()> {
    let CheckedWrite { open, captured, recording } = checked;
    let rows: u64 = captured.iter().flat_map(|it| it.counts()).sum();
    let pages = open.settled.effect.rows_affected.div_ceil(rows.max(1)) as usize;
    if !records::has_room(journal, pages * Record::size(captured)) {
        *recording = Recording::too_large();
    }
    while let Some(earlier) = recording.promise()
        && open.settled.has_more_pages()
    {
        let mut page = open.settled.capture(true).await?;
        *recording =
            match promise(&mut open.settled, &mut page, Some(earlier), journal.db.target.tables)
                .await?
            {
                Ok(promise) => {
                    let part = id.part(stored.len() as u32 + 1);
                    part.store(
                        journal,
                        header.clone(),
                        (page.into(), promise.roles.clone(), Vec::new()),
                    )
                    .await?;
                    stored.push(part);
                    Recording::Recorded(promise)
                }
                Err(why) => Recording::Irreversible(why),
            };
    }
    Ok(())
}
