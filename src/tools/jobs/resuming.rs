//! Where a bulk change starts: at its first row, or where an earlier call has stopped.
//!
//! The rows that a job has found are stored beside its records, so a later call goes on with the same
//! ones. The records also say how far it really got, so an old cursor repeats no batch.

use serde::Deserialize;

use super::bulk::{Bulk, Found};
use crate::base::error::{Result, ToolError};
use crate::db::Target;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::discover::paging;
use crate::tools::history::records::{self, Name, Part, State};

/// How far a job has come. It is all that a cursor holds.
#[derive(Clone, Default, Deserialize)]
pub struct Place {
    id: String,
    change: String,
    /// Of the rows that were found.
    pub done: u64,
    /// In all tables.
    pub touched: u64,
    /// The keys of the last row that is done, and of the last of all.
    pub range: [Vec<String>; 2],
}

pub struct Start {
    pub name: Name,
    pub next_part: u32,
    pub found: Found,
    pub place: Place,
    /// An earlier batch cannot be undone, and so the whole cannot.
    pub is_irreversible: bool,
    pub note: Option<&'static str>,
}

impl Place {
    pub fn cursor(&self) -> String {
        paging::next_cursor((&self.id, &self.change, self.done, self.touched, &self.range))
    }
}

pub async fn start(
    context: &Context<'_>,
    target: &Target<'_>,
    bulk: &Bulk,
    arguments: &Arguments<'_>,
) -> Result<Start> {
    let mut earlier: Option<Place> = paging::cursor(arguments)?;
    if earlier.as_ref().is_some_and(|place| place.change != bulk.fingerprint()) {
        return Err(ToolError::invalid(
            "cursor: it is for another change. Repeat table, action, where and set exactly.",
        ));
    }
    if let Some(place) = &mut earlier
        && let Some((name, parts)) =
            records::list(context).await?.into_iter().find(|(name, _)| name.id == place.id)
    {
        let is_irreversible = catch_up(context, &parts, place).await?;
        if let Some(keys) = parts[parts.len() - 1].keys(context).await? {
            let (next_part, found) = (parts[0].number + 1, Found(keys));
            return Ok(Start {
                name,
                next_part,
                found,
                place: place.clone(),
                is_irreversible,
                note: None,
            });
        }
    }
    target.announce("Finding the rows");
    let range = earlier
        .as_ref()
        .map(|place| place.range.each_ref().map(Vec::as_slice))
        .filter(|[last, _]| !last.is_empty());
    let (name, found) = (Name::fresh(), bulk.find(target, range).await?);
    let place = Place {
        id: name.id.clone(),
        change: bulk.fingerprint(),
        done: 0,
        touched: earlier.as_ref().map_or(0, |place| place.touched),
        range: [range.map(|[last, _]| last.to_vec()).unwrap_or_default(), bulk.last_key(&found)],
    };
    let note = earlier.map(|_| "The rows that the job first found were not kept, so where has been applied anew to those after the cursor.");
    Ok(Start { name, next_part: 0, found, place, is_irreversible: false, note })
}

/// Moves `place` behind the last batch that has committed. Returns whether that cannot be undone.
async fn catch_up(context: &Context<'_>, parts: &[Part], place: &mut Place) -> Result<bool> {
    for part in parts {
        match part.state(context).await {
            State::Absent => {}
            State::Undone => {
                return Err(ToolError::invalid(
                    "cursor: that job has been undone. Start it again without a cursor.",
                ));
            }
            State::Doubtful => {
                return Err(records::refused(
                    "Postgres cannot tell whether the job's last batch has committed.",
                ));
            }
            State::Committed(_) => {
                let header = part.header(context).await?;
                let recorded = header.cursor.as_deref().and_then(paging::decode);
                *place =
                    recorded.ok_or_else(|| ToolError::invalid("cursor: that job has finished."))?;
                return Ok(!header.undoable);
            }
        }
    }
    Ok(false)
}
