//! What `setup` tells the person who runs it. No list is cut short.

use std::collections::BTreeSet;

use crate::base::text::printable;
use crate::cli::output::print_error;

pub fn note(text: &str) {
    print_error(&printable(text));
}

/// Sentences, each with all that it holds for.
#[derive(Default)]
pub struct Report(Vec<(String, BTreeSet<String>)>);

impl Report {
    /// Both roles come to the same findings, and each is told once.
    pub fn list(&mut self, sentence: &str, items: impl IntoIterator<Item = String>) {
        for item in items {
            self.items_of(sentence).insert(item);
        }
    }

    pub fn say(&mut self, sentence: &str) {
        self.items_of(sentence);
    }

    fn items_of(&mut self, sentence: &str) -> &mut BTreeSet<String> {
        let place = self.0.iter().position(|(known, _)| known == sentence).unwrap_or_else(|| {
            self.0.push((sentence.into(), BTreeSet::new()));
            self.0.len() - 1
        });
        &mut self.0[place].1
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|(sentence, items)| {
            [sentence.clone()].into_iter().chain(items.iter().map(|item| format!("  {item}")))
        })
    }
}
