//! Collects what is wrong with the files, in words that are safe to print.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::Path;

use crate::base::nearest::nearest;
use crate::base::text::printable;
use crate::config::files::Files;

const MAX_SHOWN_BYTES: usize = 300;

#[derive(Default)]
pub struct Findings {
    sentences: RefCell<Vec<String>>,
    /// Whatever the load has looked at, also if it fails.
    pub files: RefCell<Files>,
}

impl Findings {
    pub fn add(&self, file: &Path, problem: impl Display) {
        self.sentences.borrow_mut().push(printable(&format!("{}: {problem}", shown_path(file))));
    }

    /// The text of a file, or what is wrong with it.
    pub fn read(&self, path: &Path) -> Result<String, String> {
        self.files.borrow_mut().read(path)
    }

    /// What `read` gives, unless it has recorded a finding.
    pub fn unless_faulty<T>(&self, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.sentences.borrow().len();
        read().filter(|_| self.sentences.borrow().len() == before)
    }

    pub fn into_sentences(self) -> Vec<String> {
        self.sentences.into_inner()
    }
}

/// A key or name from a file, unless it may be a secret that was pasted in the wrong place.
pub fn shown(name: &str) -> &str {
    let is_random = name.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word.len() >= 32);
    let is_unlike_a_name = name.len() > MAX_SHOWN_BYTES || name.contains(['=', '@']);
    // Without a space after the colon, YAML takes the value for a part of the key.
    let key = name.split_inclusive(':').next().unwrap_or(name);
    if is_random || is_unlike_a_name || is_credential(name) { "(not shown)" } else { key }
}

pub fn shown_path(path: &Path) -> String {
    let path = path.display().to_string();
    if is_credential(&path) { "(not shown)".into() } else { path }
}

/// Whether the text holds a connection string or one of our tokens.
pub fn is_credential(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    text.contains("://")
        || text.split('=').rev().skip(1).any(|before| before.trim_end().ends_with("password"))
        || words.any(|word| word.starts_with("apm_") && word.len() >= 44)
}

/// The fix for an unknown name: the nearest known one, else the list of them.
pub fn choices(unknown: &str, known: &[&str]) -> String {
    match nearest(unknown, known.iter().copied()).first() {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.len() > 16 => format!("use one of {}, …", known[..16].join(", ")),
        None => format!("use one of {}", known.join(", ")),
    }
}
