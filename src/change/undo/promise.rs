//! An id is a promise. So before a write commits, this finds out whether its undo would work, where need be by
//! making that undo and rolling it back.

use std::collections::HashSet;
use std::sync::Arc;

use adaptive_pg_wire::SqlState;

use super::converge::Halt;
use super::refusal::without_values;
use super::rehearsal::{self, mark_touched_times, rehearse};
use super::rules::effects::stuck_columns;
use super::rules::goals::Recorded;
use super::rules::ledger::{Goal, Ledger, Source, TableRows, TrackedRow};
use super::rules::obstacle::{Cause, Obstacle};
use super::rules::roles::{self, Roles};
use crate::base::error::{Result, ToolError};
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::db::{Author, CapturedTable, Rejection, RowChange, Settled, StructureRecord};

/// What is known of the undo of a write that gets an id.
#[derive(Clone, Default)]
pub struct Promise {
    /// The stages of a change of structure, whose rows are all in there too.
    pub structure: Vec<StructureRecord>,
    pub roles: Roles,
    pub rehearsed_rows: u64,
    pub only_updates: bool,
    /// Sentences for the write's note: that its undo is untried, or needs `accept`.
    pub warnings: Vec<String>,
    /// The tables that it holds for, each with whether rows were inserted, updated and deleted there.
    /// A later batch that changes no others needs no rehearsal of its own, unless something is derived.
    /// `None` holds for all.
    pub covers: Option<HashSet<(u32, [bool; 3])>>,
}

impl Promise {
    fn warn(&mut self, warning: Option<String>) {
        self.warnings.extend(warning.filter(|it| !self.warnings.contains(it)));
    }
}

/// The error is why the write could not be undone.
pub async fn promise(
    settled: &mut Settled<'_>,
    captured: &mut [CapturedTable],
    earlier: Option<&Arc<Promise>>,
    visible: Option<&[TableName]>,
) -> Result<Result<Arc<Promise>, String>> {
    if let Some(why) = captured.iter().find_map(lost_values) {
        return Ok(Err(why));
    }
    let kinds = HashSet::from_iter(
        captured.iter().map(|it| (it.table.oid, it.counts().map(|rows| rows > 0))),
    );
    // That triggers have brought a value back in some rows says nothing of other rows.
    let holds = |it: &&Arc<Promise>| {
        !it.roles.has_derived() && it.covers.as_ref().is_none_or(|covers| kinds.is_subset(covers))
    };
    if let Some(earlier) = earlier.filter(holds) {
        return Ok(Ok(earlier.clone()));
    }
    let covers =
        kinds.into_iter().chain(earlier.and_then(|it| it.covers.clone()).into_iter().flatten());
    let mut promise = Promise {
        covers: Some(covers.collect()),
        only_updates: settled.only_updates(),
        ..earlier.map(|it| (**it).clone()).unwrap_or_default()
    };
    promise.roles.keep_only_stamps();
    let mut doubtful_logs = Vec::from_iter(
        captured.iter().filter(|it| is_doubtful_log(it, captured, settled)).cloned(),
    );
    let lacking = captured.iter().find(|it| lacks_privilege(it));
    let mut lacking = lacking.map(|it| {
        format!("in {}, the login lacks a privilege that the undo would need", it.shown_as)
    });

    let mut untried =
        settled.has_changed_session().then_some("a statement has changed the role or a setting");
    if lacking.is_some()
        || captured.iter().any(may_resist)
        || !doubtful_logs.is_empty() && captured.len() > 1
    {
        if settled.may_reach_outside().await? {
            untried = Some("a trigger could act outside the database, where no rollback reaches");
        } else {
            mark_touched_times(captured, settled, &mut promise.roles);
            let (mut steps, mut ledger) = (settled.rehearsal(), Ledger::default());
            let outcome = rehearse(&mut steps, &mut ledger, captured, &promise.roles).await;
            match outcome {
                Err(Halt::Failed(error)) if !is_about_the_undo(&error) => {
                    return Err(without_values(error));
                }
                _ => steps.roll_back().await?,
            }
            match outcome {
                Ok(recorded) => {
                    if let Err(why) = learn(&mut promise, &mut ledger, captured, &recorded, visible)
                    {
                        return Ok(Err(why));
                    }
                    let is_logged = |oid| {
                        ledger.tables.iter().any(|it| it.table.oid == oid && it.unseen.is_some())
                    };
                    doubtful_logs.retain(|table| !is_logged(table.table.oid));
                    lacking = None;
                }
                Err(Halt::Obstacles(obstacles))
                    if obstacles.0.iter().all(|it| is_about_the_time(it, captured, settled)) =>
                {
                    untried = Some("a history takes no two changes of a row at one time");
                }
                Err(Halt::Obstacles(obstacles)) => {
                    return Ok(Err(format!(
                        "its undo would fail: {}",
                        obstacles.0[0].clause(visible)
                    )));
                }
                Err(Halt::Failed(error)) if let Some(why) = why_cut_short(&error) => {
                    untried = Some(why)
                }
                Err(Halt::Failed(error)) => {
                    return Ok(Err(format!(
                        "its undo would be refused: {}",
                        error.message.trim_end_matches('.')
                    )));
                }
            }
        }
    }
    if let Some(why) = lacking.or_else(|| doubtful_logs.first().and_then(why_unseen)) {
        return Ok(Err(why));
    }
    promise.warn(untried.map(|why| format!("Its undo is untried, since {why}.")));
    Ok(Ok(Arc::new(promise)))
}

