//! Looks for the mistakes that make a query answer wrongly without failing.
//!
//! The plan shows where one could be, and a probe of the data shows whether it is. So a warning is a
//! fact about the stored rows, whatever keys are declared. Probes run on the login that reads, and see
//! only what the caller could. All of it ends with `warn_within`, and none of it can fail the call.

mod fan_out;
mod not_in;
mod probe;
pub mod spelling;

use self::probe::Check;
use crate::base::lexer::{Kind, Token, tokens};
use crate::base::limits::Limits;
use crate::db::{Batch, Param, Sql, Target};
use crate::schema::plans::node::{EXPLAIN, NO_PRUNING, Node, ONE_PROCESS, enclosed};
use crate::tools::context::Context;

/// Reading the plan of a longer query would itself take too long.
const LONGEST_QUERY: usize = 50_000;

const AGGREGATES: &str =
    "count sum avg min max group string_agg array_agg json_agg jsonb_agg bool_or bool_and";

/// The warnings for a query of the caller's that has run.
pub async fn about_query(context: &Context<'_>, query: &Sql, is_empty: bool) -> Vec<String> {
    let text = Some(query.as_str()).filter(|it| it.len() <= LONGEST_QUERY).unwrap_or_default();
    let words = Vec::from_iter(tokens(text));
    let aggregates = |pair: &[Token]| {
        (pair[1].is("(") || pair[1].is("BY")) && AGGREGATES.split(' ').any(|name| pair[0].is(name))
    };
    if !is_empty && !words.windows(2).any(aggregates) {
        return Vec::new();
    }
    let sums = words.iter().any(|word| word.is("sum") || word.is("avg"));
    let not_ins = words.windows(4).filter(|it| it[0].is("NOT") && it[1].is("IN"));
    let starts_query =
        |word: &Token| ["SELECT", "WITH", "TABLE", "VALUES", "("].iter().any(|it| word.is(it));
    let subqueries = not_ins.clone().filter(|it| starts_query(&it[3])).count();
    let has_not_in = not_ins.count() > 0;
    let values = query.params().iter().filter_map(|param| match param {
        Param::Text(text) => Some(text.clone()),
        Param::List(list) => Some(list.get().into()),
        Param::Null => None,
    });
    let strings = words
        .iter()
        .filter(|it| it.kind == Kind::Text)
        .map(|it| it.string().unwrap_or(it.text.into()));
    let written = Vec::from_iter(strings.chain(values));
    let target = &context.target;
    let time = target.limits.warn_within.filter(|_| sums || has_not_in || !written.is_empty());
    let Some(deadline) = time.map(|time| target.deadline.renewed(time)) else { return Vec::new() };
    let target = Target { deadline: &deadline, status: None, ..*target };

    let explain = [Sql::free(EXPLAIN.to_owned() + &enclosed(text), query.params().into())];
    // A text that the remaining partitions lack may well be in their table.
    let batch = Batch { queries: &explain, settings: &[ONE_PROCESS, NO_PRUNING], after: None };
    let Some(plan) =
        Box::pin(target.ask_in_time(batch)).await.pop().flatten().as_ref().and_then(Node::of)
    else {
        return Vec::new();
    };
    let mut checks = fan_out::checks(&plan);
    checks.extend(not_in::checks(&plan, subqueries));
    if context.visibility.values {
        checks.extend(spelling::in_plan(&plan, &written).into_iter().map(spelling::check));
    }
    Box::pin(probe::run(&target, checks, Sql::into_verbatim)).await
}

/// The warnings for the conditions of a table tool.
pub async fn about_conditions(
    context: &Context<'_>,
    compared: Vec<spelling::Compared>,
) -> Vec<String> {
    let Limits { warn_within, .. } = context.target.limits;
    let (Some(time), Some(pool), true) =
        (warn_within, context.pool("read"), context.visibility.values)
    else {
        return Vec::new();
    };
    let deadline = context.target.deadline.renewed(time);
    let target = Target { pool, deadline: &deadline, status: None, ..context.target };
    let checks: Vec<Check> =
        compared.into_iter().take(spelling::MOST_COMPARED).map(spelling::check).collect();
    Box::pin(probe::run(&target, checks, |sql| sql)).await
}
