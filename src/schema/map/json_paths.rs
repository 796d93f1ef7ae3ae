//! The paths that some JSON documents have. Their values are never kept.

use std::collections::BTreeSet;

use crate::base::secrets::looks_random;

const MOST_PATHS: usize = 30;
const DEEPEST_PATH: usize = 4;

/// Such as `$.address.city` and `$.tags[*]`, the shortest first.
pub fn paths<'a>(documents: impl Iterator<Item = &'a str>) -> Vec<String> {
    fn walk(
        value: &serde_json::Value,
        path: String,
        depth: usize,
        found: &mut BTreeSet<(usize, String)>,
    ) {
        match value {
            serde_json::Value::Object(members) if depth < DEEPEST_PATH && !members.is_empty() => {
                for (key, member) in members {
                    let is_plain =
                        !key.is_empty() && key.chars().all(|it| it.is_alphanumeric() || it == '_');
                    let key = match is_plain {
                        // An object can be keyed by tokens.
                        _ if looks_random(key) => "*".into(),
                        true => key.clone(),
                        false => serde_json::json!(key).to_string(),
                    };
                    walk(member, format!("{path}.{key}"), depth + 1, found);
                }
            }
            serde_json::Value::Array(items) if depth < DEEPEST_PATH && !items.is_empty() => {
                items.iter().for_each(|item| walk(item, format!("{path}[*]"), depth + 1, found));
            }
            _ => drop(found.insert((depth, path))),
        }
    }
    let mut found = BTreeSet::new();
    for document in documents.filter_map(|text| serde_json::from_str(text).ok()) {
        walk(&document, "$".into(), 0, &mut found);
    }
    let more = (found.len() > MOST_PATHS).then(|| "…".into());
    found.into_iter().map(|(_, path)| path).take(MOST_PATHS).chain(more).collect()
}
