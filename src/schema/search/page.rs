//! Fits the picks into an answer that is cheap for a model to read.

use serde::Serialize;

use super::line::{Comments, Describer};
use super::matches::Matches;
use super::order::Pick;
use super::question::Question;
use crate::schema::map::model::{Map, Table};
use crate::schema::map::view::Samples;

/// The bytes of rows that an answer aims at, and that it may grow to. Its head takes about 400 more.
const USUAL_BYTES: usize = 5360;
const MOST_BYTES: usize = 11_400;
/// The part of those that is kept for further matches, which get only their names.
const BYTES_FOR_NAMES: usize = 250;
/// A schema that takes no more than this is shown whole, right after the first few picks. A larger one
/// gets whatever room is left.
const SMALL_SCHEMA: usize = 2000;
const AHEAD_OF_A_SMALL_SCHEMA: usize = 6;
const MOST_TABLES_OF_A_SMALL_SCHEMA: usize = 60;
/// One very wide table must not crowd out the others. The best two get more room.
const LONGEST_LINES: [usize; 3] = [4000, 2500, 900];
/// So many tables show their comments, if the other tables leave room for them.
const BEST_TABLES: usize = 3;
/// An answer of so few tables also has room for short comments that have not matched.
const FEW_TABLES: usize = 8;

#[derive(Serialize)]
pub struct Row<'a>(&'a str, &'a str, &'a str, Option<u64>, Option<String>);

pub struct Page<'a> {
    pub map: &'a Map,
    pub question: &'a Question,
    pub matches: &'a Matches,
    pub listed: &'a [bool],
    /// The limit on the bytes of any result.
    pub most_bytes: usize,
    /// How many tables the caller has asked for.
    pub limit: Option<usize>,
}

/// The rows of an answer.
#[derive(Default)]
pub struct FilledPage<'a> {
    pub rows: Vec<Row<'a>>,
    /// The items that `rows` describes, in order.
    pub described: Vec<usize>,
    /// Some line leaves out columns.
    pub is_shortened: bool,
    /// Some match is not even named.
    pub has_more: bool,
}

impl<'a> Page<'a> {
    /// Describes the picks that fit, of those that are `allowed`, and names further matches.
    pub fn fill(
        &self,
        picks: &[Pick],
        samples: &Samples,
        allowed: impl Fn(usize) -> bool,
    ) -> FilledPage<'a> {
        let has_words = !self.question.terms.is_empty();
        let describe = |(place, item): (usize, usize)| {
            (item, self.row(item, Some((place, samples, Comments::OfCodes))))
        };
        let needed = picks.iter().enumerate().filter(|(_, pick)| pick.is_needed);
        let needed_bytes: usize =
            needed.map(|(place, pick)| describe((place, pick.item)).1.bytes()).sum();
        let mut room = match self.limit {
            Some(_) => usize::MAX,
            None if has_words => {
                (needed_bytes + BYTES_FOR_NAMES).clamp(USUAL_BYTES, MOST_BYTES) - BYTES_FOR_NAMES
            }
            None => MOST_BYTES,
        }
        .min(self.most_bytes.saturating_sub(1));

