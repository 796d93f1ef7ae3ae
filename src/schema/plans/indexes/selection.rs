//! Picks, by the planner's estimates, the indexes that some statements cannot do without.
//!
//! Each statement is first planned with all of its own candidates. The indexes that win are put together,
//! with narrower forms of each. Then each in turn, the widest first, is taken away, and comes back only if
//! some statement gets much dearer without it. So a narrow index replaces a wide one that was hardly
//! better, and one index comes to serve several statements.

use std::cmp::Reverse;

use super::candidates::{Index, distinct};
use super::planner::{Outcome, Planner, Trial};
use super::query::Text;
use crate::base::error::Result;

/// A statement may cost this many times its least, and this much more, before that is worth an index.
const TOLERATED: (f64, f64) = (1.5, 20.0);

pub struct Advice {
    pub index: Index,
    /// The positions of the statements that it serves, in order.
    pub statements: Vec<usize>,
    /// The share of their estimated cost that goes. It is `None` if the index has not been tried.
    pub saving: Option<f64>,
}

/// A statement with one set of values.
pub struct Case {
    pub statement: usize,
    pub weight: f64,
    pub text: Text,
    pub candidates: Vec<Index>,
}

/// A case that some index helps.
struct Helped<'c> {
    case: &'c Case,
    cost_today: f64,
    least_cost: f64,
    /// Its plan with the indexes that are left.
    now: Outcome,
}

pub async fn select(planner: &Planner<'_>, cases: &[Case]) -> Result<Vec<Advice>> {
    let trials = cases.iter().flat_map(|case| {
        [Vec::new(), case.candidates.iter().collect()]
            .map(|indexes| Trial { indexes, texts: vec![&case.text] })
    });
    let mut outcomes = planner.try_all(&Vec::from_iter(trials)).await?.into_iter().flatten();
    let mut helped = Vec::new();
    for case in cases {
        if let (Some(today), Some(now)) = (outcomes.next().flatten(), outcomes.next().flatten())
            && is_much_dearer(today.plan.cost, now.plan.cost)
        {
            helped.push(Helped {
                case,
                cost_today: today.plan.cost,
                least_cost: now.plan.cost,
                now,
            });
        }
    }

    let mut kept =
        distinct(helped.iter().flat_map(|it| &it.now.used).flat_map(Index::with_narrower_forms));
    kept.sort_by_key(|index| Reverse(index.width()));
    for index in kept.clone() {
        let users = Vec::from_iter(helped.iter_mut().filter(|it| it.now.used.contains(&index)));
        let is_on_their_tables = |other: &&Index| {
            users.iter().flat_map(|it| &it.case.candidates).any(|it| it.table == other.table)
        };
        let indexes = kept.iter().filter(|it| **it != index).filter(is_on_their_tables).collect();
        let trial = Trial { indexes, texts: users.iter().map(|it| &it.case.text).collect() };
        let without = match users.is_empty() {
            true => Vec::new(),
            false => planner.try_all(&[trial]).await?.into_iter().flatten().flatten().collect(),
        };
        let is_tolerated =
            |(user, it): (&&mut Helped, &Outcome)| !is_much_dearer(it.plan.cost, user.least_cost);
        if without.len() == users.len() && users.iter().zip(&without).all(is_tolerated) {
            users.into_iter().zip(without).for_each(|(user, outcome)| user.now = outcome);
            kept.retain(|it| *it != index);
        }
    }
    Ok(kept.into_iter().filter_map(|index| advice(index, &helped)).collect())
}

fn is_much_dearer(cost: f64, least: f64) -> bool {
    cost > least * TOLERATED.0 && cost > least + TOLERATED.1
}

fn advice(index: Index, helped: &[Helped]) -> Option<Advice> {
    let users = helped.iter().filter(|it| it.now.used.contains(&index));
    let weight: f64 = users.clone().map(|it| it.case.weight).sum();
    let saved: f64 =
        users.clone().map(|it| it.case.weight * (1.0 - it.now.plan.cost / it.cost_today)).sum();
    let statements = distinct(users.map(|it| it.case.statement));
    (!statements.is_empty()).then_some(Advice { index, statements, saving: Some(saved / weight) })
}
