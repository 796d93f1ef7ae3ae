//! Takes typed values out of a YAML file, and records each that does not fit under its key.
//!
//! A finding never quotes a value, since people paste secrets anywhere. Keys and names go
//! through `shown`.

use std::cell::RefMut;
use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::base::nearest::nearest;
use crate::config::files::Files;
use crate::config::findings::{Findings, choices, is_credential, shown, shown_path};
use crate::config::yaml::{self, Node};

const MAX_NAME_CHARS: usize = 128;

pub struct Document<'a> {
    path: &'a Path,
    findings: &'a Findings,
    root: Node,
}

impl<'a> Document<'a> {
    pub fn open(path: &'a Path, findings: &'a Findings) -> Option<Self> {
        let root = findings.read(path).and_then(|text| yaml::parse(&text));
        let root = root.map_err(|problem| findings.add(path, problem)).ok()?;
        Some(Self { path, findings, root })
    }

    /// The top level, whose `known` keys include `version`.
    pub fn keys(&self, known: &[&'static str]) -> Option<Keys<'_>> {
        let root = Field { document: self, key: String::new(), node: &self.root };
        if matches!(self.root, Node::Null) {
            return root.refuse("is empty; start it with `version: 1`");
        }
        let keys = root.keys(known)?;
        if let Some(version) = keys.required("version", "`version: 1`") {
            version.choice(&[("1", ())]);
        }
        Some(keys)
    }
}

/// One value, with the keys that lead to it.
#[derive(Clone)]
pub struct Field<'a> {
    document: &'a Document<'a>,
    key: String,
    node: &'a Node,
}

impl<'a> Field<'a> {
    /// Records a problem and its fix, which continue a sentence that starts with the key.
    pub fn fault(&self, problem: impl Display) {
        let subject = if self.key.is_empty() { "the file" } else { &self.key };
        self.document.findings.add(self.document.path, format_args!("{subject} {problem}"));
    }

    pub fn refuse<T>(&self, problem: impl Display) -> Option<T> {
        self.fault(problem);
        None
    }

    fn expected<T>(&self, what: impl Display) -> Option<T> {
        match self.node {
            Node::Null => self.refuse(format_args!("has no value; write {what}")),
            _ => self.refuse(format_args!("must be {what}")),
        }
    }

    /// A scalar as it was spelt, through `parse`. `what` describes the spellings that pass.
    pub fn parse<T>(&self, what: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        match self.node {
            Node::Scalar(text) => parse(text).or_else(|| self.expected(what)),
            _ => self.expected(what),
        }
    }

    pub fn text(&self) -> Option<String> {
        self.parse("text or a number", |text| Some(text.to_owned()))
    }

    pub fn prose(&self) -> Option<String> {
        let trimmed = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        self.parse("text that is not empty", trimmed)
    }

    /// Names reach logs and agents, so none may hold a secret.
    pub fn name(&self) -> Option<String> {
        self.parse(NAME, |text| is_name(text).then(|| text.to_owned()))
    }

    /// A path, resolved against the folder of the file.
    pub fn path(&self) -> Option<PathBuf> {
        self.parse("a path", |text| {
            let is_path =
                !text.is_empty() && !text.contains(char::is_control) && !is_credential(text);
            is_path.then(|| self.resolve(text))
        })
    }

    /// A path that leads nowhere is a fault of the key that holds it.
    pub fn existing(&self, kind: &str, is_kind: fn(&Path) -> bool) -> Option<PathBuf> {
        let path = self.path()?;
        let problem = match path.metadata() {
            Ok(_) if is_kind(&path) => return Some(path),
            Ok(_) => format!("is not a {kind}"),
            Err(error) => format!("cannot be read: {error}"),
        };
        self.document.findings.files.borrow_mut().add(&path);
        self.refuse(format_args!(
            "names {}, which {problem}; give a {kind}, relative to the folder of this file",
            shown_path(&path)
        ))
    }

    /// The text of the file that it names. A change to that file causes a reload.
    pub fn file_text(&self) -> Option<String> {
        let (path, findings) = (self.existing("file", Path::is_file)?, self.document.findings);
        findings.read(&path).inspect_err(|problem| findings.add(&path, problem)).ok()
    }

    /// The files of this load, for a reader that opens one of its own.
    pub fn files(&self) -> RefMut<'_, Files> {
        self.document.findings.files.borrow_mut()
    }

    pub fn resolve(&self, path: &str) -> PathBuf {
        let folder = self.document.path.parent().unwrap_or(Path::new(""));
        folder.join(path).components().collect()
    }

