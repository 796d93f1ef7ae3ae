//! Looks for data that has been written since a change of structure, and that its undo would destroy.

use std::collections::BTreeMap;

use super::goals::refusal;
use super::statements::{self, Task};
use crate::base::error::Result;
use crate::db::{Definitions, Doomed, Object, Sql, Steps, StructureRecord};

/// No row may arrive between the check of a table's data and its drop. A table that is gone shows in the definitions.
pub async fn lock(steps: &mut Steps<'_, '_>, record: &StructureRecord) -> Result<()> {
    let mut tables = BTreeMap::<_, bool>::new();
    record
        .checks
        .iter()
        .filter(|it| !it.table.is_empty())
        .for_each(|it| *tables.entry(&it.table).or_default() |= it.rows.is_none());
    let mode = |is_altered| if is_altered { "ACCESS EXCLUSIVE" } else { "SHARE ROW EXCLUSIVE" };
    let lock = |(table, is_altered)| {
        [Sql::by_postgres(format!("LOCK ONLY {table} IN {} MODE", mode(is_altered)), Vec::new())]
    };
    let locks = Vec::from_iter(tables.into_iter().map(lock));
    if locks.is_empty() {
        return Ok(());
    }
    steps.run_tasks(&Vec::from_iter(locks.iter().map(|it| &it[..]))).await.map(drop)
}

/// Also counts the rows that lose data with each of the `doomed` tables and columns.
pub async fn check_data(
    steps: &mut Steps<'_, '_>,
    record: &StructureRecord,
    now: &Definitions,
    doomed: &[&Object],
) -> Result<Vec<Doomed>> {
    let checks = record.checks.iter().map(|it| it.question());
    let questions = Vec::from_iter(checks.chain(doomed.iter().map(|it| statements::counting(it))));
    let mut answers = ask_past_policies(steps, now, &questions).await?.into_iter();
    let mut obstacles = Vec::new();
    for (check, answer) in record.checks.iter().zip(&mut answers) {
        obstacles.extend(match answer {
            Some(digest) if digest == check.digest => None,
            Some(_) => Some(format!("it would lose or change what has been written since to the {}", check.what)),
            None => Some(format!("the {} cannot be checked for later work: the login cannot read all of it, or its columns have changed", check.what)),
        });
    }
    let counted = |(object, answer): (&&Object, Option<String>)| {
        let rows = answer.and_then(|it| it.parse().ok());
        let unread = || refusal(vec![format!("the login cannot read all of {}", object.title())]);
        Ok(Doomed { object: (*object).clone(), rows: rows.ok_or_else(unread)? })
    };
    if obstacles.is_empty() {
        doomed.iter().zip(answers).map(counted).collect()
    } else {
        obstacles.dedup();
        Err(refusal(obstacles))
    }
}

/// The owner has to see all rows, also where it has bound itself to the policies.
async fn ask_past_policies(
    steps: &mut Steps<'_, '_>,
    now: &Definitions,
    questions: &[Sql],
) -> Result<Vec<Option<String>>> {
    if questions.is_empty() {
        return Ok(Vec::new());
    }
    let is_asked =
        |it: &&Object| questions.iter().any(|sql| sql.as_str().contains(&now.top(it).name));
    let forced = now.iter().filter(|it| it.key.ends_with("/forced row security")).filter(is_asked);
    let lifting = Task::new(String::new(), forced.flat_map(|it| it.remove.clone()).collect());
    let trial = (!lifting.is_empty()).then(|| steps.begin_trial());
    if trial.is_some() {
        steps.run_tasks(&Vec::from_iter(lifting.statements.chunks(1))).await?;
    }
    let answers = steps.ask::<(String,)>(questions).await?;
    if let Some(trial) = trial {
        steps.end_trial(trial).await?;
    }
    Ok(answers.into_iter().map(|rows| Some(rows?.pop()?.0)).collect())
}