/// Whether the rehearsal has met a guard or been cut short, and the write itself can still go on.
fn is_about_the_undo(error: &ToolError) -> bool {
    match error.refusal {
        Some(refusal) => !matches!(refusal, Refusal::Timeout | Refusal::Cancelled),
        None => why_cut_short(error).is_some(),
    }
}

/// The rehearsal has the write's own `now()`, so a history gets an empty period, or one time twice.
fn is_about_the_time(obstacle: &Obstacle, captured: &[CapturedTable], settled: &Settled) -> bool {
    let Cause::Rejected(Rejection { code, table: Some(name), .. }) = &obstacle.cause else {
        return false;
    };
    let has_logged_the_time = |it: &CapturedTable| {
        let logged =
            it.real_changes().filter(|it| it.before.is_none() && it.author != Author::Statement);
        let mut cells = logged
            .filter_map(RowChange::new_row)
            .flat_map(|row| row.cells().zip(&it.table.columns));
        cells.any(|(cell, column)| roles::is_now(column, cell, settled.state()))
    };
    let is_about_a_period =
        *code == SqlState::CHECK_VIOLATION || *code == SqlState::EXCLUSION_VIOLATION;
    is_about_a_period && captured.iter().any(|it| it.table.name == *name && has_logged_the_time(it))
}

/// A log that stays, although it has triggers of its own and the undo has had to put a total back by hand. That
/// is what a ledger looks like whose entries do not refer to their cause.
fn log_with_effects(ledger: &Ledger) -> Option<&TableName> {
    let has_set_total = |rows: &TableRows| {
        let is_total =
            |at: usize| rows.columns[at].is_written && roles::is_quantity(&rows.table, at);
        let is_by_trigger = |row: &TrackedRow| {
            matches!(row.goal, Goal::Restore(_)) && row.origin.0 == Author::Trigger
        };
        rows.rows.iter().any(is_by_trigger) && (0..rows.roles.len()).any(is_total)
    };
    let is_one_sided = |rows: &&TableRows| {
        rows.table.triggers.any
            && rows.has_log_from(Source::Write)
            && !rows.has_log_from(Source::Undo)
    };
    let log =
        ledger.tables.iter().find(is_one_sided).filter(|_| ledger.tables.iter().any(has_set_total));
    log.map(|rows| &rows.shown_as)
}

fn why_cut_short(error: &ToolError) -> Option<&'static str> {
    match error.sqlstate {
        SqlState::LOCK_NOT_AVAILABLE | SqlState::DEADLOCK_DETECTED => {
            Some("another session holds a lock that it needs")
        }
        SqlState::QUERY_CANCELED => Some("that would take too much of the call's time"),
        _ => None,
    }
}

fn why_unseen(captured: &CapturedTable) -> Option<String> {
    let why = captured.changes.as_ref().err()?.why;
    Some(format!("the rows of {} could not be captured, since {why}", captured.shown_as))
}

