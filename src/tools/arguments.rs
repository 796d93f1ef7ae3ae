//! Reads a call's arguments. Generous about their form, strict about their meaning.

use crate::base::error::{Result, ToolError};
use crate::base::json::{Json, Kind, Object, tokens};
use crate::base::nearest::nearest;
use crate::base::text::quoted;
use crate::db::{Ident, Param};

/// The members of an object whose keys are all known.
#[derive(Clone)]
pub struct Arguments<'a> {
    members: Object<'a>,
}

impl<'a> Arguments<'a> {
    /// An unknown key is an error, since a misspelt `where` must never widen a call.
    /// `what` is the word for a key. Null means absent.
    pub fn new<'k>(
        mut object: Object<'a>,
        what: &str,
        known: impl Iterator<Item = &'k str> + Clone,
    ) -> (Self, Option<ToolError>) {
        let is_known = |key: &str| known.clone().any(|name| name == key);
        let fault = object.keys().find(|key| !is_known(key)).map(|key| {
            let advice = match nearest(key, known.clone()).first() {
                Some(near) => format!("Did you mean {near}?"),
                None => format!("Known: {}.", known.clone().collect::<Vec<_>>().join(", ")),
            };
            ToolError::invalid(format!("unknown {what} {}. {advice}", quoted(key)))
        });
        object.retain(|key, value| is_known(key) && value.kind() != Kind::Null);
        (Self { members: object }, fault)
    }

    /// Some clients fill in every optional argument, with `""`, `[]` or `{}` for those that they
    /// do not mean.
    pub fn drop_empty(&mut self, is_optional: impl Fn(&str) -> bool) {
        self.members.retain(|key, value| !(is_empty(*value) && is_optional(key)));
    }

    /// Others fill a list with an item that is blank in turn, as in `[""]` or
    /// `[{"column": "", "direction": "asc"}]`.
    pub fn drop_blank_lists(&mut self, is_optional: impl Fn(&str) -> bool) {
        self.members.retain(|key, value| !(is_optional(key) && is_blank_list(*value)));
    }

    /// The members but `left_out`, as a text that their order and their spacing do not change.
    pub fn canonical(&self, left_out: &str) -> String {
        let compact = |value: &Json| {
            String::from_iter(tokens(value.text().as_bytes()).map(String::from_utf8_lossy))
        };
        let members = self.members.iter().filter(|(key, _)| *key != left_out);
        members.map(|(key, value)| format!("{key}:{},", compact(value))).collect()
    }

    pub fn get(&self, key: &str) -> Option<Json<'a>> {
        self.members.get(key).copied()
    }

    /// Reads an argument, whose key goes before any complaint.
    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(Json<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose().map_err(|error| error.about(key))
    }

    pub fn required<T>(&self, key: &str, read: impl FnOnce(Json<'a>) -> Result<T>) -> Result<T> {
        self.optional(key, read)?.ok_or_else(|| ToolError::invalid(format!("{key} is required.")))
    }

    /// A list argument's items. An absent list is empty.
    pub fn items<T>(&self, key: &str, item: impl FnMut(Json) -> Result<T>) -> Result<Vec<T>> {
        Ok(self.optional(key, |value| list(key, value, item))?.unwrap_or_default())
    }

    /// Like [`Arguments::items`], for a list that must have some.
    pub fn some_items<T>(&self, key: &str, item: impl FnMut(Json) -> Result<T>) -> Result<Vec<T>> {
        self.required(key, |value| match list(key, value, item)? {
            items if items.is_empty() => Err(expected("at least one item")),
            items => Ok(items),
        })
    }
}

fn is_empty(value: Json) -> bool {
    match value.kind() {
        Kind::List | Kind::Object => value.text()[1..].trim_start().len() == 1,
        _ => value.text() == "\"\"",
    }
}

