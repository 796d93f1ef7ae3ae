//! Puts a record's rows back, with the application's triggers switched off meanwhile.

use super::goals::refusal;
use super::restored::Restored;
use super::statements::{self, Refill, Task};
use crate::base::error::Result;
use crate::change::journal::records::refused;
use crate::db::{Definitions, Kind, Param, Sql, Steps, TableData, unquoted};

const TRIGGERS: &str = include_str!("triggers.sql");
const ROOTS: &str =
    "SELECT coalesce(pg_partition_root(t), t)::text FROM unnest($1::text[]::regclass[]) t";

/// Deletes the rows that the change has inserted, where their tables are ready, and returns the rest of the `data`.
/// A partition cannot come back while the default partition has its rows.
pub async fn delete_early(
    steps: &mut Steps<'_, '_>,
    data: &[TableData],
    now: &Definitions,
    restored: &mut Restored,
) -> Result<Vec<TableData>> {
    let (named, mut rest, mut early) = (now.by_name(), data.to_vec(), Vec::new());
    for data in rest.iter_mut().filter(|it| !it.deletes.is_empty()) {
        let TableData { table, identity, columns, types, deletes, .. } = data.clone();
        let part = TableData { table, identity, columns, types, deletes, ..TableData::default() };
        if named
            .get(&(Kind::Table, part.table.as_str()))
            .is_some_and(|it| Refill::new(&part, it, now).is_some())
        {
            data.deletes.clear();
            early.push(part);
        }
    }
    refill(steps, &early, now, restored).await?;
    rest.retain(|it| it.rows() > 0);
    Ok(rest)
}

pub async fn refill(
    steps: &mut Steps<'_, '_>,
    data: &[TableData],
    now: &Definitions,
    restored: &mut Restored,
) -> Result<()> {
    if data.is_empty() {
        return Ok(());
    }
    let named = now.by_name();
    let mut tables = Vec::new();
    for data in data {
        let table = named
            .get(&(Kind::Table, data.table.as_str()))
            .and_then(|table| Refill::new(data, table, now));
        tables.push(
            table
                .ok_or_else(|| refusal(vec![format!("table {} has changed since", data.table)]))?,
        );
    }
    find_strays(steps, &tables, restored).await?;
    let [off, on] = switches(steps, data).await?;
    let (defaults, refilled): (Vec<_>, Vec<_>) =
        tables.iter().filter_map(|it| Some((it.defaults()?, it))).unzip();
    let main = [statements::refilling(&tables), Sql::new("SET CONSTRAINTS ALL IMMEDIATE")];
    steps.pin_printing();
    let (mut outcomes, changed) = steps
        .run_tasks(&[&[&off.statements[..], &defaults, &main, &on.statements].concat()])
        .await?;
    let counts = outcomes.remove(0).map_err(|it| {
        refusal(vec![format!("Postgres refuses to put the rows back ({})", it.words(None))])
    })?;
    let counts = Vec::from_iter(counts.iter().filter_map(|it| it.parse::<u64>().ok()));
    if changed.iter().map(|it| it.total()).sum::<u64>() != counts.iter().sum::<u64>() {
        return Err(refusal(vec![
            "a foreign key would change or delete rows that have come since".into(),
        ]));
    }

    for (Refill { data, table, .. }, rows) in
        refilled.into_iter().zip(counts).filter(|(_, rows)| *rows > 0)
    {
        for column in &data.refilled {
            let why = "rows that came since have its default or null";
            restored.differences.add(table.plain_name(), Some(unquoted(column)), why, rows);
        }
    }
    restored.script.extend(off.script);
    for Refill { data, table, .. } in &tables {
        restored.script.push(format!(
            "/* {} rows of {} are put back from the record */",
            data.rows(),
            data.table
        ));
        let counts =
            [data.inserts.len(), data.updates.len(), data.deletes.len()].map(|it| it as u64);
        restored.add_rows(table.address().0.1, table.plain_name(), counts);
    }
    restored.script.extend(on.script);
    Ok(())
}

/// A recorded value whose row is gone is reported. One whose row has moved to another partition would be lost.
async fn find_strays(
    steps: &mut Steps<'_, '_>,
    tables: &[Refill<'_>],
    restored: &mut Restored,
) -> Result<()> {
    let tables = Vec::from_iter(tables.iter().filter(|it| !it.data.updates.is_empty()));
    if tables.is_empty() {
        return Ok(());
    }
    let question = Sql::with(ROOTS, [Param::array(tables.iter().map(|it| &it.data.table))]);
    let roots = steps.ask::<(String,)>(&[question]).await?.into_iter().flatten().flatten();
    let questions =
        Vec::from_iter(tables.iter().zip(roots).map(|(table, (root,))| table.strayed(&root)));
    for (Refill { data, table, .. }, answer) in
        tables.into_iter().zip(steps.ask::<(u64, u64)>(&questions).await?)
    {
        match answer.and_then(|mut rows| rows.pop()) {
            Some((_, 1..)) => {
                return Err(refusal(vec![format!(
                    "rows of {} have moved to another partition since",
                    data.table
                )]));
            }
            Some((rows @ 1.., _)) => restored.differences.add(
                table.plain_name(),
                None,
                "gone since or under another key, so their old values are not back",
                rows,
            ),
            _ => {}
        }
    }
    Ok(())
}

/// The statements that take the tables' triggers and unvalidated constraints away, and put them back.
async fn switches(steps: &mut Steps<'_, '_>, data: &[TableData]) -> Result<[Task; 2]> {
    let question = Sql::with(TRIGGERS, [Param::array(data.iter().map(|it| &it.table))]);
    let triggers = steps.ask::<(Option<String>, String)>(&[question]).await?.pop().flatten();
    let triggers = triggers.ok_or_else(|| refused("cannot undo without reading pg_trigger."))?;
    let (off, on): (Vec<_>, Vec<_>) = triggers.into_iter().unzip();
    Ok([off.into_iter().flatten().collect(), on].map(|it| Task::new(String::new(), it)))
}
