//! One table on one line: `id integer PK, state text ('new'|'paid'), plan_id integer ~> plans(id)`.

use std::cmp::Reverse;

use super::matches::{MOST_WORDS_OF_A_NAME, Matches};
use super::question::Question;
use crate::base::text::{self, sql_literal};
use crate::schema::map::model::{Column, Link, Map, Table};
use crate::schema::map::samples::{Profile, Sample, Value, is_json};
use crate::schema::map::words::{lowercase, stem};

/// An enum with more labels shows these, and `describe_table` has the rest.
const MOST_LABELS: usize = 20;
/// A column lists its values if it has at most so many, of so many bytes in all. One that the question
/// mentions may have twice as much.
const FEW_VALUES: (usize, usize) = (10, 130);
/// So few are listed even if none repeats.
const VERY_FEW: usize = 4;
const MOST_FOUND: usize = 4;
const MOST_JSON_KEYS: usize = 12;
/// A comment of at most so many bytes is short. One that explains codes or has matched is cut to the second.
const COMMENT_BYTES: (usize, usize) = (50, 200);

pub struct Describer<'a> {
    pub map: &'a Map,
    pub question: &'a Question,
    pub matches: &'a Matches,
    pub comments: Comments,
}

/// Which comments a line shows. Each choice includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Comments {
    OfCodes,
    Matched,
    Short,
}

impl Describer<'_> {
    /// A line of more than `most` bytes keeps the keys and what the question mentions, and ends in `…`.
    pub fn line(&self, index: usize, sample: Option<&Sample>, most: usize) -> String {
        let table = &self.map.tables[index];
        let mut arrows = Vec::from_iter(self.map.links_from(index).map(|link| self.arrow(link)));
        // Each partition can declare the same key.
        let mut seen = std::collections::HashSet::new();
        arrows.retain(|arrow| seen.insert(arrow.clone()));
        let describe = |(position, column): (usize, &Column)| {
            let (name, is_mentioned) =
                (column.quoted(), self.matches.columns.contains(&(index, position)));
            let own = String::from_iter(
                arrows.iter().filter(|(from, _)| *from == name).map(|(_, to)| to.as_str()),
            );
            let is_primary = table.primary_key.contains(&position);
            let is_key = !own.is_empty() || is_primary && table.columns.len() > 2;
            let (values, is_found) = match sample.and_then(|sample| sample.columns.get(&position)) {
                Some(profile) if column.r#type.is_text() => {
                    self.values(profile, is_mentioned, is_key)
                }
                Some(profile) if is_json(column) => self.json_keys(profile),
                Some(profile) if column.holds_codes() && !is_key => (codes(profile), false),
                _ => Default::default(),
            };
            let key = if is_primary { " PK" } else { "" };
            let comment = self.comment(column, self.matches.comments.contains(&(index, position)));
            let text = format!(
                "{name} {}{}{values}{key}{own}{comment}",
                column.r#type.name,
                labels(column)
            );
            (text, is_primary || is_mentioned || is_found || !own.is_empty())
        };
        let columns = Vec::from_iter(table.columns.iter().enumerate().map(describe));
        let composite = arrows.iter().filter(|(from, _)| table.column(from).is_none());
        let composite = String::from_iter(composite.map(|(from, to)| format!("; ({from}){to}")));
        shortened(columns, &composite, most)
    }

    /// The referring columns, and what they refer to.
    fn arrow(&self, link: &Link) -> (String, String) {
        let (key, [from, to]): (_, [&Table; 2]) =
            (&self.map.keys[link.key], [link.from, link.to].map(|it| &self.map.tables[it]));
        let columns = |side: usize| {
            Vec::from_iter(key.comparisons.iter().map(|it| it[side].as_str())).join(", ")
        };
        let name =
            if from.schema == to.schema { to.quoted_name.clone() } else { to.qualified_name() };
        (
            columns(0),
            format!(" {} {name}({})", if key.is_inferred() { "~>" } else { "->" }, columns(2)),
        )
    }

    fn comment(&self, column: &Column, has_matched: bool) -> String {
        let named = Vec::from_iter(lowercase(&column.name).iter().map(|word| stem(word)));
        let is_new = |word: &String| word.len() > 3 && !named.contains(&stem(word));
        let is_short = column.comment.len() <= COMMENT_BYTES.0
            && lowercase(&column.comment).iter().any(is_new);
        let is_shown = column.comment_explains_codes()
            || has_matched && self.comments >= Comments::Matched
            || is_short && self.comments >= Comments::Short;
        if !is_shown {
            return String::new();
        }
        let words = Vec::from_iter(column.comment.split_whitespace()).join(" ");
        format!(" /* {} */", text::shortened(&words, COMMENT_BYTES.1).replace("*/", "* /"))
    }

    /// Such as ` {plan address.city}`, and whether the question has one of them. Those come first.
    fn json_keys(&self, profile: &Profile) -> (String, bool) {
        let is_found = |path: &&Value| self.question.terms_in(path).0.next().is_some();
        let mut paths =
            Vec::from_iter(profile.values.iter().filter(|path| path.text.contains('.')));
        paths.sort_by_key(|path| !is_found(path));
        let Some(first) = paths.first() else { return Default::default() };
        let keys =
            paths.iter().take(MOST_JSON_KEYS).map(|path| path.text.trim_start_matches(['$', '.']));
        let more = (paths.len() > MOST_JSON_KEYS).then_some("…");
        (format!(" {{{}}}", Vec::from_iter(keys.chain(more)).join(" ")), is_found(first))
    }

    /// The list of a column's values, and whether the question has one of them.
    fn values(&self, profile: &Profile, is_mentioned: bool, is_key: bool) -> (String, bool) {
        let found = profile.values.iter().filter_map(|value| {
            let (terms, is_whole) = self.question.terms_in(value);
            let is_name = value.words.len() <= MOST_WORDS_OF_A_NAME;
            let count =
                terms.filter(|&term| is_whole || is_name && !self.matches.is_a_name[term]).count();
            (count > 0).then_some(((Reverse(is_whole), Reverse(count)), &*value.text))
        });
        let mut found = Vec::from_iter(found);
        found.sort_by_key(|(rank, _)| *rank);
        let (is_found, scale) =
            (!found.is_empty(), if is_mentioned || !found.is_empty() { 2 } else { 1 });
        let all = || profile.values.iter().map(|value| &*value.text);
        // A few names or phone numbers in a small table are no list of choices.
        let is_category = profile.distinct <= VERY_FEW || profile.repeated * 4 >= profile.distinct;
        let is_few = profile.distinct.max(profile.values.len()) <= FEW_VALUES.0 * scale
            && all().map(str::len).sum::<usize>() <= FEW_VALUES.1 * scale
            && (is_category || is_found && profile.distinct <= FEW_VALUES.0)
            && (!is_key || is_mentioned);
        let shown = match is_few {
            true => Vec::from_iter(all()),
            false => found.into_iter().map(|(_, text)| text).take(MOST_FOUND).collect(),
        };
        let more =
            if profile.is_complete && shown.len() == profile.values.len() { "" } else { "|…" };
        match Vec::from_iter(shown.into_iter().map(sql_literal)).join("|") {
            list if list.is_empty() => (list, false),
            list => (format!(" ({list}{more})"), is_found),
        }
    }
}

