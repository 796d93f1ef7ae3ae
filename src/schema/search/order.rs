//! The order in which tables earn their place in an answer.
//!
//! A query joins tables of one schema, and each of them answers another part of the question. So a
//! table gains from the schema that it is in, from words that no table before it has, and from keys
//! to those before it. The tables that join the best ones follow them directly.

use std::collections::HashMap;

use super::matches::Matches;
use crate::schema::map::model::Map;

/// How many of the best matches are weighed against each other.
const MOST_CANDIDATES: usize = 80;
const MOST_PICKS: usize = 50;
/// So many of the first picks get the tables that join them.
const JOINED_PICKS: usize = 4;
/// A match with less than this share of the best one's score is chance.
const LEAST_SHARE: f32 = 0.02;
/// One that adds this share of it is probably needed.
const NEEDED_SHARE: f32 = 0.16;
/// The part of a word's points that a table loses where an earlier pick has that word too.
const REPEATED: f32 = 0.5;
/// The part of a pick's score that it passes on over its keys, before that is thinned by their number.
const PASSED_ON: f32 = 0.36;
const THINNING: f32 = 0.45;
/// Below 1, so that a schema which matches half as well keeps more than half its weight.
const SCHEMA_POWER: f32 = 0.8;

pub struct Pick {
    pub item: usize,
    /// The query probably needs it, so the answer may grow to hold it.
    pub is_needed: bool,
    /// It has a word of the question, and is not only joined with a table that has.
    pub is_match: bool,
}

/// `listed` says which items may be picked. `most` is how many the caller wants, if it has said.
pub fn picks(map: &Map, matches: &Matches, listed: &[bool], most: Option<usize>) -> Vec<Pick> {
    let order = Order::new(map, matches, listed);
    let matching = (0..listed.len()).filter(|&item| !matches.points[item].is_empty());
    let mut candidates = Vec::from_iter(matching.map(|item| (item, order.score(item))));
    candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
    candidates.truncate(MOST_CANDIDATES.max(most.unwrap_or(0)));
    let Some(&(_, best)) = candidates.first() else { return Vec::new() };
    candidates.retain(|(_, score)| *score >= LEAST_SHARE * best || most.is_some());
    let candidates = candidates.into_iter().map(|(item, _)| (item, 0.0)).collect();
    let mut picks =
        order.pick(candidates, MOST_PICKS.max(most.map_or(0, |most| most.saturating_add(1))), best);
    picks.sort_by_key(|pick| map.tables.get(pick.item).is_some_and(|table| table.is_of_extension));
    picks
}

/// Whether [`picks`] has stopped at its most, and left a match out.
pub fn has_left_out(picks: &[Pick], matches: &Matches) -> bool {
    let matching = matches.points.iter().filter(|points| !points.is_empty()).count();
    picks.len() >= MOST_PICKS && matching > picks.iter().filter(|pick| pick.is_match).count()
}

struct Order<'a> {
    map: &'a Map,
    matches: &'a Matches,
    listed: &'a [bool],
    /// How well each schema matches as a whole, where the best has 1.
    schemas: HashMap<&'a str, f32>,
}

impl<'a> Order<'a> {
    fn new(map: &'a Map, matches: &'a Matches, listed: &'a [bool]) -> Self {
        let mut best_points = HashMap::<_, std::collections::BTreeMap<usize, f32>>::new();
        let mut order = Self { map, matches, listed, schemas: HashMap::new() };
        for (item, points) in matches.points.iter().enumerate() {
            for &(term, points) in points {
                let best =
                    best_points.entry(order.schema(item)).or_default().entry(term).or_default();
                *best = best.max(points);
            }
        }
        order.schemas.extend(
            best_points.into_iter().map(|(schema, terms)| (schema, terms.values().sum::<f32>())),
        );
        let best = order.schemas.values().copied().fold(f32::MIN_POSITIVE, f32::max);
        order.schemas.values_mut().for_each(|score| *score = (*score / best).powf(SCHEMA_POWER));
        order
    }

