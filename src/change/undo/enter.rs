//! Finds a record's rows as they are now, and gives them their goals.

use std::sync::Arc;

use super::converge::Halt;
use super::rules::goals::{self, Recorded};
use super::rules::ledger::{Ledger, TableRows};
use super::rules::obstacle::{Cause, Obstacles};
use super::{stamps, statements};
use crate::base::names::TableName;
use crate::change::journal::format::Record;
use crate::db::{CapturedTable, RowChange, Steps, Table};

pub struct Options<'o> {
    /// Whether the rows are locked, as they have to be before any is written.
    pub locks: bool,
    /// Whether the caller wants the rows that triggers have inserted into this table removed.
    pub removes_log: &'o (dyn Fn(&TableRows) -> bool + Sync),
    /// The only tables that an answer may name.
    pub visible: Option<&'o [TableName]>,
}

/// Also gives every obstacle that can be seen before anything is written. The rows of those have no new goal.
pub async fn enter(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    record: Record,
    options: &Options<'_>,
) -> Result<(Vec<Recorded>, Obstacles), Halt> {
    read_unread_tables(steps, ledger, options.visible).await?;
    ledger.start_record(&record.roles);
    ledger.only_updates = record.header.only_updates;
    let write_xid = record.header.transaction.as_ref().map_or(0, |it| it.short_id());
    let current = steps
        .tables(&Vec::from_iter(
            record
                .tables
                .iter()
                .map(|it| *ledger.restored.get(&it.table.name).unwrap_or(&it.table.oid)),
        ))
        .await?;
    let (mut recorded, mut obstacles) = (Vec::new(), Obstacles::default());
    for (captured, now) in record.tables.into_iter().zip(current) {
        let is_log = captured.real_changes().all(RowChange::is_logged);
        let (then, shown_as) = (captured.table.clone(), captured.shown_as.clone());
        match now
            .and_then(|now| in_current_columns(ledger, captured, &now, write_xid, options.visible))
        {
            Some(table) => recorded.push(table),
            // A log may have been dropped or rotated since.
            None if is_log => {}
            None => {
                let shown_as = shown_as.within(options.visible);
                obstacles.add(
                    &TableRows::new(&then, &shown_as, &ledger.roles),
                    Cause::Reshaped,
                    None,
                    &[],
                );
            }
        }
    }

    // A log's rows matter only if they may have to go. Without a key, finding them would take a scan.
    let may_have_to_go = |table: &Recorded| {
        let rows = &ledger.tables[table.table];
        let is_log = table.changes.iter().all(RowChange::is_logged);
        let is_unique = rows.table.columns.iter().any(|column| column.is_unique);
        !is_log
            || is_unique
            || !rows.table.foreign_keys.is_empty()
            || (options.removes_log)(rows)
            || rows.table.triggers.any
    };
    let (mut recorded, plain_logs): (Vec<_>, Vec<_>) =
        recorded.into_iter().partition(may_have_to_go);
    for log in plain_logs {
        for row in log.changes.iter().filter_map(RowChange::new_row) {
            *ledger.tables[log.table].unlocated_log_rows.entry(row.clone()).or_default() += 1;
        }
    }

    locate(steps, ledger, &mut recorded, options.locks, &mut obstacles).await?;
    for table in &recorded {
        goals::distrust_derived(ledger, table);
        stamps::find(steps, ledger, table).await?;
        // Where the write has updated rows, its rehearsal has met the stamps.
        if record.header.rehearsed_rows > Some(0)
            && table.changes.iter().any(|it| !it.updated_columns().is_empty())
        {
            ledger.tables[table.table].columns.iter_mut().for_each(|it| it.has_kept_value = true);
        }
    }
    // A record of the first version does not say what a rehearsal has found, so it has no derived values.
    ledger.may_try_redo = record.header.rehearsed_rows.is_some()
        && options.locks
        && ledger.tables.iter().any(|it| it.table.triggers.any)
        && !steps.may_reach_outside().await?;
    goals::set(ledger, &recorded, options.removes_log, &mut obstacles);
    Ok((recorded, obstacles))
}