fn is_blank_list(value: Json) -> bool {
    let is_blank = |item: Json| match item.object() {
        // A choice has no empty value, so such a client picks any.
        Some(members) => {
            members.contains_key("column")
                && members.iter().all(|(key, value)| {
                    matches!(key.as_str(), "op" | "direction")
                        || matches!(value.text(), "null" | "false")
                        || is_empty(*value)
                        || value.list().is_some_and(|items| items.into_iter().all(is_empty))
                })
        }
        None => item.text() == "\"\"",
    };
    value.list().is_some_and(|items| items.into_iter().all(is_blank))
}

pub fn expected(what: &str) -> ToolError {
    ToolError::invalid(format!("expected {what}."))
}

/// Any scalar stands for its text.
pub fn text(value: Json) -> Result<String> {
    match value.kind() {
        Kind::Bool | Kind::Number => Ok(value.text().into()),
        _ => value.string().ok_or_else(|| expected("a string")),
    }
}

pub fn name(value: Json) -> Result<Ident> {
    Ident::new(text(value)?)
}

pub fn flag(value: Json) -> Result<bool> {
    text(value).ok().and_then(|text| text.parse().ok()).ok_or_else(|| expected("true or false"))
}

/// A count too large for Postgres is lowered to the largest that it takes.
pub fn count(value: Json) -> Result<u64> {
    let number = text(value).ok().and_then(|text| text.parse::<f64>().ok());
    let number = number.filter(|number| *number >= 0.0 && number.fract() == 0.0);
    number.map(|number| number as i64 as u64).ok_or_else(|| expected("a whole number, 0 or more"))
}

/// The optional argument `key` as a number of things, where 0 means the same as none given.
pub fn amount(arguments: &Arguments, key: &str) -> Result<Option<usize>> {
    let amount = arguments.optional(key, count)?.filter(|amount| *amount > 0);
    Ok(amount.map(|amount| amount.try_into().unwrap_or(usize::MAX)))
}

/// One of `choices`, in any case.
pub fn choice(value: Json, choices: &[&'static str]) -> Result<&'static str> {
    let text = text(value)?;
    let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim()));
    found
        .copied()
        .ok_or_else(|| expected(&format!("one of {}, not {}", choices.join(", "), quoted(&text))))
}

fn list<T>(key: &str, value: Json, item: impl FnMut(Json) -> Result<T>) -> Result<Vec<T>> {
    let what = match key {
        "where" => r#"a list like [{"column": "id", "op": "=", "value": "7"}]"#,
        "order_by" => r#"a list like [{"column": "id", "direction": "desc"}]"#,
        "statements" => r#"a list like [{"sql": "…"}]"#,
        "rows" => r#"a list like [{"id": 7}]"#,
        _ => r#"a list like ["a", "b"]"#,
    };
    unpacked(value, what, |value| Some(value.list()?.into_iter().map(item).collect()))
}

pub fn object<T>(value: Json, read: impl FnOnce(Object) -> Result<T>) -> Result<T> {
    unpacked(value, "an object whose keys do not repeat", |value| value.object().map(read))
}

/// An object with no other keys than `known`.
pub fn record<T>(
    value: Json,
    known: &[&str],
    read: impl FnOnce(Arguments) -> Result<T>,
) -> Result<T> {
    let what = format!("an object with the keys {} (none twice)", known.join(", "));
    unpacked(value, &what, |value| {
        let (keys, fault) = Arguments::new(value.object()?, "key", known.iter().copied());
        Some(fault.map_or_else(|| read(keys), Err))
    })
}

/// An object from column names to values, in the order of the names.
pub fn assignments(value: Json) -> Result<Vec<(Ident, Param)>> {
    let assignment = |(key, value): (_, Json)| Ok((Ident::new(key)?, Param::from_json(value)?));
    object(value, |object| object.into_iter().map(assignment).collect())
}

/// Some clients send a list or object as a string of its JSON.
fn unpacked<T>(value: Json, what: &str, read: impl FnOnce(Json) -> Option<Result<T>>) -> Result<T> {
    let packed = value.string();
    let value = match &packed {
        Some(text) => {
            Json::parse(text.as_bytes()).map_err(|_| expected(&format!("{what}, not a string")))?
        }
        None => value,
    };
    read(value).unwrap_or_else(|| Err(expected(what)))
}
