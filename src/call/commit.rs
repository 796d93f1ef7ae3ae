//! The one path to a commit: store the write's record, log it, and only then commit.

use crate::base::calendar;
use crate::base::error::Result;
use crate::call::audit::Record;
use crate::call::request::Request;
use crate::call::trial::{Step, Trial};
use crate::db::{Effect, Returned, Settled};
use crate::tools::Context;
use crate::tools::history::format::Header;
use crate::tools::history::records::{Name, PROCESS, Part};

const TABLES_IN_A_SUMMARY: usize = 5;

/// Where the record of a step goes, and what `list_writes` says of it.
pub struct Filing<'n> {
    pub name: &'n Name,
    pub part: u32,
    pub summary: String,
    /// Where a bulk change goes on after this step.
    pub cursor: Option<String>,
}

/// `None` if the write has changed nothing.
pub fn summary(effect: &Effect) -> Option<String> {
    let mut parts =
        Vec::from_iter(effect.changes.iter().take(TABLES_IN_A_SUMMARY).map(ToString::to_string));
    parts.extend((effect.changes.len() > TABLES_IN_A_SUMMARY).then(|| "more tables".into()));
    parts.extend(effect.replaced.is_some().then(|| "a change of structure".into()));
    (!parts.is_empty()).then(|| parts.join("; "))
}

pub async fn commit(
    request: &Request<'_>,
    context: &Context<'_>,
    record: &mut Record,
    (settled, step, trial): (Settled<'_>, &Step<'_>, &Trial),
    filing: Option<Filing<'_>>,
) -> Result<Returned> {
    let (mut part, mut claimed) = (None::<Part>, None);
    let prepared = async {
        if let Some(Filing { name, part: number, summary, cursor }) = filing {
            let header = Header {
                id: name.id.clone(),
                time: calendar::now(),
                caller: request.caller.id.caller().into(),
                process: Some(PROCESS.clone()),
                database: context.permit.database().into(),
                database_id: settled.database_id(),
                login: step
                    .undoing
                    .as_ref()
                    .map_or(&request.tool.login, |it| &it.header.login)
                    .clone(),
                tool: request.tool.name.clone(),
                write_rows: step.target.limits.write_rows,
                summary,
                cursor,
                transaction: settled.transaction.clone(),
                undoable: trial.irreversible.is_none(),
            };
            name.part(number).store(context, &header, &trial.captured).await?;
            part = Some(name.part(number));
            record.entry.undo = header.undoable.then_some(header.id);
        }
        if let Some(undoing) = &step.undoing {
            undoing.part.claim(context, undoing.claim, settled.transaction.as_ref()).await?;
            claimed = Some(undoing);
        }
        record.announce_commit(request).await
    };
    let outcome = match prepared.await {
        Ok(()) => settled.commit().await,
        Err(error) => Err(settled.refuse(error).await),
    };
    // Where the outcome is unknown nothing is noted, so whoever reads the record asks Postgres again.
    let has_committed = match &outcome {
        Err(error) if !error.is_unapplied => return outcome,
        outcome => outcome.is_ok(),
    };
    match (part, has_committed) {
        (Some(part), true) => part.note_commit(context).await,
        (Some(part), false) => part.note_rollback(context).await,
        (None, _) => {}
    }
    match (claimed, has_committed) {
        (Some(undoing), true) => undoing.part.note_undo(context).await,
        (Some(undoing), false) => undoing.part.note_failed_undo(context, undoing.claim).await,
        (None, _) => {}
    }
    outcome
}
