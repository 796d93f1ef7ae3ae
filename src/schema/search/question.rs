//! The words of a question, and how near each is to a word of the schema or to a stored value.

use std::collections::{HashMap, HashSet};

use crate::schema::map::index::Word;
use crate::schema::map::samples::Value;
use crate::schema::map::words::{abbreviates, fingerprint, root, split, stem};

/// The words that hold an English sentence together. They name nothing.
const FILLER: &str = "a about above across after again against all along also am among an and another any
    are as at be because been before being below between both but by can could did do does doing down
    during each either else etc ever every few for from had has have having he her here him his how i if
    in into is it its just least less many me more most much must my neither no nor not of off on once
    only or other our out over own per please s same she should since so some such t than that the their
    them then there these they this those through to too under until up us very via was we were what
    when where whether which while who whom whose why will with within without would yet you your";
/// The words with which a question asks and computes. Any of them can also be a name, so in a sentence
/// they count a little, and among keywords in full.
const ASKING: &str = "ascending alphabetical average calculate compute corresponding count descending
    different display distinct find first get give greater highest including largest last list lowest
    maximum minimum number one order ordered provide ratio respective result return show smallest sort
    sorted sum tell three top total two unique";
/// Words that people use for the same thing in a business's data.
const SYNONYMS: &str = "country nation, city town, shop store, customer client, employee staff worker,
    vendor supplier, company firm, person people, car vehicle, movie film, doctor physician, drug medicine
    medication, teacher instructor, salary wage, invoice bill, picture photo image, gender sex, zip postcode,
    phone telephone, song track, author writer";
/// Up to this many words are keywords, and no sentence.
const MOST_KEYWORDS: usize = 3;
/// A shorter word would be found inside too many others.
const SHORTEST_PART: usize = 4;

pub struct Question {
    pub terms: Vec<Term>,
    /// The fingerprint of every word, and its position in `terms` unless it is filler.
    words: HashMap<u32, Option<usize>>,
}

pub struct Term {
    written: String,
    stem: String,
    root: String,
    /// The stems that it forms with the words before and after it, as `lineitem` from "line items".
    compounds: Vec<String>,
    /// As stems.
    synonyms: Vec<String>,
    pub weight: f32,
}

/// How near a term is to a word of the schema, and how much of that word it accounts for.
#[derive(Clone, Copy)]
pub struct Nearness {
    pub similarity: f32,
    pub share: f32,
}

impl Question {
    pub fn new(text: &str) -> Self {
        let [filler, asking] =
            [FILLER, ASKING].map(|list| HashSet::<_>::from_iter(list.split_whitespace()));
        let spelt = Vec::from_iter(split(text));
        let lower = Vec::from_iter(spelt.iter().map(|word| word.to_lowercase()));
        let is_shouted = !text.contains(char::is_lowercase);
        let mut question = Self { terms: Vec::new(), words: HashMap::new() };
        for (place, word) in lower.iter().enumerate() {
            // `US` and `IT` are names.
            let is_name =
                word.len() > 1 && !is_shouted && !spelt[place].contains(char::is_lowercase);
            let known = question.words.entry(fingerprint(word)).or_default();
            if filler.contains(word.as_str()) && !is_name {
                continue;
            }
            let term = *known.get_or_insert_with(|| {
                let stem = stem(word);
                let is_minor =
                    asking.contains(word.as_str()) || word.bytes().all(|it| it.is_ascii_digit());
                let weight = if is_minor && lower.len() > MOST_KEYWORDS { 0.3 } else { 1.0 };
                question.terms.push(Term {
                    written: word.clone(),
                    root: root(&stem),
                    synonyms: synonyms(&stem),
                    stem,
                    compounds: Vec::new(),
                    weight,
                });
                question.terms.len() - 1
            });
            let pairs = lower[place.saturating_sub(1)..lower.len().min(place + 2)].windows(2);
            question.terms[term].compounds.extend(pairs.map(|pair| stem(&pair.concat())));
        }
        question
    }

    /// The terms that a value holds, and whether the question has every word of it.
    pub fn terms_in<'a>(&'a self, value: &'a Value) -> (impl Iterator<Item = usize> + 'a, bool) {
        let terms = value.words.iter().filter_map(|word| *self.words.get(word)?);
        let terms = terms.filter(|&term| self.terms[term].weight == 1.0);
        (terms, value.words.iter().all(|word| self.words.contains_key(word)))
    }
}

fn synonyms(word_stem: &String) -> Vec<String> {
    let mut groups = SYNONYMS.split(',').map(|it| Vec::from_iter(it.split_whitespace().map(stem)));
    groups.find(|group| group.contains(word_stem)).unwrap_or_default()
}

impl Term {
    pub fn nearness(&self, word: &Word) -> Option<Nearness> {
        let near = |similarity, share| Some(Nearness { similarity, share });
        if word.stem == self.stem || self.compounds.contains(&word.stem) {
            return near(1.0, 1.0);
        }
        if word.root == self.root && self.root.len() >= 3 {
            return near(0.75, 0.9);
        }
        if self.synonyms.contains(&word.stem) {
            return near(0.7, 0.9);
        }
        // A stem's last letter may not be the word's own.
        let [ours, theirs] =
            [&self.stem, &word.stem].map(|stem| stem.strip_suffix('i').unwrap_or(stem));
        let share = ((ours.len() + 1) as f32 / word.stem.len() as f32).min(1.0);
        if ours.len() >= 3 && word.written.len() > ours.len() + 1 {
            let is_at_edge = word.written.starts_with(ours) || word.stem.ends_with(&self.stem);
            match self.written.len() >= SHORTEST_PART {
                true if is_at_edge => return near(0.85, share),
                true if ours.len() >= SHORTEST_PART && word.written.contains(ours) => {
                    return near(0.5, share);
                }
                false if word.written.starts_with(ours) => return near(0.35, share),
                _ => {}
            }
        }
        // In a script that has no spaces, a term is a whole phrase.
        let is_part = self.written.starts_with(theirs)
            || self.stem.ends_with(&word.stem)
            || !theirs.is_ascii() && self.written.contains(theirs);
        if word.written.len() >= SHORTEST_PART && self.written.len() > theirs.len() + 2 && is_part {
            return near(0.4, 0.8);
        }
        near(0.5, 0.8)
            .filter(|_| word.written.len() <= 5 && abbreviates(&word.written, &self.written))
    }
}