    pub fn boolean(&self) -> Option<bool> {
        self.parse("true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    pub fn positive<T: TryFrom<u32>>(&self) -> Option<T> {
        self.parse(&format!("a whole number from 1 to {}", u32::MAX), |text| {
            text.parse::<u32>().ok().filter(|&number| number > 0)?.try_into().ok()
        })
    }

    pub fn choice<T: Copy>(&self, options: &[(&str, T)]) -> Option<T> {
        let words: Vec<&str> = options.iter().map(|(word, _)| *word).collect();
        self.parse(&format!("`{}`", words.join("` or `")), |text| {
            options.iter().find(|(word, _)| *word == text).map(|(_, option)| *option)
        })
    }

    /// Whether this is the given word, where something else may also stand.
    pub fn is(&self, word: &str) -> bool {
        matches!(self.node, Node::Scalar(text) if text == word)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.node, Node::Null)
    }

    /// The items of a list that `read` accepts.
    pub fn list<T>(&self, mut read: impl FnMut(&Self) -> Option<T>) -> Option<Vec<T>> {
        let Node::List(items) = self.node else {
            return self.expected("a list, such as [a, b]");
        };
        let items = items.iter().enumerate().filter_map(|(index, node)| {
            let label = item_name(node).map_or_else(|| index.to_string(), str::to_owned);
            read(&Self { key: format!("{}[{label}]", self.key), node, ..*self })
        });
        Some(items.collect())
    }

    /// A list that is not empty, or its only item without the brackets.
    pub fn one_or_more<T>(&self, read: impl Fn(&Self) -> Option<T>) -> Option<Vec<T>> {
        match self.node {
            Node::List(_) => self.filled_list(read),
            _ => Some(vec![read(self)?]),
        }
    }

    pub fn filled_list<T>(&self, read: impl FnMut(&Self) -> Option<T>) -> Option<Vec<T>> {
        self.filled()?.list(read)
    }

    /// Refuses an empty list.
    pub fn filled(&self) -> Option<&Self> {
        match self.node {
            Node::List(items) if items.is_empty() => self.refuse("is empty; list at least one"),
            _ => Some(self),
        }
    }

    /// A mapping whose keys the user chooses.
    pub fn entries(&self) -> Option<Vec<(&'a str, Self)>> {
        let Node::Map(written) = self.node else {
            return self.expected("a mapping of `key: value` pairs");
        };
        let mut seen = HashSet::new();
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        for (key, node) in written {
            let field = self.child(key, node);
            match node {
                _ if !seen.insert(key.as_str()) => field.fault("is repeated; keep one"),
                Node::List(_) if key == "<<" => merged = field.list(Self::entries)?.concat(),
                _ if key == "<<" => merged = Self { node, ..self.clone() }.entries()?,
                _ => entries.push((key.as_str(), field)),
            }
        }
        // YAML's merge key, `<<: *anchor`, supplies the keys that are not written here.
        entries.extend(merged.into_iter().filter(|(key, _)| seen.insert(key)));
        Some(entries)
    }

    /// A mapping with fixed keys.
    pub fn keys(&self, known: &[&'static str]) -> Option<Keys<'a>> {
        let (entries, unknown): (Vec<_>, Vec<_>) =
            self.entries()?.into_iter().partition(|(key, _)| known.contains(key));
        let mut misspelt = Vec::new();
        for (key, field) in unknown {
            field.fault(format_args!("is not a known key; {}", choices(key, known)));
            misspelt.extend(nearest(key, known.iter().copied()).first());
        }
        Some(Keys { parent: self.clone(), entries, misspelt })
    }

    fn child(&self, key: &str, node: &'a Node) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        Self { key: format!("{}{dot}{}", self.key, shown(key)), node, ..*self }
    }
}

pub struct Keys<'a> {
    parent: Field<'a>,
    entries: Vec<(&'a str, Field<'a>)>,
    /// Keys that a finding has suggested, so their absence needs no second one.
    misspelt: Vec<&'static str>,
}

impl<'a> Keys<'a> {
    pub fn optional(&self, key: &str) -> Option<&Field<'a>> {
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, field)| field)
    }

    /// `example` completes "add …".
    pub fn required(&self, key: &str, example: &str) -> Option<&Field<'a>> {
        let field = self.optional(key);
        if field.is_none() && !self.is_misspelt(key) {
            self.parent.child(key, &Node::Null).fault(format_args!("is missing; add {example}"));
        }
        field
    }

    pub fn is_misspelt(&self, key: &str) -> bool {
        self.misspelt.contains(&key)
    }

    /// A boolean that is false unless given.
    pub fn flag(&self, key: &str) -> bool {
        self.optional(key).and_then(Field::boolean).unwrap_or(false)
    }
}

pub const NAME: &str = "a name of 1 to 128 printable characters, not a token or connection string";

pub fn is_name(text: &str) -> bool {
    (1..=MAX_NAME_CHARS).contains(&text.chars().count())
        && !text.contains(char::is_control)
        && !is_credential(text)
}

/// People find `callers[front_desk]` sooner than `callers[17]`.
fn item_name(item: &Node) -> Option<&str> {
    let Node::Map(entries) = item else { return None };
    entries.iter().find_map(|(key, node)| match node {
        Node::Scalar(text) if key == "name" && is_name(text) => Some(shown(text)),
        _ => None,
    })
}
