//! What a column's name says about the key that it may be.

use super::words::{lowercase, stem};

/// What ends the name of a column that identifies something, the surest first.
pub const MARKERS: [&str; 13] =
    ["id", "key", "uuid", "guid", "fk", "sk", "pk", "code", "cd", "no", "num", "number", "ref"];
/// These are also written without a separator, as in `orderid`.
const RUN_ON_MARKERS: [&str; 3] = ["id", "key", "code"];
/// What a person is to a row.
const ROLES: [&str; 16] = [
    "by",
    "author",
    "owner",
    "creator",
    "updater",
    "modifier",
    "editor",
    "assignee",
    "reporter",
    "approver",
    "reviewer",
    "requester",
    "sender",
    "recipient",
    "receiver",
    "actor",
];

/// A column's name, taken apart.
pub struct Parts {
    /// What it is named after: `["target", "project"]` for `target_project_id`.
    pub subject: Vec<String>,
    /// The position in [`MARKERS`] of its ending.
    pub marker: Option<usize>,
}

impl Parts {
    pub fn of(name: &str) -> Self {
        let mut subject = lowercase(name);
        let position = |word: &str| MARKERS.iter().position(|marker| *marker == word);
        let mut marker = subject.last().and_then(|last| position(last));
        if marker.is_some() {
            subject.pop();
        } else if let [first, _, ..] = &subject[..]
            && matches!(first.as_str(), "id" | "fk")
        {
            marker = position(&subject.remove(0));
        } else if let Some(last) = subject.last_mut()
            && let Some(ending) = RUN_ON_MARKERS.iter().find(|ending| last.ends_with(**ending))
        {
            last.truncate(last.len() - ending.len());
            marker = position(ending);
        }
        Self { subject, marker }
    }

    /// Whether it says who did something to the row, or whose it is.
    pub fn names_a_role(&self) -> bool {
        let last = self.subject.iter().rev().find(|word| *word != "user");
        last.is_some_and(|last| ROLES.contains(&last.as_str()) || last.ends_with("edby"))
    }

    /// An `author_id` that refers to `authors` is an ordinary key.
    pub fn names_a_role_towards(&self, table: &str) -> bool {
        let last = |words: &[String]| words.last().map(|word| stem(word));
        let is_named_after_it =
            last(&self.subject) == last(&lowercase(table)) && self.subject.len() == 1;
        self.names_a_role() && !is_named_after_it
    }
}
