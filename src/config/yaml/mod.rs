//! Parses one YAML document into a tree.
//!
//! `serde_norway::Value` does not serve: it forgets how a scalar was spelt (a hash of digits
//! becomes a float), expands aliases far beyond the file's size, and quotes values in its errors.

pub mod reader;
pub mod text;

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess};

/// What a document may grow to through aliases, counting each node and each byte of text.
const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// The parser's time grows with the square of this depth.
const MAX_OPEN_BRACKETS: usize = 500;

pub enum Node {
    Null,
    /// As it was spelt. The key decides what it means, so `1.10` can be text and `"5"` a number.
    Scalar(String),
    List(Vec<Node>),
    /// In file order, repeated keys included.
    Map(Vec<(String, Node)>),
}

/// The error says what is wrong and how to mend it, and never quotes the text.
pub fn parse(text: &str) -> Result<Node, String> {
    if deepest_brackets(text) > MAX_OPEN_BRACKETS {
        return Err("nests too deeply; close its brackets".into());
    }
    // Only the parser itself can fail here, and its messages are fixed phrases with positions.
    serde_norway::from_str::<IgnoredAny>(text).map_err(|error| match error.to_string() {
        message if message.contains("more than one document") => {
            "holds more than one YAML document; remove the `---` line that starts the second".into()
        }
        message => format!("is not valid YAML: {message}; {}", likely_fix(text)),
    })?;
    let shape = build(text, None)?;
    build(text, Some(&shape))
}

/// The parser's messages do not name the slips that an editor hides or a paste brings along.
fn likely_fix(text: &str) -> &'static str {
    let slips = [
        ("```", "remove the Markdown fence (```)"),
        (":\u{a0}", "replace the no-break space after a colon with an ordinary one"),
        ("\n\u{a0}", "indent with ordinary spaces, not no-break spaces"),
        ("\n\t", "indent with spaces, not tabs"),
    ];
    let slip = slips.into_iter().find(|(sign, _)| text.contains(sign));
    slip.map_or(
        "check the indentation, and put a value with punctuation in single quotes",
        |(_, fix)| fix,
    )
}

fn deepest_brackets(text: &str) -> usize {
    let depths = text.bytes().scan(0_usize, |depth, byte| {
        match byte {
            b'[' | b'{' => *depth += 1,
            b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

fn build(text: &str, shape: Option<&Node>) -> Result<Node, String> {
    let budget = Cell::new(MAX_EXPANDED_BYTES);
    let builder = Builder { shape, budget: &budget };
    builder.deserialize(serde_norway::Deserializer::from_str(text)).map_err(|error| {
        match error.location() {
            Some(at) if budget.get() > 0 => format!(
                "line {} has a tag, a key that is not a name, or nesting without end; write plain \
                 keys and values, and put one that starts with `!` or `{{` in quotes",
                at.line()
            ),
            _ => "expands to too many values; use fewer aliases".into(),
        }
    })
}

/// Serde gives either a scalar's type or its spelling, and the spelling only to those who know
/// that a scalar comes. So a first pass learns the `shape`, and a second adds the spellings.
#[derive(Clone, Copy)]
struct Builder<'a> {
    shape: Option<&'a Node>,
    budget: &'a Cell<usize>,
}

const NOT_YET_SPELT: Node = Node::Scalar(String::new());

impl Builder<'_> {
    fn child(self, index: usize) -> Self {
        let shape = match self.shape {
            Some(Node::List(items)) => items.get(index),
            Some(Node::Map(entries)) => entries.get(index).map(|(_, node)| node),
            _ => None,
        };
        Self { shape, ..self }
    }

    fn spend<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        self.budget.set(self.budget.get().saturating_sub(bytes));
        if self.budget.get() == 0 { Err(E::custom("too large")) } else { Ok(()) }
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        self.spend(size_of::<Node>())?;
        match self.shape {
            Some(Node::Scalar(_)) => deserializer.deserialize_str(self),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> de::Visitor<'de> for Builder<'_> {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value without a tag")
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<Node, E> {
        Ok(NOT_YET_SPELT)
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Node, E> {
        Ok(NOT_YET_SPELT)
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<Node, E> {
        Ok(NOT_YET_SPELT)
    }

    fn visit_i128<E: de::Error>(self, _: i128) -> Result<Node, E> {
        Ok(NOT_YET_SPELT)
    }

    fn visit_u128<E: de::Error>(self, _: u128) -> Result<Node, E> {
        Ok(NOT_YET_SPELT)
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Node, E> {
        Ok(NOT_YET_SPELT)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Node, E> {
        self.spend(value.len())?;
        Ok(Node::Scalar(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self.child(items.len()))? {
            items.push(item);
        }
        Ok(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            self.spend(key.len())?;
            entries.push((key, map.next_value_seed(self.child(entries.len()))?));
        }
        Ok(Node::Map(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// People write these, though a parser that keeps strictly to YAML 1.2 refuses several.
    #[test]
    fn common_layouts_are_read() {
        let layouts = [
            "a:\n  b: [\n    x,\n    y\n  ]\n",
            "a: [\n  x,\n]\n",
            "a: {\n  x: 1\n}\n",
            "a:\n  b: [x,\n  y]\n",
            "a:\n  b: \"one\n  two\"\n",
            "a: 'one\ntwo'\n",
            "a:\tb\n",
            "a: \"b\"# c\n",
        ];
        let refused = layouts.into_iter().filter_map(|text| Some((text, parse(text).err()?)));
        assert_eq!(Vec::from_iter(refused), []);
    }
}