/// No witness can read a table that this transaction has altered, or tell which of its rows it has written. So such a
/// table goes into the ledger whole, unless it is large. Then a trigger that reaches it refuses the undo.
async fn read_unread_tables(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    visible: Option<&[TableName]>,
) -> Result<(), Halt> {
    const LARGEST: u64 = 8 << 20;
    if ledger.unread.is_empty() {
        return Ok(());
    }
    let tables = steps.tables(&Vec::from_iter(std::mem::take(&mut ledger.unread))).await?;
    let tables = Vec::from_iter(tables.into_iter().flatten().filter(|it| it.bytes <= LARGEST));
    let found = steps.find(&tables, |_, sql| Ok(_ = sql.text("true")), false).await?;
    for (table, versions) in tables.iter().zip(found) {
        let at = ledger.table(table, &table.name_within(visible));
        versions.into_iter().flatten().for_each(|version| _ = ledger.tables[at].track(version));
    }
    Ok(())
}

/// Finds the rows that the write has left, and any that has the key of one that it deleted.
async fn locate(
    steps: &mut Steps<'_, '_>,
    ledger: &mut Ledger,
    recorded: &mut [Recorded],
    locks: bool,
    obstacles: &mut Obstacles,
) -> Result<(), Halt> {
    let mut open = Vec::from_iter(recorded.iter_mut());
    while !open.is_empty() {
        let tables = Vec::from_iter(open.iter().map(|it| ledger.tables[it.table].table.clone()));
        let condition = |at: usize, sql: &mut _| {
            let (table, rows) = (&open[at], &ledger.tables[open[at].table]);
            statements::finding(sql, &rows.table, &table.key, &table.identity(rows), table.wanted())
        };
        let mut found = steps.find(&tables, condition, locks).await?.into_iter();
        open.retain_mut(|table| {
            let rows = &mut ledger.tables[table.table];
            let Some(found) = found.next().flatten() else {
                obstacles.add(
                    rows,
                    Cause::Unseen("it is locked, or the login may not read it"),
                    None,
                    &[],
                );
                return false;
            };
            table.locate(rows, found);
            table.entries.len() < table.changes.len()
        });
    }
    recorded.iter().for_each(|it| it.check_keys(&ledger.tables[it.table], obstacles));
    Ok(())
}

/// `None` if the table is no longer one that the changes fit into.
fn in_current_columns(
    ledger: &mut Ledger,
    captured: CapturedTable,
    now: &Arc<Table>,
    write_xid: u32,
    visible: Option<&[TableName]>,
) -> Option<Recorded> {
    // The rows of a partition or child that has been detached would be missing from its parent.
    let (then, ancestors) =
        (&captured.table, |table: &Table| Vec::from_iter(table.lineage.iter().map(|it| it.0)));
    let is_in_place = match then.lineage.is_empty() {
        true => then.root == now.root || !then.is_partition() && !now.is_partition(),
        false => ancestors(then) == ancestors(now),
    };
    let is_restored = ledger.restored.contains_key(&then.name);
    let positions = match is_restored {
        true => then.columns.iter().map(|it| now.position(&it.name)).collect(),
        false => goals::match_columns(then, now, write_xid),
    };
    ledger.roles.carry_over(then.oid, now.oid);
    let key = then
        .key
        .iter()
        .map(|&at| positions[at])
        .collect::<Option<_>>()
        .filter(|_| is_in_place || is_restored)?;
    let changes =
        goals::into_current_columns(captured.changes.ok()?, &positions, now.columns.len())?;
    let table = ledger.table(now, &now.name_within(visible));
    ledger.tables[table].roles = ledger.roles.of(now);
    Some(Recorded { table, key, changes, entries: Vec::new(), key_holders: Vec::new() })
}
