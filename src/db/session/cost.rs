//! Refuses a statement that the planner expects to cost more than the limit `cost`.

use adaptive_pg_wire::SqlState;
use serde_json::Value;

use crate::base::refusal::Refusal;
use crate::db::fault::Fault;
use crate::db::pipeline::{Values, queue_rollback_to_savepoint, queue_savepoint};
use crate::db::session::exchange::Exchange;
use crate::db::session::reply;
use crate::db::sql::Sql;

/// Takes a round trip, if there is such a limit. What has no plan passes, and if it is faulty,
/// running it will say so.
pub async fn check(
    exchange: &mut Exchange<'_>,
    sql: &Sql,
    values: &Values<'_>,
) -> Result<(), Fault> {
    let target = exchange.target;
    let Some(limit) = target.limits.cost.filter(|_| target.caller.is_some()) else { return Ok(()) };
    exchange.opened().await?;
    exchange.catch_up().await?;
    queue_savepoint(exchange.outbox());
    let explain = sql.clone().behind("EXPLAIN (FORMAT JSON) ");
    let plans = reply::statement(exchange.outbox(), &explain, values, 0)?.rows::<(Value,)>();
    exchange.sync();
    let explained = match plans.read(exchange).await {
        Err(Fault::Server(error)) if error.code != SqlState::QUERY_CANCELED => None,
        rows => rows?.pop(),
    };
    exchange.finish_segment().await?;
    queue_rollback_to_savepoint(exchange.outbox());
    let Some((explained,)) = explained else { return Ok(()) };
    // Rules can make several plans of one statement. A plan that nests very deep arrives as text.
    let Some(plans) = explained.as_array() else {
        return Err(Fault::refused(
            Refusal::Cost,
            "the plan nests too deep for its cost to be read. Simplify the statement.",
        ));
    };
    let plans = plans.iter().map(|plan| &plan["Plan"]);
    let estimate: f64 = plans.clone().map(total).sum();
    if estimate <= limit as f64 {
        return Ok(());
    }
    let (_, step) = plans.map(costliest).fold((f64::MIN, &Value::Null), dearer);
    // Through a view, the plan can name a table that the caller may not see.
    let table = step["Relation Name"].as_str().filter(|_| target.tables.is_none());
    Err(Fault::refused(
        Refusal::Cost,
        format!(
            "the planner estimates a cost of {estimate:.0}, over the cost limit of {limit}, so it was not run. The costliest \
             step is {}{}, for about {} rows. Filter on an indexed column, or ask for less.",
            step["Node Type"].as_str().unwrap_or_default(),
            table.map(|name| format!(" on {name}")).unwrap_or_default(),
            step["Plan Rows"]
        ),
    ))
}

fn total(step: &Value) -> f64 {
    step["Total Cost"].as_f64().unwrap_or(0.0)
}

/// The step that adds the most to the cost of its inputs, with what it adds.
fn costliest(step: &Value) -> (f64, &Value) {
    let inputs = step["Plans"].as_array().into_iter().flatten();
    let own = total(step) - inputs.clone().map(total).sum::<f64>();
    inputs.map(costliest).fold((own, step), dearer)
}

fn dearer<'p>(one: (f64, &'p Value), other: (f64, &'p Value)) -> (f64, &'p Value) {
    if other.0 > one.0 { other } else { one }
}
