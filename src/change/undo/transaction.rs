//! One transaction of an undo. It takes records back, the newest first, each from the state that the one
//! before has left.

use super::converge::{Halt, converge};
use super::enter::{Options, enter};
use super::refusal::{explain, without_values};
use super::request::{self, OTHER_DATABASE, UndoRequest};
use super::rules::differences::{Differences, Originals};
use super::rules::effects::stuck_columns;
use super::rules::ledger::Ledger;
use super::rules::obstacle::{Cause, Obstacle};
use super::stamps;
use super::structure::{self, Restored};
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::change::journal::format::{Header, Record};
use crate::change::journal::records::refused;
use crate::change::transact::{CheckedWrite, OpenWrite, PlannedWrite, Transactor};
use crate::db::{Deadline, Intent, Sql, Steps, StructureRecord, Target, Write};

const NOTHING: &str = "SELECT WHERE false";

/// What an undo has to report, besides the effect of its transaction.
pub struct Report {
    pub differences: Differences,
    pub script: Vec<String>,
}

/// The plan for a transaction that undoes the records with these `headers`. It starts as a write of nothing,
/// which the undo's steps then go on with.
pub fn plan<'p, 't: 'p>(
    transactor: &Transactor<'t>,
    headers: &'p [Header],
    records: &[Record],
    deadline: &'p Deadline,
) -> Result<PlannedWrite<'p>> {
    let structures = || records.iter().flat_map(|record| &record.structure);
    let rows = records.iter().flat_map(|record| &record.tables).flat_map(|table| table.counts());
    let rows = rows.chain(structures().map(StructureRecord::rows)).sum();
    let start = match structures().next() {
        None => Write::new(vec![Sql::new(NOTHING)], Intent::Rows),
        Some(_) => Write::new(vec![Sql::verbatim(NOTHING.into(), Vec::new())], Intent::Migration),
    };
    Ok(PlannedWrite {
        target: Target { deadline, ..request::target(&transactor.journal.db, headers, rows)? },
        login: &headers[0].login,
        is_undo: true,
        ..transactor.plan(start)
    })
}

async fn open<'w>(
    transactor: &Transactor<'_>,
    planned: &'w PlannedWrite<'w>,
) -> Result<OpenWrite<'w>> {
    transactor.open(planned).await.map_err(|error| match error.refusal {
        Some(Refusal::OtherDatabase) => refused(OTHER_DATABASE),
        _ => error,
    })
}

/// Rolls the transaction back, and words the reason.
async fn refuse(
    transactor: &Transactor<'_>,
    open: OpenWrite<'_>,
    id: Option<&str>,
    halt: Halt,
) -> ToolError {
    match halt {
        Halt::Failed(error) => {
            let error = open.settled.refuse(without_values(error)).await;
            id.into_iter().fold(error, ToolError::about)
        }
        Halt::Obstacles(obstacles) => {
            open.settled.end().await;
            explain(&transactor.journal.db, id, obstacles).await
        }
    }
}

/// Leaves only the commit to do.
pub async fn undo<'w>(
    transactor: &Transactor<'_>,
    planned: &'w PlannedWrite<'w>,
    request: &UndoRequest,
    records: Vec<Record>,
) -> Result<(CheckedWrite<'w>, Report)> {
    let mut open = open(transactor, planned).await?;
    let (mut ledger, mut differences, is_lone) =
        (Ledger::default(), Differences::default(), records.len() == 1);
    let has_structure = records.iter().any(|record| !record.structure.is_empty());
    let limits = transactor.journal.db.target.limits;
    let mut restored = Restored::default();
    open.settled.effect.steps.clear();
    let mut steps = open.settled.steps();
    for record in records {
        let id = (!is_lone).then(|| record.header.id.clone());
        let undone = if record.structure.is_empty() {
            undo_record(&mut steps, &mut ledger, record, request, &planned.target, &mut differences)
                .await
        } else {
            let undoing =
                undo_structure(&mut steps, &mut ledger, &record.structure, &limits, &mut restored);
            Box::pin(undoing).await.map_err(Halt::from)
        };
        if let Err(halt) = undone {
            return Err(refuse(transactor, open, id.as_deref(), halt).await);
        }
    }
    let (mut captured, last) = (restored.rows, ledger.into_changes());
    let finished = async {
        if has_structure {
            steps.record_rows(&last).await?;
        }
        captured.extend(last);
        steps.finish(&captured).await
    };
    if let Err(error) = finished.await {
        return Err(refuse(transactor, open, None, error.into()).await);
    }
    let checked = transactor.decide(open, captured).await?;
    if let Err(error) = keeps_what_it_destroys(&checked, &limits) {
        return Err(checked.open.settled.refuse(error).await);
    }
    differences.absorb(restored.differences);
    Ok((checked, Report { differences, script: restored.script }))
}