    fn schema(&self, item: usize) -> &'a str {
        match self.map.tables.get(item) {
            Some(table) => &table.schema,
            None => &self.map.functions[item - self.map.tables.len()].schema,
        }
    }

    fn neighbours(&self, item: usize) -> impl Iterator<Item = usize> + Clone + use<'a> {
        let (all, listed) = (
            if item < self.map.tables.len() { self.map.neighbours(item) } else { &[] },
            self.listed,
        );
        all.iter().copied().filter(|&other| listed[other])
    }

    fn are_joined(&self, a: usize, b: usize) -> bool {
        a < self.map.tables.len() && self.map.neighbours(a).binary_search(&b).is_ok()
    }

    fn weight(&self, item: usize) -> f32 {
        let kind = match self.map.tables.get(item) {
            Some(table) if table.is_of_extension => 0.3,
            Some(_) => 1.0,
            None => 0.8,
        };
        kind * self.schemas.get(self.schema(item)).unwrap_or(&0.0)
    }

    fn score(&self, item: usize) -> f32 {
        self.matches.score(item) * self.weight(item)
    }

    /// `candidates` each have what their keys to the picks so far have earned them.
    fn pick(&self, mut candidates: Vec<(usize, f32)>, most: usize, best: f32) -> Vec<Pick> {
        let (mut picks, mut covered) = (Vec::<Pick>::new(), HashMap::<_, f32>::new());
        while picks.len() < most {
            let gain = |&(item, from_keys): &(usize, f32)| {
                let worth = |&(term, points): &(usize, f32)| {
                    points
                        - REPEATED
                            * covered
                                .get(&(self.schema(item), term))
                                .map_or(0.0, |known| points.min(*known))
                };
                self.matches.points[item].iter().map(worth).sum::<f32>() * self.weight(item)
                    + from_keys
            };
            let gains = candidates.iter().map(gain).enumerate();
            let Some((place, gain)) = gains.min_by(|a, b| b.1.total_cmp(&a.1)) else { break };
            let (item, _) = candidates.remove(place);
            for &(term, points) in &self.matches.points[item] {
                let known = covered.entry((self.schema(item), term)).or_default();
                *known = known.max(points);
            }
            let is_needed = gain >= NEEDED_SHARE * best && self.weight(item) >= 0.95;
            let mut between = Vec::new();
            if picks.len() < JOINED_PICKS {
                between = self.between(&picks, item);
                candidates.retain(|(other, _)| !between.contains(other));
            }
            let new = std::iter::once(item).chain(between);
            picks.extend(new.map(|item| Pick {
                item,
                is_needed,
                is_match: !self.matches.points[item].is_empty(),
            }));

            // A key to a table that everything refers to says little.
            let neighbours = self.neighbours(item);
            let earned =
                PASSED_ON * self.score(item) / (neighbours.clone().count() as f32).powf(THINNING);
            for other in neighbours.filter(|other| picks.iter().all(|pick| pick.item != *other)) {
                match candidates.iter_mut().find(|(known, _)| *known == other) {
                    Some((_, from_keys)) => *from_keys += earned,
                    None if earned >= LEAST_SHARE / 2.0 * best => candidates.push((other, earned)),
                    None => {}
                }
            }
        }
        picks
    }

    /// The one or two tables that join `item` to an earlier pick, unless a key does.
    fn between(&self, picks: &[Pick], item: usize) -> Vec<usize> {
        let joins_a_pick =
            |table: usize| picks.iter().any(|pick| self.are_joined(table, pick.item));
        if picks.is_empty() || joins_a_pick(item) {
            return Vec::new();
        }
        // A narrow table with few keys is more likely there to link the two.
        let worth = |path: &Vec<usize>| -> f32 {
            let bulk = |table: usize| {
                (self.map.neighbours(table).len() + self.map.tables[table].columns.len()) as f32
            };
            path.iter().map(|&table| (1.0 + self.score(table)) / bulk(table).sqrt()).sum()
        };
        let best = |paths: &mut dyn Iterator<Item = Vec<usize>>| {
            paths.min_by(|a, b| worth(b).total_cmp(&worth(a)))
        };
        let mut short =
            self.neighbours(item).filter(|&table| joins_a_pick(table)).map(|table| vec![table]);
        let mut long = self.neighbours(item).flat_map(|first| {
            self.neighbours(first)
                .filter(move |&second| second != item && joins_a_pick(second))
                .map(move |second| vec![first, second])
        });
        best(&mut short).or_else(|| best(&mut long)).unwrap_or_default()
    }
}