/// Why the captured rows are not enough to put this table back.
fn lost_values(captured: &CapturedTable) -> Option<String> {
    if captured.changes.as_ref().is_err_and(|unseen| !unseen.has_only_gained_rows()) {
        return why_unseen(captured);
    }
    let table = &captured.table;
    let is_lost = |change: &RowChange| match (change.old_row(), change.new_row()) {
        (Some(old), None) => !table.can_insert_whole(old),
        (Some(old), Some(_)) => change
            .updated_columns()
            .iter()
            .any(|&at| !old.cell(at).is_whole() && !table.columns[at].is_generated),
        (None, _) => table.has_hidden_column() && table.key.is_empty(),
    };
    let why = captured.hazard.or_else(|| {
        captured.real_changes().any(is_lost).then_some(match table.has_hidden_column() {
            true => "rows have values in hidden columns, which no undo could put back",
            false => "an old value has over 1 MB",
        })
    });
    why.map(|why| format!("in {}, {why}", captured.shown_as))
}

/// A table that cannot be read is no obstacle if it has only gained rows from a trigger. That is certain where
/// it cannot have been the target of a plain statement. Otherwise the rehearsal has to show that it is a log.
fn is_doubtful_log(captured: &CapturedTable, all: &[CapturedTable], settled: &Settled) -> bool {
    let table = &captured.table;
    let could_be_target =
        table.triggers.any && table.columns.iter().any(|column| column.may_insert);
    let has_source = all.iter().any(|other| other.changes.is_ok() && other.table.triggers.any);
    captured.changes.is_err() && !(settled.is_plain() && has_source && !could_be_target)
}

fn lacks_privilege(captured: &CapturedTable) -> bool {
    let (table, columns) = (&captured.table, &captured.table.columns);
    let may_insert = columns.iter().all(|column| column.may_insert || column.is_generated);
    captured.real_changes().any(|change| match (&change.before, &change.after) {
        (None, _) => change.author != Author::Trigger && !table.access.may_delete,
        (_, None) => !may_insert,
        _ => change
            .updated_columns()
            .iter()
            .any(|&at| !columns[at].may_update && !columns[at].is_generated),
    })
}

/// Whether anything but later work could be in the way of this table's undo.
fn may_resist(captured: &CapturedTable) -> bool {
    let (table, [inserted, updated, deleted]) = (&captured.table, captured.counts());
    let is_delicate = |at: &usize| {
        table.columns[*at].is_always_identity
            || table.columns[*at].is_unique && inserted + updated + deleted > 1
    };
    captured.changes.is_ok()
        && (table.triggers.any
            || table.access.is_filtered
            || table.may_refuse_old_rows && updated + deleted > 0
            || table.may_refuse_deletes && inserted > 0
            || table.is_written_through_root()
            || inserted > 0 && deleted > 0
            || captured.real_changes().any(|it| {
                it.author != Author::Statement || it.updated_columns().iter().any(is_delicate)
            }))
}

/// Takes from a rehearsal that has converged what the record has to keep.
fn learn(
    promise: &mut Promise,
    ledger: &mut Ledger,
    captured: &mut [CapturedTable],
    recorded: &[Recorded],
    visible: Option<&[TableName]>,
) -> Result<(), String> {
    let stuck = stuck_columns(ledger, &|_, _| false);
    if let Some(counter) = stuck.0.iter().find(|it| it.cause == Cause::Miscounted) {
        return Err(format!("its undo would fail: {}", counter.clause(visible)));
    }
    let columns = Vec::from_iter(
        stuck.0.iter().flat_map(|it| it.columns.iter().map(|&at| it.accept_name(at))),
    );
    let warning = (!columns.is_empty()).then(|| {
        format!(
            "Its undo would need accept for {}, which triggers keep from coming back.",
            columns.join(", ")
        )
    });
    promise.warn(warning);

    promise.roles = rehearsal::roles(ledger);
    rehearsal::name_logs(ledger, captured, recorded);
    promise.warn(log_with_effects(ledger).map(|log| {
        format!("Its undo would keep the rows that triggers have added to {log}, and yet take back the totals that follow from them, unless remove names that table.")
    }));
    let changed = |rows: &TableRows| {
        rows.rows.iter().filter(|row| row.undone_by.is_some()).count() as u64 + rows.unseen_log_rows
    };
    promise.rehearsed_rows = ledger.tables.iter().map(changed).sum();
    Ok(())
}
