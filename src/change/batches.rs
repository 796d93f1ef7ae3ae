//! Drives a change that commits batch by batch: a bulk change, or the undo of one.
//!
//! One transaction would hold its locks for too long. The price is that such a change can stop part of
//! the way, with its earlier batches committed, and the answer then has to say exactly how far it got.

use super::transact::{Outcome, Transactor};
use crate::base::error::{Category, Result};

pub trait Batches {
    /// Runs one batch, and counts it as done. `so_far` is what this call has done before. `None` means
    /// that the batch was rolled back, and is to be tried again.
    fn next(
        &mut self,
        transactor: &mut Transactor<'_>,
        so_far: Option<&Outcome>,
    ) -> impl Future<Output = Result<Option<Outcome>>> + Send;

    fn is_finished(&self) -> bool;

    /// Says what is committed, as in "40 of the 90 rows are done and committed".
    fn progress(&self) -> String;

    /// Says that the change has stopped early after that `progress`, and how to go on.
    fn early_stop(&self, progress: &str) -> String;
}

/// Runs at least one batch. A failure after the first is no error: the outcome's remarks tell of it, and
/// the batches are then not finished.
pub async fn run(transactor: &mut Transactor<'_>, batches: &mut impl Batches) -> Result<Outcome> {
    let mut whole = loop {
        if let Some(first) = batches.next(transactor, None).await? {
            break first;
        }
    };
    let mut failure = None;
    while failure.is_none() && !batches.is_finished() {
        match batches.next(transactor, Some(&whole)).await {
            Ok(later) => later.into_iter().for_each(|later| whole.absorb(later)),
            Err(error) => failure = Some(error),
        }
    }
    transactor.audit.note_effect(&whole.effect);
    let Some(error) = failure else { return Ok(whole) };
    if !transactor.mode.commits() {
        return Err(error);
    }
    let progress = batches.progress();
    if error.category == Category::ConnectionFailed && !error.is_unapplied {
        return Err(error.and(&format!("That was one batch. Before it, {progress}.")));
    }
    let cause = match error.category {
        Category::InternalError => "the server failed.",
        _ => error.for_strangers.filter(|_| transactor.policy.is_remote).unwrap_or(&error.message),
    };
    let (stop, cause) = (batches.early_stop(&progress), cause.trim_end_matches('.'));
    whole.effect.remarks.push(format!("{stop} The cause: {cause}."));
    transactor.audit.note_refusal(error.refusal);
    Ok(whole)
}
