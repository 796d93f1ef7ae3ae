//! Finds a small set of indexes for some statements.
//!
//! 1. `query` turns each statement into a query that a login which only reads can have planned.
//! 2. `access` reads from that plan how each table is searched, joined and sorted.
//! 3. `statistics` gives each parameter a rare and a common value, and `candidates` lists the indexes that could serve.
//! 4. `selection` has the planner try them through HypoPG, and keeps those that the statements cannot do without.
//!
//! `planner` sends all of it to Postgres. Nothing is run or built.

mod access;
mod candidates;
mod planner;
mod query;
mod selection;
mod statistics;

use std::collections::HashMap;

use self::access::Access;
pub use self::candidates::Index;
use self::planner::{Planner, Trial};
use self::query::Query;
pub use self::selection::Advice;
use self::selection::Case;
use self::statistics::{Statistics, Table};
use crate::base::error::Result;
use crate::db::{Ident, Job, Target};

/// Without HypoPG, an index is advised where at most this share of a table's rows is wanted.
const SELECTIVE: f64 = 0.05;

pub struct Statement<'s> {
    pub text: &'s str,
    /// The values of `$1`, `$2` and so on, where they are known.
    pub values: HashMap<usize, String>,
    /// Such as the time that all its calls have taken.
    pub weight: f64,
}

pub struct Findings {
    /// The most useful first.
    pub advice: Vec<Advice>,
    /// How many of the queries Postgres did not plan.
    pub unplanned: usize,
}

/// `hypopg` is the schema of that extension.
pub async fn advise(
    target: &Target<'_>,
    statements: &[Statement<'_>],
    hypopg: Option<&Ident>,
) -> Result<Findings> {
    let job = Job::new(target.pool);
    let planner = Planner { target: Target { job: Some(&job), ..*target }, hypopg };
    let queries = statements.iter().enumerate();
    let queries = Vec::from_iter(queries.filter_map(|(at, it)| Some((at, Query::of(it.text)?))));
    let texts = queries.iter().map(|(at, query)| query.with(&statements[*at].values));
    let texts = Vec::from_iter(texts);
    let shapes = planner.shapes(&texts).await?;
    let unplanned = shapes.iter().filter(|shape| shape.is_none()).count();
    let accesses =
        Vec::from_iter(shapes.iter().map(|it| it.iter().flat_map(Access::all).collect()));
    let accesses: Vec<Vec<Access>> = accesses;
    let statistics = Statistics::read(target, accesses.iter().flatten()).await?;

    let mut cases = Vec::new();
    for (((statement, query), text), accesses) in queries.iter().zip(&texts).zip(&accesses) {
        let candidates = candidates::of_all(accesses, &statistics);
        let mut texts = Vec::from_iter(statistics.values(accesses).map(|values| {
            let guessed =
                values.into_iter().filter_map(|(at, value)| Some((text.origin_of(at)?, value)));
            query.with(&guessed.chain(statements[*statement].values.clone()).collect())
        }));
        texts.dedup();
        if !candidates.is_empty() {
            let weight = statements[*statement].weight / texts.len() as f64;
            let case =
                |text| Case { statement: *statement, weight, text, candidates: candidates.clone() };
            cases.extend(texts.into_iter().map(case));
        }
    }
    let mut advice = match hypopg {
        Some(_) => selection::select(&planner, &cases).await?,
        None => untried(&planner, &cases, &statistics).await?,
    };
    let worth = |advice: &Advice| {
        let weight: f64 = advice.statements.iter().map(|&at| statements[at].weight).sum();
        weight * advice.saving.unwrap_or(1.0)
    };
    advice.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
    Ok(Findings { advice, unplanned })
}

/// The likeliest index for each scan that reads a whole table to find a few of its rows.
async fn untried(
    planner: &Planner<'_>,
    cases: &[Case],
    statistics: &Statistics,
) -> Result<Vec<Advice>> {
    let trials = Vec::from_iter(
        cases.iter().map(|case| Trial { indexes: Vec::new(), texts: vec![&case.text] }),
    );
    let mut wanted = Vec::new();
    for (case, outcome) in cases.iter().zip(planner.try_all(&trials).await?.into_iter().flatten()) {
        for access in
            outcome.iter().flat_map(|it| Access::all(&it.plan)).filter(|it| it.is_sequential)
        {
            let is_selective = |table: &&Table| access.fewest_rows <= SELECTIVE * table.rows;
            if let Some(table) = statistics.table(&access.table).filter(is_selective) {
                let mut candidates = candidates::of(&access, statistics).into_iter();
                let likeliest = candidates.find(|index| index.is_immutable(table));
                wanted.extend(likeliest.map(|index| (index, case.statement)));
            }
        }
    }
    // A longer index serves whatever one of its first columns would.
    wanted.sort_by_key(|(index, _)| std::cmp::Reverse(index.width()));
    let mut advice: Vec<Advice> = Vec::new();
    for (index, statement) in wanted {
        match advice.iter_mut().find(|known| known.index.serves_for(&index)) {
            Some(known) if known.statements.contains(&statement) => {}
            Some(known) => {
                known.statements.push(statement);
                known.statements.sort();
            }
            None => advice.push(Advice { index, statements: vec![statement], saving: None }),
        }
    }
    Ok(advice)
}
