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
    pub fn undoing(
        context: &Context<'c>,
        undoing: &'c Undoing<'c>,
        expected: Option<u64>,
    ) -> Result<Self> {
        let (write, target) = (undoing.write()?, undoing.target(context)?);
        Ok(Self { write, target, undoing: Some(undoing), expected })
    }
}

pub async fn run<'c>(
    request: &Request<'_>,
    context: &Context<'_>,
    step: &Step<'c>,
) -> Result<(Settled<'c>, Trial)> {
    let Request { snapshot, caller, tool, .. } = request;
    let Step { write, target, undoing, expected } = step;
    let is_recorded = snapshot.builtins_of(caller).any(|tool| tool.name == UNDO);
    let is_shown = match snapshot.undo {
        Undo::Off => request.is_dry_run()? && context.sight.rows,
        Undo::On => context.sight.rows,
        Undo::Required => true,
    };
    let captures = is_recorded || is_shown || caller.approve_writes;
    let room = match captures {
        true => Some(target.room_to_capture().await.map_err(ToolError::unapplied)?),
        false => None,
    };

    // Behind the gateway all agents are one caller, so no table is any one agent's own.
    let owner = (!caller.is_gateway()).then(|| ScratchOwner {
        caller: caller.name.clone(),
        database: context.permit.database().into(),
    });
    let mut settled = match target
        .write(write, Options { owner, captures, reads_committed: undoing.is_some() })
        .await
    {
        Ok(settled) => settled,
        Err(error) => return Err(tool.advise(context, write, error).await),
    };
    let affected = settled.effect.rows_affected;
    if let Some(expected) = expected.filter(|expected| *expected != affected) {
        let why = format!("expect_rows is {expected}, but rowsAffected would be {affected}.");
        return Err(settled.refuse(ToolError::refused(Refusal::ExpectRows, why)).await);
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
    let lasts = request.server.outlives_a_call() || context.shelf.is_folder();
    let irreversible = irreversible(&settled, &captured, lasts);
    let changes_rows = !settled.effect.changes.is_empty() && settled.effect.replaced.is_none();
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
        (!record_lasts, "its record would end with this process, since there is no undo folder"),
        (!records::can_keep(captured), "its rows take over 16 MB"),
    ];
    let reason = reasons.into_iter().find(|(holds, _)| *holds);
    reason.map(|(_, why)| why).or_else(|| why_irreversible(captured))
}
