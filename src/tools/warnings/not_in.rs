//! A `NOT IN` whose list holds a null, and which is therefore true for no row.

use super::probe::{Check, all_of, can_read, from_list, name_of};
use crate::db::Sql;
use crate::schema::plans::expression::{Comparison, items, parts, plain_column, strings};
use crate::schema::plans::join::Join;
use crate::schema::plans::node::Node;

/// `written` is how often the query says `NOT IN` before a subquery.
pub fn checks(plan: &Node, written: usize) -> Vec<Check> {
    let steps = plan.steps();
    let expressions = || steps.iter().flat_map(|step| step.expressions());
    let is_negated = |subplan: &&Node| {
        let name = subplan.subplan_name.as_deref().unwrap_or_default();
        expressions().flat_map(parts).any(|part| negates(part, name))
    };
    let mut subplans =
        Vec::from_iter(steps.iter().flat_map(|step| step.subplans()).filter(is_negated));
    // Each partition's scan lists the subplan again.
    subplans.dedup_by_key(|subplan| subplan.subplan_name.clone());
    // Any further ones are a `NOT EXISTS`, which prints alike and takes no harm from a null.
    let subplans = subplans.iter().filter(|_| subplans.len() <= written);
    let mut checks = Vec::from_iter(subplans.flat_map(|it| branches(it)).filter_map(check));
    if expressions().flat_map(parts).filter_map(Comparison::of).any(lists_a_null) {
        let warning = "NOT IN met a null in its list, so it is true for no row; take the null out, and test for it with IS NOT NULL.";
        checks.push(Check { probes: Vec::new(), verdict: Box::new(|_| Some(warning.into())) });
    }
    checks
}

/// It is `NOT (hashed SubPlan 1)`, and from Postgres 17 on `NOT (ANY (a.id = (hashed SubPlan 1).col1))`.
fn negates(expression: &str, subplan: &str) -> bool {
    let Some(negated) = expression.strip_prefix("NOT (") else { return false };
    let end = format!("{subplan})");
    negated.trim_start_matches("hashed ") == end
        || negated.starts_with("ANY ") && negated.contains(&end)
}

fn lists_a_null(comparison: Comparison) -> bool {
    let has_null = |array: &String| items(array).contains(&None);
    comparison.is_list
        && comparison.operator == "<>"
        && strings(comparison.right).iter().any(has_null)
}

/// The subquery, or the branches of its `UNION`.
fn branches(step: &Node) -> Vec<&Node> {
    let is_union = |step: &Node| step.is_append() && step.scan().is_none();
    let only_passes_values = ["Aggregate", "Unique", "Sort", "Materialize"].contains(&&*step.kind)
        && step.conditions().is_empty()
        && step.steps().into_iter().any(is_union);
    match is_union(step) || only_passes_values {
        true => step.inputs().into_iter().flat_map(branches).collect(),
        false => vec![step],
    }
}

fn check(subquery: &Node) -> Option<Check> {
    let join = Join::of(subquery);
    // The scan of partitions has no output of its own.
    let first = subquery.inputs().into_iter().next().filter(|_| subquery.is_append());
    // A row with a null can still differ from another in its other columns.
    if first.unwrap_or(subquery).output.len() > 1 {
        return None;
    }
    let value = match first {
        Some(partition) => {
            partition.as_part_of(&join.sources().next()?.alias, partition.output.first()?)
        }
        None => subquery.output.first()?.clone(),
    };
    let is_whole = join.left_out.is_empty() && !join.has_unknown_input;
    if !is_whole || !join.can_compute(&value) || !join.sources().all(can_read) {
        return None;
    }
    let is_null = format!("{value} IS NULL");
    let conditions = Vec::from_iter(join.conditions.iter().chain([&is_null]));
    let probe = format!(
        "SELECT pg_catalog.to_json(EXISTS (SELECT FROM {} WHERE {}))",
        from_list(join.sources(), &conditions, None),
        all_of(&conditions)
    );
    let name = match plain_column(&value) {
        Some(column) => {
            let source = join.sources().find(|source| source.alias == column.alias)?;
            format!("{}.{}", name_of(source), column.name)
        }
        None => value,
    };
    let warning = format!(
        "NOT IN met a null in {name}, so it is true for no row; write NOT EXISTS, or add IS NOT NULL to the subquery."
    );
    let verdict = |answers: Vec<_>| (answers == [Some(true.into())]).then_some(warning);
    Some(Check { probes: vec![Sql::by_postgres(probe, Vec::new())], verdict: Box::new(verdict) })
}
