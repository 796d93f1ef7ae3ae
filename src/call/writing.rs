//! Leads a write from its plan to its end.

use crate::base::error::Result;
use crate::call::approval::{Approved, Proposal};
use crate::call::audit::Record;
use crate::call::commit::{Filing, summary};
use crate::call::ended::{Aim, Ended, end};
use crate::call::request::Request;
use crate::call::trial::{self, Step};
use crate::call::{bulk, bulk_undo};
use crate::tools::history::records::Name;
use crate::tools::{Context, Output, Plan, arguments};

pub async fn write(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    approved: Option<Approved>,
) -> Result<Output> {
    let aim = if request.is_dry_run()? { Aim::DryRun } else { Aim::Commit(approved) };
    let ended = run(request, context, record, aim).await?;
    Ok(ended.into_output(request, context, !aim.commits()).await)
}

/// Tries the write and rolls it back, so that a person can be shown what it would do.
pub async fn propose(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
) -> Result<Proposal> {
    Ok(run(request, context, record, Aim::Proposal).await?.into_proposal(request, context))
}

async fn run(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    aim: Aim,
) -> Result<Ended> {
    record.entry.dry_run = !aim.commits();
    let expected = request.arguments.optional("expect_rows", arguments::count)?;
    let (wish, undoing);
    let step = match request.tool.plan(context, &request.arguments).await? {
        Plan::Bulk => return Box::pin(bulk::run(request, context, record, aim, expected)).await,
        Plan::Undo(wish) if wish.parts.len() > 1 => {
            return Box::pin(bulk_undo::run(request, context, record, (aim, expected), &wish))
                .await;
        }
        Plan::Undo(one) => {
            wish = one;
            undoing = wish.undoing(context, 0).await?;
            Step::undoing(context, &undoing)?
        }
        Plan::Write(write) => Step::new(write, context.target),
    };
    let step = Step { expected, ..step };
    let (settled, trial) = trial::run(request, context, &step).await?;
    if let Err(error) = aim.check(request, || Approved::of(&settled.effect, &trial.captured)) {
        return Err(settled.refuse(error).await);
    }
    let name = Name::fresh();
    let filing = summary(&settled.effect).map(|summary| Filing {
        name: &name,
        part: 0,
        summary,
        cursor: None,
    });
    end(request, context, record, (settled, &step, trial), (aim, filing)).await
}
