//! Leads an undo from its request to its commit.

use super::request::{self, UndoRequest};
use super::{bulk, transaction};
use crate::base::error::Result;
use crate::change::journal::records::WriteId;
use crate::change::transact::{Filing, Outcome, Transactor};

pub async fn run(transactor: &mut Transactor<'_>, request: &UndoRequest) -> Result<Outcome> {
    if let Some(write) = request.writes.iter().find(|write| write.is_bulk) {
        return Box::pin(bulk::run(transactor, request, write)).await;
    }
    let parts = Vec::from_iter(request.writes.iter().flat_map(|write| &write.parts));
    let mut records = Vec::new();
    for part in &parts {
        records.push(request::load(&transactor.journal, &transactor.policy, &part.part).await?);
    }
    request.check_remove(&records)?;
    let headers = Vec::from_iter(records.iter().map(|record| record.header.clone()));
    let planned =
        transaction::plan(transactor, &headers, &records, transactor.journal.db.target.deadline)?;
    let (checked, report) = transaction::undo(transactor, &planned, request, records).await?;
    let checked = transactor.if_approved(checked, |digest| digest).await?;
    let id = WriteId::fresh();
    let undoes =
        parts.iter().zip(&headers).filter_map(|(it, header)| Some((&it.part, it.claim?, header)));
    let filing =
        Filing { undoes: undoes.collect(), ..Filing::whole(&id, &checked.open.settled.effect) };
    let outcome = transactor.finish(checked, filing).await?;
    Ok(Outcome { differences: Some(report.differences), script: report.script, ..outcome })
}