/// A record says which tables its change has made, and others may have been able to write it. So an undo drops
/// more than `drop_rows` only if it can be undone itself.
fn keeps_what_it_destroys(checked: &CheckedWrite, limits: &Limits) -> Result<()> {
    let rows: u64 = checked.open.settled.effect.destroyed.iter().map(|it| it.rows).sum();
    let Some(why) = checked.recording.reason().filter(|_| rows > limits.drop_rows()) else {
        return Ok(());
    };
    let message = format!(
        "cannot undo: that would destroy the data of {rows} rows, over the drop_rows limit of {}, and for good, since \
         {why}. The operator can raise drop_rows.",
        limits.drop_rows()
    );
    Err(ToolError::refused(Refusal::DropRows, message))
}

/// A change of structure moves rows and replaces tables, so the steps that follow start with a new ledger.
async fn undo_structure(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    stages: &[StructureRecord],
    limits: &Limits,
    restored: &mut Restored,
) -> Result<()> {
    let mut earlier = std::mem::take(ledger);
    ledger.unread = earlier
        .tables
        .iter()
        .map(|it| it.table.oid)
        .chain(std::mem::take(&mut earlier.unread))
        .collect();
    let rows = earlier.into_changes();
    steps.record_rows(&rows).await?;
    restored.rows.extend(rows);
    for stage in stages.iter().rev() {
        structure::undo(steps, stage, limits, restored).await?;
    }
    ledger.unread.extend(restored.tables.values());
    ledger.restored.clone_from(&restored.tables);
    Ok(())
}

async fn undo_record(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    record: Record,
    request: &UndoRequest,
    target: &Target<'_>,
    differences: &mut Differences,
) -> Result<(), Halt> {
    let options = Options {
        locks: true,
        removes_log: &|rows| request.removes_log(rows),
        visible: target.tables,
    };
    let (recorded, mut obstacles) = enter(steps, ledger, record, &options).await?;
    let originals = Originals::of(ledger, recorded);
    let accepts = |rows: &_, column| request.accepts(rows, column);
    if !obstacles.0.is_empty() {
        // Later rows that refer to an inserted one show only when that is deleted, and the refusal has to name them too.
        if ledger.removes_referred_rows()
            && !steps.may_reach_outside().await?
            && let Err(Halt::Obstacles(more)) = converge(steps, ledger, &accepts).await
        {
            let is_reference =
                |it: &Obstacle| matches!(it.cause, Cause::Referred | Cause::StillReferred(_));
            obstacles.0.extend(more.0.into_iter().filter(is_reference));
        }
        return Err(obstacles.into());
    }
    converge(steps, ledger, &accepts).await?;
    stuck_columns(ledger, &accepts).into_result()?;
    stamps::confirm(steps, ledger).await?;
    Box::pin(stamps::put_back(steps, ledger, &accepts)).await?;
    differences.add_record(ledger, &originals);
    Ok(())
}

/// Looks for later work in a record's rows, and writes nothing. The inner error is the refusal that it would cause.
pub async fn check(
    transactor: &Transactor<'_>,
    record: Record,
    deadline: &Deadline,
) -> Result<Result<()>> {
    let (headers, deadline) = ([record.header.clone()], deadline.for_next_statement());
    let planned = plan(transactor, &headers, &[], &deadline)?;
    let mut open = open(transactor, &planned).await?;
    let options = Options { locks: false, removes_log: &|_| false, visible: planned.target.tables };
    let entered = enter(&mut open.settled.steps(), &mut Ledger::default(), record, &options).await;
    match entered.and_then(|(_, obstacles)| Ok(obstacles.into_result()?)) {
        Ok(()) => {
            open.settled.end().await;
            Ok(Ok(()))
        }
        Err(halt @ Halt::Obstacles(_)) => Ok(Err(refuse(transactor, open, None, halt).await)),
        Err(halt) => Err(refuse(transactor, open, None, halt).await),
    }
}