fn codes(profile: &Profile) -> String {
    let mut codes =
        Vec::from_iter(profile.values.iter().filter_map(|it| it.text.parse::<i64>().ok()));
    if codes.is_empty() || profile.distinct.max(codes.len()) > FEW_VALUES.0 {
        return String::new();
    }
    codes.sort();
    let more = if profile.is_complete { "" } else { "|…" };
    format!(" ({}{more})", Vec::from_iter(codes.iter().map(i64::to_string)).join("|"))
}

fn labels(column: &Column) -> String {
    let Some((_, labels)) = &column.r#type.enumeration else { return String::new() };
    let shown = Vec::from_iter(labels.iter().take(MOST_LABELS).map(|label| sql_literal(label)));
    format!("({}{})", shown.join("|"), if labels.len() > MOST_LABELS { "|…" } else { "" })
}

/// Each column comes with whether it matters more than the others. They keep their order.
fn shortened(columns: Vec<(String, bool)>, composite: &str, most: usize) -> String {
    let mut by_worth = Vec::from_iter(0..columns.len());
    by_worth.sort_by_key(|&at| !columns[at].1);
    let mut length = composite.len();
    by_worth.retain(|&at| {
        length += columns[at].0.len() + 2;
        length <= most
    });
    by_worth.sort();
    let kept = Vec::from_iter(by_worth.iter().map(|&at| columns[at].0.as_str())).join(", ");
    format!("{kept}{composite}{}", if by_worth.len() < columns.len() { ", …" } else { "" })
}
