//! How well each table matches a question by itself. A word counts for more the fewer tables have it,
//! and for more in a name of which the question has the other words too.

use std::collections::{HashMap, HashSet};

use super::question::Question;
use crate::schema::map::index::WordSource;
use crate::schema::map::view::{IndexedMap, Samples};

/// A value with more words than this is prose, and is found only whole.
pub const MOST_WORDS_OF_A_NAME: usize = 4;

// The other numbers in this file are weights. Where one changes, the scores in docs/performance.md
// have to be measured again.

/// An item is a position in the map's tables, or past them in its functions.
pub struct Matches {
    /// For each item, the terms that it has, each with its points.
    pub points: Vec<Vec<(usize, f32)>>,
    /// The tables and positions of the columns whose name or comment has a term.
    pub columns: Columns,
    /// Those of them whose comment has a term that is in no name of their table.
    pub comments: Columns,
    /// For each term, whether some name has it. One that none has is probably a value.
    pub is_a_name: Vec<bool>,
}

impl Matches {
    /// Only the items that are `listed` count.
    pub fn new(
        indexed: &IndexedMap,
        question: &Question,
        listed: &[bool],
        samples: &Samples,
    ) -> Self {
        let (mut strengths, columns, comments) = in_names(indexed, question, listed);
        let is_a_name =
            Vec::from_iter(strengths.iter().map(|items| items.values().any(|it| *it >= 0.8)));
        for (&table, sample) in samples {
            for value in sample.columns.values().flat_map(|profile| &profile.values) {
                let (terms, is_whole) = question.terms_in(value);
                for term in terms {
                    let strength = match (is_whole, is_a_name[term]) {
                        (true, false) => 1.3,
                        (true, true) => 0.6,
                        (false, false) if value.words.len() <= MOST_WORDS_OF_A_NAME => 0.4,
                        _ => continue,
                    };
                    raise(&mut strengths[term], table, strength);
                }
            }
        }
        let mut points = vec![Vec::new(); listed.len()];
        let all = listed.iter().filter(|is_listed| **is_listed).count() as f32;
        for (term, items) in strengths.into_iter().enumerate() {
            let spread: f32 = items.values().map(|strength| strength.min(1.0)).sum();
            let rarity = (1.0 + all / (spread + 1.0)).ln().powf(0.85) * question.terms[term].weight;
            items
                .into_iter()
                .for_each(|(item, strength)| points[item].push((term, rarity * strength)));
        }
        Self { points, columns, comments, is_a_name }
    }

    pub fn score(&self, item: usize) -> f32 {
        self.points[item].iter().map(|(_, points)| points).sum()
    }
}

type Columns = HashSet<(usize, usize)>;

/// By item.
type Strengths = std::collections::BTreeMap<usize, f32>;

fn raise(strengths: &mut Strengths, item: usize, strength: f32) {
    let known = strengths.entry(item).or_default();
    *known = known.max(strength);
}

/// For each term, how strongly each item has it; and [`Matches::columns`] and [`Matches::comments`].
fn in_names(
    indexed: &IndexedMap,
    question: &Question,
    listed: &[bool],
) -> (Vec<Strengths>, Columns, Columns) {
    let (index, mut found) = (&indexed.index, Vec::new());
    // For each text, how many of its words the question has.
    let mut asked = HashMap::<u32, f32>::new();
    for word in &index.words {
        let near = question
            .terms
            .iter()
            .enumerate()
            .filter_map(|(at, term)| Some((at, term.nearness(word)?)));
        let near = Vec::from_iter(near);
        if !near.is_empty() {
            let share = near.iter().map(|(_, nearness)| nearness.share).sum::<f32>().min(1.0);
            word.texts.iter().for_each(|text| *asked.entry(*text).or_default() += share);
            found.push((word, near));
        }
    }
    let (mut strengths, mut columns) =
        (vec![Strengths::new(); question.terms.len()], HashSet::new());
    let (mut in_a_name, mut in_comments) = (HashSet::new(), Vec::new());
    for (word, near) in found {
        for position in &word.texts {
            let text = index.texts[*position as usize];
            let (item, share) = (text.item as usize, asked[position] / f32::from(text.length));
            if !listed[item] {
                continue;
            }
            // A table of a hundred columns has most words by chance.
            let width = indexed.map.tables.get(item).map_or(0, |table| table.columns.len());
            let narrowness = (15.0 / width as f32).min(1.0).powf(0.4);
            let strength = match text.place {
                WordSource::Name => 1.2 + 1.3 * share * share,
                WordSource::Column(_) => (0.6 + 0.6 * share) * narrowness,
                WordSource::Schema => 0.5,
                WordSource::Comment => 0.7,
                WordSource::ColumnComment(_) => 0.45 * narrowness,
            };
            if let WordSource::Column(column) | WordSource::ColumnComment(column) = text.place {
                columns.insert((item, column.into()));
            }
            for (term, nearness) in &near {
                raise(&mut strengths[*term], item, strength * nearness.similarity);
                match text.place {
                    WordSource::ColumnComment(column)
                        if nearness.similarity * question.terms[*term].weight == 1.0 =>
                    {
                        in_comments.push((item, *term, column));
                    }
                    WordSource::Name | WordSource::Column(_) => _ = in_a_name.insert((item, *term)),
                    _ => {}
                }
            }
        }
    }
    in_comments.retain(|&(item, term, _)| !in_a_name.contains(&(item, term)));
    let comments = in_comments.into_iter().map(|(item, _, column)| (item, column.into()));
    (strengths, columns, comments.collect())
}
