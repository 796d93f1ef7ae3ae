//! How a value stands in a diff. A long one is cut down to the part that has changed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::base::text::clipped;
use crate::db::{Cell, oid, value};

/// The characters that are shown of a value.
const LONGEST_VALUE: usize = 200;
/// The characters that are shown before the first difference, so that a reader finds the place.
const LEAD: usize = 40;
const MOST_PATHS: usize = 10;
/// Each level reads its text again, so below this depth a part of a document counts as one value.
const DEEPEST_PATH: usize = 16;

type Json = Box<RawValue>;

/// A JSON object whose numbers keep their digits.
#[derive(Default)]
pub struct Values(pub Vec<(String, Json)>);

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Clipped,
    Whole,
}

pub fn one(type_oid: u32, cell: Cell, length: Length) -> Json {
    match cell {
        Cell::Null | Cell::Unknown => RawValue::NULL.to_owned(),
        // JSON's null would pass for SQL's, and a change between the two for none. So it is shown as its
        // text, and so is the JSON string that would look like that.
        Cell::Text(text) if text.trim().trim_matches('"') == "null" => value::raw(oid::TEXT, text),
        Cell::Text(text) if length == Length::Clipped => excerpt(type_oid, text, 0),
        Cell::Text(text) => value::raw(type_oid, text),
        Cell::Long(_) => {
            value::raw(oid::TEXT, &clipped(cell.start().unwrap_or_default(), cell.size()))
        }
    }
}

/// A column's value before and after an update.
pub fn pair(type_oid: u32, cells: [Cell; 2], length: Length) -> [Json; 2] {
    match cells {
        [Cell::Text(old), Cell::Text(new)]
            if length == Length::Clipped && (is_long(old) || is_long(new)) =>
        {
            matches!(type_oid, oid::JSON | oid::JSONB)
                .then(|| changed_paths(old, new))
                .flatten()
                .unwrap_or_else(|| around_first_difference(type_oid, [old, new]))
        }
        _ => cells.map(|cell| one(type_oid, cell, length)),
    }
}

fn is_long(text: &str) -> bool {
    text.chars().nth(LONGEST_VALUE).is_some()
}

fn around_first_difference(type_oid: u32, texts: [&str; 2]) -> [Json; 2] {
    let [old, new] = texts.map(str::chars);
    let alike = old.zip(new).take_while(|(old, new)| old == new).count();
    let skipped = if alike + LEAD <= LONGEST_VALUE { 0 } else { alike - LEAD };
    texts.map(|text| excerpt(type_oid, text, skipped))
}

/// A short value whole. Of a long one, the characters after the first `skipped`, with a mark wherever some
/// are left out.
fn excerpt(type_oid: u32, text: &str, skipped: usize) -> Json {
    if !is_long(text) {
        return value::raw(type_oid, text);
    }
    let mut rest = text.chars().skip(skipped);
    let mut shown = String::from(if skipped > 0 { "…" } else { "" });
    shown.extend(rest.by_ref().take(LONGEST_VALUE));
    if rest.next().is_some() {
        shown = clipped(&shown, text.len() as u64);
    }
    value::raw(oid::TEXT, &shown)
}

/// Each side has the paths that it has a value at. `None` where paths would say nothing: the two
/// documents are not of one kind, or differ only in their spacing or the order of their keys.
fn changed_paths(old: &str, new: &str) -> Option<[Json; 2]> {
    let mut changes = Vec::new();
    compare("$".into(), [Some(old), Some(new)], 0, &mut changes);
    if changes.first().is_none_or(|(path, _)| path == "$") {
        return None;
    }
    let mut sides = [Values::default(), Values::default()];
    for (path, texts) in changes.iter().take(MOST_PATHS) {
        let shown = match *texts {
            [Some(old), Some(new)] => around_first_difference(oid::JSON, [old, new]).map(Some),
            _ => texts.map(|text| text.map(|text| excerpt(oid::JSON, text, 0))),
        };
        for (side, value) in sides.iter_mut().zip(shown) {
            side.0.extend(value.map(|value| (path.clone(), value)));
        }
    }
    if let more @ 1.. = changes.len().saturating_sub(MOST_PATHS) {
        sides[1].0.push(("morePaths".into(), to_raw_value(&more).ok()?));
    }
    Some([to_raw_value(&sides[0]).ok()?, to_raw_value(&sides[1]).ok()?])
}

