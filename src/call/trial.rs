//! Runs a write up to the point where only its commit or its rollback is left.

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::call::audit::Record;
use crate::call::request::Request;
use crate::config::Undo;
use crate::db::undo::{Difference, why_irreversible};
use crate::db::{Captured, ScratchOwner, Settled, Target, Write};
use crate::tools::history::undoing::{self, Undoing};
use crate::tools::history::{UNDO, records};
use crate::tools::{Context, arguments};

/// What is known of a write that has passed every guard.
pub struct Trial<'c> {
    pub plan: Write,
    pub target: Target<'c>,
    /// Empty where nobody would see them.
    pub captured: Vec<Captured>,
    /// The write that this one takes back, and what will differ from before that.
    pub undoing: Option<(Undoing, Vec<Difference>)>,
    /// Whether its caller has the tool `undo`.
    pub is_recorded: bool,
    /// Why it could not be undone.
    pub irreversible: Option<&'static str>,
}

pub async fn run<'c>(
    request: &Request<'_>,
    context: &Context<'c>,
    record: &mut Record,
) -> Result<(Settled<'c>, Trial<'c>)> {
    let Request { snapshot, caller, tool, arguments, .. } = request;
    let expected = arguments.optional("expect_rows", arguments::count)?;
    let plan = tool.plan(context, arguments).await?;
    let undoing = (tool.is_builtin() && tool.name == UNDO)
        .then(|| Undoing::new(context, arguments))
        .transpose()?;
    let target = undoing.as_ref().map_or(Ok(context.target), |it| it.target(context))?;
    let is_recorded = snapshot.builtins_of(caller).any(|tool| tool.name == UNDO);
    let is_shown = match snapshot.undo {
        Undo::Off => request.is_dry_run()? && context.sight.rows,
        Undo::On => context.sight.rows,
        Undo::Required => true,
    };
    let captures = is_recorded || is_shown || caller.approve_writes;
    let _room = match captures {
        true => Some(target.room_to_capture().await.map_err(ToolError::unapplied)?),
        false => None,
    };

    // Behind the gateway all agents are one caller, so no table is any one agent's own.
    let owner = (!caller.is_gateway()).then(|| ScratchOwner {
        caller: caller.name.clone(),
        database: context.permit.database().into(),
    });
    let mut settled = match target.write(&plan, owner).await {
        Ok(settled) => settled,
        Err(error) => return Err(tool.advise(context, &plan, error).await),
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
    if let Some(undoing) = &undoing {
        match undoing.compare(&captured) {
            Ok(Ok(found)) => differences = found,
            Ok(Err(objection)) => {
                settled.end().await;
                return Err(undoing::explain(context, objection).await);
            }
            Err(error) => return Err(settled.refuse(error).await),
        }
    }
    let irreversible = irreversible(request, &settled, &captured);
    let changes_rows = !settled.effect.changes.is_empty() && settled.effect.replaced.is_none();
    if let Some(why) = irreversible.filter(|_| snapshot.undo == Undo::Required && changes_rows) {
        let why = format!(
            "this server takes only changes of rows that can be undone, and this one cannot: {why}."
        );
        return Err(settled.refuse(ToolError::refused(Refusal::Irreversible, why)).await);
    }
    record.entry.changes.clone_from(&settled.effect.all_changes);
    record.entry.replaced.clone_from(&settled.effect.replaced);
    let undoing = undoing.zip(Some(differences));
    Ok((settled, Trial { plan, target, captured, undoing, is_recorded, irreversible }))
}

fn irreversible(
    request: &Request,
    settled: &Settled,
    captured: &[Captured],
) -> Option<&'static str> {
    let reasons = [
        (settled.has_changed_structure, "it changes structure"),
        (!request.server.outlives_a_call(), "its record would end with this process"),
        (!records::can_keep(captured), "its rows take over 16 MB"),
    ];
    reasons
        .into_iter()
        .find(|(holds, _)| *holds)
        .map(|(_, why)| why)
        .or_else(|| why_irreversible(captured))
}
