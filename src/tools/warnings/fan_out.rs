//! A sum or an average over a join that repeats the rows which are summed.
//!
//! The probe makes a part of the join again. It looks for a summed row that comes with several rows of
//! another table within one group.

use serde_json::Value;

use super::probe::{Check, all_of, can_read, from_list, name_of};
use crate::base::text::{shortened, sql_name};
use crate::db::{Param, Sql};
use crate::schema::plans::expression::{calls, columns, valued_columns};
use crate::schema::plans::join::{Input, Join};
use crate::schema::plans::node::Node;

const MOST_CHECKS: usize = 4;
/// So many rows of the join are looked at.
const SAMPLED_ROWS: usize = 5000;
/// A plan of this cost may take longer than a probe has.
const COSTLY: f64 = 10_000.0;

pub fn checks(plan: &Node) -> Vec<Check> {
    let mut checks = Vec::new();
    for step in plan.steps().into_iter().filter(|step| step.kind == "Aggregate") {
        let [input] = step.inputs()[..] else { continue };
        let (join, mut seen) = (Join::of(input), Vec::new());
        // A sum that a subquery has made is only passed on here.
        let is_own = |call: &&str| !input.output.iter().any(|output| output.contains(call));
        for call in step.expressions().flat_map(|it| calls(it, &["sum", "avg"])).filter(is_own) {
            let summed =
                Vec::from_iter((0..join.inputs.len()).filter(|&at| join.inputs[at].is_in(call)));
            // `sum(CASE WHEN … THEN 1 END)` counts the joined rows, and means to.
            let is_a_measure = !valued_columns(call).is_empty() && !call.contains("(DISTINCT ");
            let is_known = |alias: &str| join.sources().any(|source| source.alias == alias);
            if is_a_measure
                && columns(call).iter().all(|it| is_known(&it.alias))
                && !seen.contains(&summed)
            {
                checks.extend(check(step, &join, call, &summed));
                seen.push(summed);
            }
        }
    }
    checks.truncate(MOST_CHECKS);
    checks
}

/// `summed` are the positions of the inputs whose columns are in the `call`.
fn check(step: &Node, join: &Join, call: &str, summed: &[usize]) -> Option<Check> {
    // A condition that the probe lacks might leave only one of an input's rows.
    let is_doubtful = |&at: &usize| join.left_out.iter().any(|it| join.inputs[at].is_in(it));
    let mut joined = linked(join, summed.into());
    for at in 0..join.inputs.len() {
        let group = linked(join, vec![at]);
        if !joined.contains(&at) && !group.iter().any(is_doubtful) {
            joined.extend(group);
        }
    }
    let suspects = joined[summed.len()..].iter().filter(|at| !is_doubtful(at));
    let suspects = Vec::from_iter(suspects.map(|&at| &join.inputs[at]));
    let inputs = Vec::from_iter(joined.iter().map(|&at| &join.inputs[at]));
    let sources = || inputs.iter().flat_map(|input| &input.sources);
    let is_among_them = |text: &&String| {
        join.can_compute(text)
            && columns(text).iter().all(|it| sources().any(|own| own.alias == it.alias))
    };
    let group_keys = step.group_keys();
    if suspects.is_empty()
        || !group_keys.iter().all(|it| is_among_them(&it))
        || !sources().all(can_read)
    {
        return None;
    }

    let identity = |input: &&Input| match &input.group_keys[..] {
        [] => format!("{}.apm_row", sql_name(&input.sources[0].alias)),
        keys => format!("ROW({})::pg_catalog.text", keys.join(", ")),
    };
    let summed_row =
        Vec::from_iter(inputs[..summed.len()].iter().map(identity).chain(group_keys.clone()));
    let probe = |conditions: &[&String], row_id| {
        let keys = inputs.iter().flat_map(|input| &input.group_keys).chain(&group_keys);
        let used = Vec::from_iter(keys.chain(conditions.iter().copied()));
        // The answer is the position of the first suspect that repeats a row, or 0.
        let others = Vec::from_iter(suspects.iter().map(identity));
        let repeats = (1..=others.len()).map(|at| {
            format!(
                " WHEN pg_catalog.count(DISTINCT others[{at}]) OPERATOR(pg_catalog.>) 1 THEN {at}"
            )
        });
        format!(
            "SELECT pg_catalog.to_json(coalesce(pg_catalog.min(suspect), 0)) FROM (SELECT CASE{} END FROM (
            SELECT ROW({})::pg_catalog.text, ARRAY[{}] FROM {} WHERE {} LIMIT {SAMPLED_ROWS}
            ) joined (summed, others) GROUP BY summed) each_row (suspect)",
            String::from_iter(repeats),
            summed_row.join(", "),
            others.join(", "),
            from_list(sources(), &used, Some(row_id)),
            all_of(conditions),
        )
    };
    let conditions = Vec::from_iter(join.conditions.iter().filter(is_among_them));
    let mut probes = Vec::new();
    if step.cost > COSTLY {
        // Finding the rows that a filter leaves can take long, and any of the summed rows will show the fault.
        let is_link = |text: &&String| inputs[summed.len()..].iter().any(|input| input.is_in(text));
        let links = Vec::from_iter(conditions.iter().copied().filter(is_link));
        probes.extend(
            (links != conditions).then(|| Sql::by_postgres(probe(&links, "ctid"), Vec::new())),
        );
    }
    probes.push(Sql::by_postgres(probe(&conditions, "ctid"), Vec::new()));
    // A login with grants on single columns may not read `ctid`. Numbering the rows is slower, since no index helps.
    let tables = sources().flat_map(|source| &source.tables);
    let tables =
        Param::array(tables.map(|it| format!("{}.{}", sql_name(&it.schema), sql_name(&it.table))));
    let numbered = format!(
        "SELECT ({}) FROM pg_catalog.unnest($1::pg_catalog.text[]) name
        WHERE NOT pg_catalog.has_column_privilege(name, 'ctid', 'SELECT') LIMIT 1",
        probe(&conditions, "pg_catalog.row_number() OVER ()")
    );
    probes.push(Sql::by_postgres(numbered, vec![tables]));

    let name = |input: &&Input| name_of(&input.sources[0]).to_owned();
    let summed = Vec::from_iter(inputs[..summed.len()].iter().map(name)).join(" with ");
    let (call, suspects) = (shortened(call, 80), Vec::from_iter(suspects.iter().map(name)));
    let verdict = move |answers: Vec<Option<Value>>| {
        let position = answers.into_iter().flatten().next_back()?.as_u64()?.checked_sub(1)?;
        let other = suspects.get(position as usize)?;
        Some(format!(
            "{call} counts a row of {summed} once for each row of {other} that it joins; if each should \
             count once, aggregate {other} in a subquery before the join, or test it with EXISTS."
        ))
    };
    Some(Check { probes, verdict: Box::new(verdict) })
}

/// The inputs at `found`, and then all that conditions join to them, the nearest first.
fn linked(join: &Join, mut found: Vec<usize>) -> Vec<usize> {
    let mut done = 0;
    while let Some(&from) = found.get(done) {
        let own = join.conditions.iter().filter(|it| join.inputs[from].is_in(it));
        for condition in own {
            for (at, input) in join.inputs.iter().enumerate() {
                if !found.contains(&at) && input.is_in(condition) {
                    found.push(at);
                }
            }
        }
        done += 1;
    }
    found
}
