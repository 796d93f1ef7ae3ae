//! Takes a bulk change back, batch by batch from its last. One transaction would hold the long lock that
//! the change has avoided. So every batch is first tried and rolled back, and only then is any committed.

use crate::base::error::{Category, Result};
use crate::call::approval::Approved;
use crate::call::audit::Record;
use crate::call::commit::Filing;
use crate::call::ended::{Aim, Ended, end};
use crate::call::request::Request;
use crate::call::trial::{self, Step};
use crate::db::Target;
use crate::tools::Context;
use crate::tools::history::records::Name;
use crate::tools::history::undoing::Wish;

pub async fn run(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    (aim, expected): (Aim, Option<u64>),
    wish: &Wish,
) -> Result<Ended> {
    let deadline = context.target.deadline.renewed(context.target.limits.job_timeout);
    let context = &Context { target: Target { deadline: &deadline, ..context.target }, ..*context };
    let (name, batches) = (Name::fresh(), wish.parts.len());
    let (mut tried, mut digest) = (None, Approved::NOTHING);
    for index in 0..batches {
        context.target.announce(&format!("Trying batch {} of {batches}", index + 1));
        let ended =
            batch(request, context, record, (wish, index), (Aim::DryRun, &name), tried.as_ref())
                .await?;
        digest = digest.and(&ended.digest().0);
        ended.join(&mut tried);
    }
    let mut whole = tried.expect("a bulk change has batches");
    trial::meets(expected, whole.effect.rows_affected)?;
    aim.check(request, || digest)?;
    whole.approved = Some(digest);

    if aim.commits() {
        let mut done: Option<Ended> = None;
        for index in 0..batches {
            context.target.announce(&format!("Undoing batch {} of {batches}", index + 1));
            let outcome =
                batch(request, context, record, (wish, index), (aim, &name), done.as_ref()).await;
            let error = match (outcome, &mut done) {
                (Ok(ended), done) => {
                    ended.join(done);
                    continue;
                }
                (Err(error), None) => return Err(error),
                (Err(error), Some(_)) => error,
            };
            let so_far =
                format!("the last {index} of the job's {batches} batches are undone and committed");
            let done = done.as_mut().expect("a batch has committed");
            record.note(&done.effect);
            if matches!(error.category, Category::ConnectionFailed | Category::InternalError) {
                return Err(error
                    .with(|it| it.is_unapplied = false)
                    .and(&format!("Before that, {so_far}.")));
            }
            record.entry.reason = error.refusal;
            let why = &error.message;
            done.effect.remarks.push(format!("The undo has stopped early: {so_far}. Once the cause is gone, repeat the call for the rest. Or undo this result's own id, to have the whole job again. The cause: {why}"));
            break;
        }
        whole = done.expect("a batch has committed");
    }
    whole.effect.remarks.push("The diff is that of one batch alone.".into());
    record.note(&whole.effect);
    Ok(whole)
}

/// `earlier` is what this call has done so far.
async fn batch(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    (wish, index): (&Wish, usize),
    (aim, name): (Aim, &Name),
    earlier: Option<&Ended>,
) -> Result<Ended> {
    let deadline = context.target.deadline.clone();
    let context = &Context { target: Target { deadline: &deadline, ..context.target }, ..*context };
    let undoing = wish.undoing(context, index).await?;
    let irreversible = earlier.and_then(|it| it.trial.irreversible);
    let step =
        Step { is_shown: earlier.is_none(), irreversible, ..Step::undoing(context, &undoing)? };
    let (settled, trial) = trial::run(request, context, &step).await?;
    let summary =
        format!("{} of the {} batches of {}", index + 1, wish.parts.len(), undoing.header.id);
    let filing = Filing { name, part: index as u32, summary, cursor: None };
    end(request, context, record, (settled, &step, trial), (aim, Some(filing))).await
}