        let mut filled = FilledPage::default();
        let candidates = self
            .with_small_schema(picks, samples)
            .into_iter()
            .enumerate()
            .filter(|(_, item)| allowed(*item) && !self.is_dispensable(*item, picks));
        // After a few that do not fit, a small one that does would be a poor match.
        let mut misses = 0..if has_words { 4 } else { 0 };
        for (item, row) in candidates.take(self.limit.unwrap_or(usize::MAX)).map(describe) {
            if let Some(left) = room.checked_sub(row.bytes()) {
                filled.is_shortened |= row.4.as_ref().is_some_and(|line| line.ends_with('…'));
                filled.described.push(item);
                filled.rows.push(row);
                room = left;
            } else if misses.next().is_none() {
                break;
            }
        }
        // A comment that has matched is worth more than the names of further matches.
        let mut room = if has_words { room.saturating_add(BYTES_FOR_NAMES) } else { room };
        self.add_comments(&mut filled, samples, Comments::Matched, &mut room);
        if misses.start == 0 && filled.described.len() <= FEW_TABLES {
            self.add_comments(&mut filled, samples, Comments::Short, &mut room);
        }
        let mut room = if has_words {
            room.min(2 * BYTES_FOR_NAMES)
        } else {
            self.most_bytes.saturating_mul(2)
        };
        for pick in
            picks.iter().filter(|pick| pick.is_match && !filled.described.contains(&pick.item))
        {
            let row = self.row(pick.item, None);
            let Some(left) = room.checked_sub(row.bytes()) else {
                filled.has_more = true;
                break;
            };
            filled.rows.push(row);
            room = left;
        }
        filled
    }

    fn add_comments(
        &self,
        filled: &mut FilledPage<'a>,
        samples: &Samples,
        comments: Comments,
        room: &mut usize,
    ) {
        let rows = filled.rows.iter_mut().zip(&filled.described).enumerate();
        for (place, (row, &item)) in rows.take(BEST_TABLES) {
            let fuller = self.row(item, Some((place, samples, comments)));
            if let Some(left) = room.saturating_add(row.bytes()).checked_sub(fuller.bytes()) {
                (*row, *room) = (fuller, left);
            }
        }
    }

    /// Whether its columns would only take room: it is empty while its schema is in use, or it is a view that
    /// renames a better match. The best match never is, and neither is any if the caller has asked for a number.
    fn is_dispensable(&self, item: usize, picks: &[Pick]) -> bool {
        let tables = &self.map.tables;
        let place = |item| picks.iter().position(|pick| pick.item == item).unwrap_or(usize::MAX);
        let Some(table) = tables.get(item).filter(|_| self.limit.is_none() && place(item) > 0)
        else {
            return false;
        };
        if let Some(renamed) = table.renames.and_then(|oid| self.map.index_of(oid)) {
            return self.listed[renamed] && place(renamed) <= place(item);
        }
        let has_rows =
            |other: &Table| other.schema == table.schema && other.estimated_rows > Some(0);
        table.estimated_rows == Some(0)
            && !picks.get(place(item)).is_some_and(|pick| pick.is_needed)
            && tables.iter().any(has_rows)
    }

    /// The items of the picks, and with them the rest of the best one's schema if that is small.
    fn with_small_schema(&self, picks: &[Pick], samples: &Samples) -> Vec<usize> {
        let mut items = Vec::from_iter(picks.iter().map(|pick| pick.item));
        let Some(best) = items.iter().find_map(|&item| self.map.tables.get(item)) else {
            return items;
        };
        let is_beside = |&index: &usize| {
            let table = &self.map.tables[index];
            self.listed[index] && table.schema == best.schema && !table.is_of_extension
        };
        let schema = Vec::from_iter((0..self.map.tables.len()).filter(is_beside));
        if schema.len() > MOST_TABLES_OF_A_SMALL_SCHEMA || self.question.terms.is_empty() {
            return items;
        }
        let bytes: usize = schema
            .iter()
            .map(|&table| self.row(table, Some((2, samples, Comments::OfCodes))).bytes())
            .sum();
        let rest =
            schema.iter().copied().filter(|table| !items.contains(table)).collect::<Vec<_>>();
        let is_ours = |item: &usize| schema.contains(item);
        match bytes {
            _ if bytes <= SMALL_SCHEMA => {
                // A close match in another schema stays ahead, since the best may be the wrong one.
                let ahead = items.len().min(AHEAD_OF_A_SMALL_SCHEMA);
                let (ours, others): (Vec<_>, Vec<_>) =
                    items.split_off(ahead).into_iter().partition(is_ours);
                items.extend(ours.into_iter().chain(rest).chain(others));
            }
            ..=USUAL_BYTES => items.extend(rest),
            _ => {}
        }
        items
    }

    /// With its place in the answer and the samples, a table is described. Without, it is only named.
    fn row(&self, item: usize, described: Option<(usize, &Samples, Comments)>) -> Row<'a> {
        let Self { map, question, matches, .. } = *self;
        let Some(table) = map.tables.get(item) else {
            let function = &map.functions[item - map.tables.len()];
            return Row(
                &function.schema,
                &function.name,
                &function.kind,
                None,
                described.map(|_| function.signature.clone()),
            );
        };
        let line = described.map(|(place, samples, comments)| {
            let share = (self.most_bytes / 4).max(LONGEST_LINES[2]);
            let most =
                if self.limit.is_some() { share } else { LONGEST_LINES[place.min(2)].min(share) };
            Describer { map, question, matches, comments }.line(
                item,
                samples.get(&item).map(|it| &**it),
                most,
            )
        });
        Row(&table.schema, &table.name, &table.kind, table.estimated_rows, line)
    }
}

impl Row<'_> {
    /// With its comma.
    fn bytes(&self) -> usize {
        serde_json::to_vec(self).expect("a row serialises").len() + 1
    }
}
