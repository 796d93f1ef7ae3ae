//! Puts a record's rows back, with the application's triggers switched off meanwhile.

use super::goals::refusal;
use super::restored::Restored;
use super::statements::{self, Refill, Task};
use crate::base::error::Result;
use crate::change::journal::records::refused;
use crate::db::{Definitions, Kind, Param, Sql, Steps, TableData, unquoted};

const TRIGGERS: &str = include_str!("triggers.sql");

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

/// The statements that take the tables' triggers and unvalidated constraints away, and put them back.
async fn switches(steps: &mut Steps<'_, '_>, data: &[TableData]) -> Result<[Task; 2]> {
    let question = Sql::with(TRIGGERS, [Param::array(data.iter().map(|it| &it.table))]);
    let triggers = steps.ask::<(String, String)>(&[question]).await?.pop().flatten();
    let triggers = triggers.ok_or_else(|| refused("cannot undo without reading pg_trigger."))?;
    let (off, on): (Vec<_>, Vec<_>) = triggers.into_iter().unzip();
    Ok([off, on].map(|it| Task::new(String::new(), it)))
}
