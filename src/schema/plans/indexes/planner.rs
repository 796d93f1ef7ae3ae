//! Has Postgres plan many queries in one round trip, with indexes that exist only for HypoPG.

use serde_json::Value;

use super::candidates::Index;
use super::query::Text;
use crate::base::error::Result;
use crate::db::{Batch, Ident, Sql, Target};
use crate::schema::plans::node::{EXPLAIN, NO_PRUNING, Node, ONE_PROCESS, enclosed};

/// The parameters that are left get nulls, at which the planner must not look.
const SETTINGS: [&str; 2] = [ONE_PROCESS, "SET LOCAL plan_cache_mode = force_generic_plan"];
/// Pruning would run on those nulls, and leave no partition. An index that exists would hide the order that
/// the query asks for, since no sort would name it.
const FOR_SHAPES: [&str; 2] = [NO_PRUNING, "SET LOCAL enable_indexscan = off"];

pub struct Planner<'a> {
    pub target: Target<'a>,
    pub hypopg: Option<&'a Ident>,
}

/// Queries to plan while some indexes are supposed to exist.
pub struct Trial<'t> {
    pub indexes: Vec<&'t Index>,
    pub texts: Vec<&'t Text>,
}

pub struct Outcome {
    pub plan: Node,
    /// Those of the trial's indexes that the plan uses.
    pub used: Vec<Index>,
}

impl Planner<'_> {
    /// Plans that show every condition, parameter and order of the queries.
    pub async fn shapes(&self, texts: &[Text]) -> Result<Vec<Option<Node>>> {
        let trial = Trial { indexes: Vec::new(), texts: texts.iter().collect() };
        let outcomes = self.run(&[trial], &FOR_SHAPES).await?.into_iter().flatten();
        Ok(outcomes.map(|outcome| outcome.map(|it| it.plan)).collect())
    }

    /// For each trial, the outcome of each of its queries that Postgres could plan.
    pub async fn try_all(&self, trials: &[Trial<'_>]) -> Result<Vec<Vec<Option<Outcome>>>> {
        self.run(trials, &[]).await
    }

    async fn run(
        &self,
        trials: &[Trial<'_>],
        settings: &[&str],
    ) -> Result<Vec<Vec<Option<Outcome>>>> {
        let reset = self.hypopg.map(|schema| {
            let mut sql = Sql::new("SELECT pg_catalog.to_json(pg_catalog.count(*)) FROM ");
            sql.ident(schema).text(".hypopg_reset()");
            sql
        });
        // Each query comes with whether its answer is read.
        let mut queries = Vec::new();
        for Trial { indexes, texts } in trials {
            queries.extend(reset.clone().map(|sql| (sql, false)));
            for (index, schema) in indexes.iter().zip(self.hypopg.into_iter().cycle()) {
                let mut sql = Sql::new("SELECT pg_catalog.to_json(indexname) FROM ");
                sql.ident(schema)
                    .text(".hypopg_create_index(")
                    .bind(index.statement().as_str().into())
                    .text(")");
                queries.push((sql, true));
            }
            for Text { sql, parameters } in texts {
                // HypoPG 1.3 matches an expression or a condition only on a query's first table, which the
                // enclosing query would displace.
                let sql = if indexes.is_empty() { enclosed(sql) } else { sql.clone() };
                let verbatim = |text| Sql::verbatim(text, Vec::new());
                if parameters.is_empty() {
                    queries.push((verbatim(format!("{EXPLAIN}{sql}")), true));
                    continue;
                }
                // A prepared statement keeps its plan, so each trial prepares its own.
                let (name, nulls) = (queries.len(), vec!["NULL"; parameters.len()].join(", "));
                queries.push((verbatim(format!("PREPARE apm_{name} AS {sql}")), false));
                queries.push((verbatim(format!("{EXPLAIN}EXECUTE apm_{name} ({nulls})")), true));
            }
        }
        let (queries, is_read): (Vec<_>, Vec<_>) = queries.into_iter().unzip();
        let settings = [&SETTINGS, settings].concat();
        let batch = Batch { queries: &queries, settings: &settings, after: reset.as_ref() };
        let answers = self.target.ask_all(batch).await?.into_iter().zip(is_read);
        let mut answers = answers.filter(|(_, is_read)| *is_read).map(|(answer, _)| answer);
        let outcomes = |Trial { indexes, texts }: &Trial| {
            let names: Vec<Option<Value>> = answers.by_ref().take(indexes.len()).collect();
            let outcome = |answer: Option<Value>| {
                let plan = Node::of(&answer?)?;
                let in_plan =
                    Vec::from_iter(plan.steps().into_iter().filter_map(|it| it.index.as_deref()));
                let is_used = |name: &Option<Value>| {
                    name.as_ref().and_then(Value::as_str).is_some_and(|it| in_plan.contains(&it))
                };
                let used = indexes.iter().zip(&names).filter(|(_, name)| is_used(name));
                let used = used.map(|(index, _)| (*index).clone()).collect();
                Some(Outcome { plan, used })
            };
            answers.by_ref().take(texts.len()).map(outcome).collect()
        };
        Ok(trials.iter().map(outcomes).collect())
    }
}
