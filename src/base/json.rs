//! JSON as it was sent. It is read on demand, so numbers keep every digit and no tree is built.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

pub const MAX_DEPTH: usize = 128;

/// The text of one valid JSON value.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a>(&'a RawValue);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    List,
    Object,
}

#[derive(Debug)]
pub enum Unreadable<'a> {
    Syntax(serde_json::Error),
    TooDeep(Json<'a>),
}

pub type Object<'a> = BTreeMap<String, Json<'a>>;

impl<'a> Json<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, Unreadable<'a>> {
        let json = Self(serde_json::from_slice(text).map_err(Unreadable::Syntax)?);
        if depth(text) > MAX_DEPTH { Err(Unreadable::TooDeep(json)) } else { Ok(json) }
    }

    pub fn borrow(raw: &'a RawValue) -> Self {
        Self(raw)
    }

    pub fn to_raw(self) -> Box<RawValue> {
        self.0.to_owned()
    }

    pub fn text(self) -> &'a str {
        self.0.get()
    }

    pub fn kind(self) -> Kind {
        match self.text().as_bytes()[0] {
            b'n' => Kind::Null,
            b't' | b'f' => Kind::Bool,
            b'"' => Kind::String,
            b'[' => Kind::List,
            b'{' => Kind::Object,
            _ => Kind::Number,
        }
    }

    /// `None` also for a string with half a surrogate pair, which is no text.
    pub fn string(self) -> Option<String> {
        serde_json::from_str(self.text()).ok()
    }

    pub fn list(self) -> Option<Vec<Self>> {
        let is_list = self.kind() == Kind::List;
        let items: Vec<_> = is_list.then(|| serde_json::from_str(self.text()).ok())??;
        Some(items.into_iter().map(Self).collect())
    }

    /// `None` also when a key repeats: a second `where` must not silently replace the first.
    pub fn object(self) -> Option<Object<'a>> {
        serde_json::from_str(self.text()).ok().map(|Members(object)| object)
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.object()?.remove(key)
    }
}

struct Members<'a>(Object<'a>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Object::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            if self.0.insert(key, Json(value)).is_some() {
                return Err(A::Error::custom("a key repeats"));
            }
        }
        Ok(self)
    }
}

/// How deep valid JSON nests.
pub fn depth(valid: &[u8]) -> usize {
    let (mut depth, mut deepest) = (0, 0);
    for token in tokens(valid) {
        match token[0] {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// The strings, literals and punctuation of valid JSON, without the space between them.
pub fn tokens(mut valid: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        valid = valid.trim_ascii_start();
        let length = match valid.first()? {
            b'"' => {
                let mut end = 1;
                while valid[end] != b'"' {
                    end += if valid[end] == b'\\' { 2 } else { 1 };
                }
                end + 1
            }
            b'[' | b']' | b'{' | b'}' | b',' | b':' => 1,
            _ => valid.iter().take_while(|byte| !b",]} \t\r\n".contains(byte)).count(),
        };
        valid.split_off(..length)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_digits() {
        let json = Json::parse(br#" {"n": 12345678901234567890.10} "#).unwrap();
        assert_eq!(json.get("n").unwrap().text(), "12345678901234567890.10");
    }

    #[test]
    fn a_repeated_key_is_no_object() {
        assert!(Json::parse(br#"{"a":1,"\u0061":2}"#).unwrap().object().is_none());
    }

    #[test]
    fn nesting_stops_at_the_limit_and_ignores_strings() {
        let nested = |depth| format!(r#"{}"[\"["{}"#, "[".repeat(depth), "]".repeat(depth));
        assert!(Json::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(Json::parse(nested(MAX_DEPTH + 1).as_bytes()).is_err());
    }
}
