//! Runs a write up to the point where only its commit or its rollback is left.

use tokio::sync::OwnedSemaphorePermit;

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::call::request::Request;
use crate::config::Undo;
use crate::db::undo::{Difference, why_irreversible};
use crate::db::{Captured, Options, ScratchOwner, Settled, Target, Write};
use crate::tools::Context;
use crate::tools::history::undoing::{self, Undoing};
use crate::tools::history::{UNDO, records};

/// One transaction of a call.
pub struct Step<'c> {
    pub write: Write,
    pub target: Target<'c>,
    /// The write that this one takes back.
    pub undoing: Option<&'c Undoing<'c>>,
    /// What `rowsAffected` has to be.
    pub expected: Option<u64>,
    /// Statements that start its transaction, if it is one batch of many.
    pub batch_settings: Option<&'static [&'static str]>,
    /// Whether anybody could be shown its rows.
    pub is_shown: bool,
    /// Why it cannot be undone, where that is known beforehand.
    pub irreversible: Option<&'static str>,
}

/// What is known of a write that has passed every guard.
pub struct Trial {
    /// Empty where nobody would see them.
    pub captured: Vec<Captured>,
    /// After an undo, what will differ from before the write that it takes back.
    pub differences: Vec<Difference>,
    /// Whether its caller has the tool `undo`.
    pub is_recorded: bool,
    /// Why it could not be undone.
    pub irreversible: Option<&'static str>,
    /// Keeps a second connection free for this write.
    pub room: Option<OwnedSemaphorePermit>,
}

impl<'c> Step<'c> {
    pub fn new(write: Write, target: Target<'c>) -> Self {
        Self {
            write,
            target,
            undoing: None,
            expected: None,
            batch_settings: None,
            is_shown: true,
            irreversible: None,
        }
    }

    pub fn undoing(context: &Context<'c>, undoing: &'c Undoing<'c>) -> Result<Self> {
        let (write, target) = (undoing.write()?, undoing.target(context)?);
        Ok(Self { undoing: Some(undoing), ..Self::new(write, target) })
    }
}

pub async fn run<'c>(
    request: &Request<'_>,
    context: &Context<'_>,
    step: &Step<'c>,
) -> Result<(Settled<'c>, Trial)> {
    let Request { snapshot, caller, tool, .. } = request;
    let Step { write, target, undoing, expected, batch_settings, .. } = step;
    let is_recorded = snapshot.builtins_of(caller).any(|tool| tool.name == UNDO);
    let is_shown = match snapshot.undo {
        Undo::Off => request.is_dry_run()? && context.sight.rows,
        Undo::On | Undo::Required => context.sight.rows,
    };
    let is_kept = (is_recorded || snapshot.undo == Undo::Required) && step.irreversible.is_none();
    let captures =
        is_kept || undoing.is_some() || step.is_shown && (is_shown || caller.approve_writes);
    let room = match captures {
        true => Some(target.room_to_capture().await.map_err(ToolError::unapplied)?),
        false => None,
    };

    // Behind the gateway all agents are one caller, so no table is any one agent's own.
    let owner = (!caller.is_gateway()).then(|| ScratchOwner {
        caller: caller.id.clone(),
        database: context.permit.database().into(),
    });
    let (reads_committed, settings) =
        (undoing.is_some() || batch_settings.is_some(), batch_settings.unwrap_or_default());
    let mut settled =
        match target.write(write, Options { owner, captures, reads_committed, settings }).await {
            Ok(settled) => settled,
            Err(error) => return Err(tool.advise(context, write, error).await),
        };
    let affected = settled.effect.rows_affected;
    if let Err(error) = meets(*expected, affected) {
        return Err(settled.refuse(error).await);
    }
    let captured = match if captures { settled.capture().await } else { Ok(Vec::new()) } {
        Ok(captured) => captured,
        Err(error) => return Err(settled.refuse(error).await),
    };

    let mut differences = Vec::new();
    if let Some(undoing) = undoing {
        match undoing.compare(&captured) {
            Ok(Ok(found)) => differences = found,
            Ok(Err(objection)) => {
                settled.end().await;
                return Err(undoing::explain(context, objection).await);
            }
            Err(error) => return Err(settled.refuse(error).await),
        }
    }
    let lasts = !is_kept || request.server.outlives_a_call() || context.shelf.is_folder();
    let irreversible = step.irreversible.or_else(|| irreversible(&settled, &captured, lasts));
    let changes_rows = (!settled.effect.changes.is_empty() || settled.has_edited_large_object())
        && settled.effect.replaced.is_none()
        && undoing.is_none();
    if let Some(why) = irreversible.filter(|_| snapshot.undo == Undo::Required && changes_rows) {
        let why = format!(
            "this server takes only changes of rows that can be undone, and this one cannot: {why}."
        );
        return Err(settled.refuse(ToolError::refused(Refusal::Irreversible, why)).await);
    }
    Ok((settled, Trial { captured, differences, is_recorded, irreversible, room }))
}

fn irreversible(
    settled: &Settled,
    captured: &[Captured],
    record_lasts: bool,
) -> Option<&'static str> {
    let reasons = [
        (settled.has_changed_structure(), "it changes structure"),
        (settled.has_edited_large_object(), "it changes a large object"),
        (!record_lasts, "its record would end with this process, since there is no undo folder"),
        (!records::can_keep(captured), "its rows take over 16 MB"),
    ];
    let reason = reasons.into_iter().find(|(holds, _)| *holds);
    reason.map(|(_, why)| why).or_else(|| why_irreversible(captured))
}

pub fn meets(expected: Option<u64>, affected: u64) -> Result<()> {
    expected.filter(|expected| *expected != affected).map_or(Ok(()), |expected| {
        let why = format!("expect_rows is {expected}, but rowsAffected would be {affected}.");
        Err(ToolError::refused(Refusal::ExpectRows, why))
    })
}
