//! How well a table matches the words of a search, forgiving of case, plurals and `_`.

use crate::base::error::Result;
use crate::tools::arguments::expected;

const MOST_WORDS: usize = 32;
/// Words that a question brings along. They count only when there are no others.
const FILLER: [&str; 14] =
    ["a", "all", "an", "and", "by", "for", "from", "in", "of", "on", "or", "per", "the", "with"];
/// A shorter word would be found inside too many others.
const SHORTEST_PART: usize = 4;

pub struct Query(Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Score(usize);

impl Query {
    /// `None` if the text has no word.
    pub fn new(text: &str) -> Result<Option<Self>> {
        let mut words: Vec<_> = split(text).take(MOST_WORDS + 1).map(str::to_lowercase).collect();
        if words.len() > MOST_WORDS {
            return Err(expected(&format!("at most {MOST_WORDS} words")));
        }
        if !words.iter().all(|word| FILLER.contains(&word.as_str())) {
            words.retain(|word| !FILLER.contains(&word.as_str()));
        }
        words.iter_mut().for_each(stem);
        Ok((!words.is_empty()).then_some(Self(words)))
    }

    /// `None` if no word is found.
    pub fn score(&self, name: &str, columns: &str, comments: &str) -> Option<Score> {
        let [name, columns, comments] = [name, columns, comments].map(Words::new);
        let points = |word: &String| {
            let places = [(&name, 12), (&columns, 4), (&comments, 3)];
            places.iter().map(|(words, weight)| words.find(word) * weight).max().unwrap_or(0)
        };
        let found: usize = self.0.iter().map(points).sum();
        // Between `invoice` and `invoice_line`, the name with nothing else in it is meant.
        let mut whole_name = name.joined.clone();
        stem(&mut whole_name);
        let is_asked = |stem: &str| self.0.iter().any(|word| word == stem);
        let is_all_asked = is_asked(&whole_name) || name.stems().all(is_asked);
        (found > 0).then(|| Score(found + if is_all_asked { 6 } else { 0 }))
    }
}

/// A text in two forms that are quick to search.
struct Words {
    /// The stems, with spaces between.
    spaced: String,
    /// The words run together, so that `orderitems` finds `order_item`.
    joined: String,
}

impl Words {
    fn new(text: &str) -> Self {
        let [mut spaced, mut joined, mut word] = <[String; 3]>::default();
        for part in split(text) {
            word.clear();
            word.extend(part.chars().flat_map(char::to_lowercase));
            joined.push_str(&word);
            stem(&mut word);
            spaced.extend([word.as_str(), " "]);
        }
        Self { spaced, joined }
    }

    fn stems(&self) -> impl Iterator<Item = &str> {
        self.spaced.split_whitespace()
    }

    /// 2 for a whole word, 1 for a part of one.
    fn find(&self, word: &str) -> usize {
        let in_stems = self.spaced.contains(word);
        if in_stems && self.stems().any(|stem| stem == word) {
            return 2;
        }
        usize::from(match word.len() {
            // A stem's last letter may not be the word's own.
            SHORTEST_PART.. => in_stems || self.joined.contains(word.trim_end_matches('i')),
            3 => in_stems && self.stems().any(|stem| stem.starts_with(word)),
            _ => false,
        })
    }
}

/// Splits at punctuation, and inside `camelCase` and `APIKeys`, but not `URLs`.
fn split(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(|next: char| !next.is_alphanumeric());
        let mut after_lowercase = false;
        let end = text.char_indices().find_map(|(at, next)| {
            let opens_word = || text[at..].chars().skip(1).take(2).filter(|it| it.is_lowercase());
            let ends = !next.is_alphanumeric()
                || next.is_uppercase() && (after_lowercase || at > 0 && opens_word().count() == 2);
            after_lowercase = next.is_lowercase();
            ends.then_some(at)
        });
        let word;
        (word, text) = text.split_at(end.unwrap_or(text.len()));
        (!word.is_empty()).then_some(word)
    })
}

/// Reduces a singular and its English plural to the same text.
fn stem(word: &mut String) {
    match word.as_str() {
        "people" => *word = "person".into(),
        "children" => *word = "child".into(),
        "shelves" => *word = "shelf".into(),
        "quizzes" => *word = "quiz".into(),
        _ => {}
    }
    // `statuses` loses all three and `status` the last; `address` keeps its double s.
    for ending in ['s', 'e', 's'] {
        if word.len() > 2 && word.ends_with(ending) && !word.ends_with("ss") {
            word.pop();
        }
    }
    if word.len() > 2 && word.ends_with('y') {
        word.pop();
        word.push('i');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(query: &str, name: &str, columns: &str) -> Option<Score> {
        Query::new(query).unwrap().unwrap().score(name, columns, "")
    }

    #[test]
    fn case_plurals_and_underscores_are_forgiven() {
        for (query, name) in [
            ("categories", "category"),
            ("status", "statuses"),
            ("addresses", "Address"),
            ("box", "boxes"),
            ("movie", "movies"),
            ("people", "person"),
            ("shelf", "book_shelves"),
            ("order items", "OrderItem"),
            ("orderitems", "order_item"),
            ("invoice_line", "invoiceline"),
            ("invoicelines", "invoice_line"),
            ("keys", "APIKeys"),
            ("url", "ShortURLs"),
            ("ÉLÈVES", "élève"),
        ] {
            assert!(score(query, name, "").is_some(), "{query} in {name}");
        }
        assert_eq!(score("id", "video", "width"), None);
    }

    #[test]
    fn a_name_beats_a_longer_name_which_beats_a_column() {
        let tables = [("payment", "invoice_id"), ("invoice_line", "id"), ("invoice", "id")];
        let scores = tables.map(|(name, columns)| score("the invoices", name, columns).unwrap());
        assert!(scores.is_sorted_by(|a, b| a < b));
    }
}