/// Values are compared by their text, since a parsed number could lose the digit that has changed.
fn compare<'t>(
    path: String,
    texts: [Option<&'t str>; 2],
    depth: usize,
    changes: &mut Vec<(String, [Option<&'t str>; 2])>,
) {
    if texts[0] == texts[1] {
        return;
    }
    if let ([Some(old), Some(new)], ..DEEPEST_PATH) = (texts, depth) {
        let [old_members, new_members] =
            [old, new].map(serde_json::from_str::<BTreeMap<String, &RawValue>>);
        if let (Ok(old), Ok(new)) = (old_members, new_members) {
            for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                let members = [&old, &new].map(|it| it.get(key).copied().map(RawValue::get));
                compare(format!("{path}.{}", accessor(key)), members, depth + 1, changes);
            }
            return;
        }
        if let [Ok(old), Ok(new)] = [old, new].map(serde_json::from_str::<Vec<&RawValue>>) {
            for at in 0..old.len().max(new.len()) {
                let items = [&old, &new].map(|it| it.get(at).copied().map(RawValue::get));
                compare(format!("{path}[{at}]"), items, depth + 1, changes);
            }
            return;
        }
    }
    changes.push((path, texts));
}

/// A key as Postgres's `jsonpath` takes it.
fn accessor(key: &str) -> String {
    let is_word = key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    if is_word { key.into() } else { serde_json::Value::from(key).to_string() }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(type_oid: u32, old: &str, new: &str) -> [String; 2] {
        pair(type_oid, [old, new].map(Cell::Text), Length::Clipped).map(|it| it.get().into())
    }

    #[test]
    fn a_difference_shows_wherever_it_lies() {
        for place in [0, 159, 160, 161, 199, 200, 201, 700, 999] {
            let text = |it| format!("{}{it}{}", "é".repeat(place), "é".repeat(999 - place));
            let [old, new] = shown(oid::TEXT, &text('a'), &text('c'));
            assert!(old.contains('a') && new.contains('c'), "{place}: {old} {new}");
            assert!(old.chars().count() < LONGEST_VALUE + 20, "{place}: {old}");
        }
    }

    #[test]
    fn json_shows_the_paths_that_have_changed() {
        let document = |rest| format!(r#"{{"pad": "{}", {rest}}}"#, "x".repeat(300));
        let old = document(r#""a": {"n": 1.50, "gone": null}, "a b": [1, 2]"#);
        let new = document(r#""a": {"n": 1.5}, "a b": [1, 2, 3]"#);
        assert_eq!(
            shown(oid::JSONB, &old, &new),
            [r#"{"$.a.gone":null,"$.a.n":1.50}"#, r#"{"$.a.n":1.5,"$.\"a b\"[2]":3}"#]
        );
        let [tight, loose] = shown(oid::JSON, &document(r#""a":1"#), &document(r#""a": 1"#));
        assert!(tight.contains(r#":1}"#) && loose.contains(r#": 1}"#), "{tight} {loose}");
    }

    #[test]
    fn many_paths_are_counted_and_a_deep_document_ends() {
        let list = |item| format!("[{}]", vec![item; 150].join(","));
        assert!(shown(oid::JSON, &list("1"), &list("2"))[1].ends_with(r#""morePaths":140}"#));
        let deep = |item| format!("{}{item}{}", "[".repeat(5000), "]".repeat(5000));
        let [old, new] = shown(oid::JSON, &deep(1), &deep(7));
        assert!(old.contains("[1]]") && new.contains("[7]]"), "{old} {new}");
    }
}
