//! The rows of a file with one JSON object on each line.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::record::{Form, LONGEST_ROW, MOST_COLUMNS, Record};
use super::text::{LineCounter, Text};
use crate::base::error::{Result, ToolError};
use crate::base::text::quoted;

pub struct JsonRows {
    pub text: Text,
    /// In the order in which they first occur.
    pub keys: Vec<String>,
    positions: HashMap<String, usize>,
    counter: LineCounter,
    line: Vec<u8>,
    has_rows: bool,
}

/// A text that is copied only if it has escapes.
#[derive(Deserialize)]
struct Unescaped<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads an object's members with their values as they are written, and keeps a key that is there twice.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(Unescaped<'a>, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

impl JsonRows {
    pub fn new(text: Text) -> Self {
        let (keys, positions, counter, line) = Default::default();
        Self { text, keys, positions, counter, line, has_rows: false }
    }

    pub fn next(&mut self, record: &mut Record) -> Result<bool> {
        if self.counter.skip(&mut self.text, u8::is_ascii_whitespace)?.0.is_none() {
            return self
                .has_rows
                .then_some(false)
                .ok_or_else(|| ToolError::invalid("the file is empty."));
        }
        (record.line, self.has_rows) = (self.counter.line(), true);
        self.read_line(record)?;
        let mut parser = serde_json::Deserializer::from_str(
            self.text.decoded(&self.line).map_err(|why| record.fault(&why))?,
        );
        let members = parser.deserialize_map(Members).and_then(|it| parser.end().map(|()| it));
        let members = members.map_err(|error| not_an_object(record, &error))?;
        record.text.clear();
        record.cells.clear();
        record.cells.resize(self.keys.len(), (0..0, Form::Empty));
        for (usual, (Unescaped(key), value)) in members.into_iter().enumerate() {
            let is_usual = self.keys.get(usual).is_some_and(|it| *it == key);
            let position = if is_usual { Some(usual) } else { self.positions.get(&*key).copied() };
            let position = position.unwrap_or_else(|| {
                self.positions.insert(key.to_string(), self.keys.len());
                self.keys.push(key.to_string());
                record.cells.push((0..0, Form::Empty));
                self.keys.len() - 1
            });
            if position >= MOST_COLUMNS {
                return Err(record.too_wide());
            } else if record.cells[position].1 != Form::Empty {
                return Err(record.fault(&format!("the key {} is there twice.", quoted(&key))));
            }
            let (text, form) = match value.get() {
                "null" => ("".into(), Form::Null),
                text if text.starts_with('"') => {
                    let text = serde_json::from_str::<Unescaped>(text);
                    (text.map_err(|error| not_an_object(record, &error))?.0, Form::JsonString)
                }
                text => (text.into(), Form::Json),
            };
            record.cells[position] = (record.text.len()..record.text.len() + text.len(), form);
            record.text.push_str(&text);
        }
        record.cells.iter_mut().filter(|it| it.1 == Form::Empty).for_each(|it| it.1 = Form::Null);
        record.refuse_nul().map(|()| true)
    }

    fn read_line(&mut self, record: &Record) -> Result<()> {
        self.line.clear();
        loop {
            let bytes = self.text.start()?;
            let length = bytes.iter().take_while(|it| !matches!(it, b'\n' | b'\r')).count();
            if length == 0 {
                self.counter.pass(b" ");
                return Ok(());
            } else if self.line.len() + length > LONGEST_ROW {
                return Err(record.too_long());
            }
            self.line.extend(&bytes[..length]);
            self.text.consume(length);
        }
    }
}

fn not_an_object(record: &Record, error: &serde_json::Error) -> ToolError {
    let whole = error.to_string();
    let cause = whole.split(" at line ").next().unwrap_or_default();
    let advice = match error.is_eof() {
        true => "The file may be cut short, or an object may span several lines.",
        false => "Each line has to be one object, with no list around them.",
    };
    record.fault(&format!("it is no JSON object ({cause}, at byte {}). {advice}", error.column()))
}
