//! Statements. Generated ones grow only from literals, quoted identifiers and bound values.

use std::fmt::{Display, Write};

use crate::base::decimal::Decimal;
use crate::base::error::{Result, ToolError};
use crate::base::json::{Json, Kind};
use crate::base::names::TableName;
use crate::base::text::{quoted, sql_name};
use crate::db::rows::types::Array;

/// Postgres silently shortens a longer name, which could then be another object's.
const MAX_NAME: usize = 63;
/// Arrays have at most this many dimensions in Postgres.
const MAX_DIMENSIONS: u8 = 6;

/// A name that Postgres takes exactly as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ident(String);

impl Ident {
    pub fn new(name: String) -> Result<Self> {
        if name.is_empty() || name.len() > MAX_NAME || name.contains('\0') {
            return Err(ToolError::invalid(format!(
                "{} cannot be a name: names have 1 to {MAX_NAME} bytes and no NUL.",
                quoted(&name)
            )));
        }
        Ok(Self(name))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn quoted(&self) -> String {
        sql_name(&self.0)
    }
}

/// A name as Postgres itself has quoted it, by `quote_ident` or `regclass`. Only a reply gives one.
#[derive(Clone, PartialEq, Eq, serde::Deserialize)]
pub(in crate::db) struct QuotedName(String);

impl QuotedName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A bound value.
#[derive(Clone, Debug)]
pub enum Param {
    Null,
    /// Postgres's input text.
    Text(String),
    /// A JSON list: an array where Postgres expects one, otherwise its JSON.
    List(Box<serde_json::value::RawValue>),
}

impl Param {
    pub fn from_json(value: Json) -> Result<Self> {
        Ok(match value.kind() {
            Kind::List => Self::List(value.to_raw()),
            _ => input_text(value)?.into(),
        })
    }

    /// A row, as Postgres reads a value of a table's type.
    pub fn row<'v>(values: impl IntoIterator<Item = Option<&'v str>>) -> String {
        let fields = values.into_iter().map(|value| value.map(element).unwrap_or_default());
        format!("({})", Vec::from_iter(fields).join(","))
    }

    /// Postgres's text for the array that a JSON list stands for.
    pub fn array_literal(list: Json) -> Option<String> {
        let array = Array { delimiter: ',', holds_json: false, holds_integers: false };
        array_text(list, array, 1).ok().filter(|_| list.kind() == Kind::List)
    }

    /// A one-dimensional array.
    pub fn array(items: impl IntoIterator<Item = impl Display>) -> Self {
        let (mut text, mut item_text) = (String::from("{"), String::new());
        for item in items {
            item_text.clear();
            let _ = write!(item_text, "{item}");
            text.push_str(if text.len() > 1 { "," } else { "" });
            append_element(&item_text, &mut text);
        }
        Self::Text(text + "}")
    }
}

impl<T: Into<String>> From<Option<T>> for Param {
    fn from(text: Option<T>) -> Self {
        text.map_or(Self::Null, |text| Self::Text(text.into()))
    }
}

impl From<&str> for Param {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// A string's contents, or the JSON of any other value. `None` is NULL.
fn input_text(value: Json) -> Result<Option<String>> {
    match value.kind() {
        Kind::Null => Ok(None),
        Kind::String => value.string().map(Some).ok_or_else(|| {
            ToolError::invalid("a string holds half of a surrogate pair, which is not text.")
        }),
        _ => Ok(Some(value.text().into())),
    }
}

/// A list as one `dimension` of an array, counted from 1.
pub(in crate::db) fn array_text(list: Json, array: Array, dimension: u8) -> Result<String> {
    let nests = !array.holds_json && dimension < MAX_DIMENSIONS;
    let items = list.list().unwrap_or_default().into_iter().map(|item| match item.kind() {
        Kind::List if nests => array_text(item, array, dimension + 1),
        _ => Ok(input_text(item)?.map_or_else(
            || "NULL".into(),
            |text| element(&whole_number(&text).filter(|_| array.holds_integers).unwrap_or(text)),
        )),
    });
    Ok(braced(items.collect::<Result<_>>()?, array.delimiter))
}

/// The digits of a whole number that is written like `3.0` or `1e3`, which clients send for 3 and
/// 1000 and Postgres refuses for an integer.
pub(in crate::db) fn whole_number(text: &str) -> Option<String> {
    let number = text.contains(['.', 'e', 'E']).then(|| Decimal::parse(text))??;
    Some(number.integer()?.to_string())
}

fn element(text: &str) -> String {
    let mut element = String::new();
    append_element(text, &mut element);
    element
}

fn append_element(text: &str, out: &mut String) {
    out.push('"');
    match text.bytes().any(|byte| matches!(byte, b'"' | b'\\')) {
        true => out.push_str(&text.replace('\\', "\\\\").replace('"', "\\\"")),
        false => out.push_str(text),
    }
    out.push('"');
}

fn braced(elements: Vec<String>, delimiter: char) -> String {
    format!("{{{}}}", elements.join(&delimiter.to_string()))
}

/// Who wrote a call's statements, which decides whom its backend may serve afterwards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::db) enum Origin {
    /// The server built all of the statements.
    Generated,
    /// At least one statement is free or reviewed SQL, which may leave state behind that no reset removes.
    Verbatim,
}

impl Origin {
    pub fn of<'s>(statements: impl IntoIterator<Item = &'s Sql>) -> Self {
        if statements.into_iter().any(Sql::is_verbatim) { Self::Verbatim } else { Self::Generated }
    }
}

/// One statement and its values.
#[derive(Clone, Debug)]
pub struct Sql {
    text: String,
    params: Vec<Param>,
    /// For free and reviewed SQL, how many characters of ours stand before it.
    verbatim_at: Option<u32>,
    /// Whether the caller wrote the statement, and chose its values with no schema to go by.
    is_free: bool,
    /// The line of the caller's script on which it starts.
    line: Option<usize>,
}

impl Sql {
    pub fn new(fixed: &'static str) -> Self {
        Self::with(fixed, [])
    }

    /// Fixed text that refers to `params` as `$1`, `$2`, ….
    pub fn with(fixed: &'static str, params: impl Into<Vec<Param>>) -> Self {
        let (text, params) = (fixed.into(), params.into());
        Self { text, params, verbatim_at: None, is_free: false, line: None }
    }

    /// A query that Postgres has written from its own catalogs, as `pg_get_expr` does.
    pub fn by_postgres(text: String, params: Vec<Param>) -> Self {
        Self { text, ..Self::with("", params) }
    }

    /// Free or reviewed SQL, whole. It runs on a backend of its own.
    pub fn verbatim(text: String, params: Vec<Param>) -> Self {
        Self { text, params, verbatim_at: Some(0), is_free: false, line: None }
    }

    /// Verbatim SQL that the caller wrote.
    pub fn free(text: String, params: Vec<Param>) -> Self {
        Self { is_free: true, ..Self::verbatim(text, params) }
    }

    /// Marks a statement of ours that holds parts of a caller's, and so needs a backend of its own.
    pub fn into_verbatim(self) -> Self {
        Self { verbatim_at: Some(0), ..self }
    }

    pub fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// Continues a statement that Postgres has parsed alone. The line break ends a trailing
    /// comment, and dropping trailing semicolons cannot change what was one statement.
    pub(in crate::db) fn followed_by(&self, clause: &str) -> Self {
        let text =
            self.text.trim_end_matches(|last: char| last == ';' || last.is_ascii_whitespace());
        Self { text: format!("{text}\n{clause}"), ..self.clone() }
    }

    /// A verbatim query under a `LIMIT`, which the planner can use. Postgres has to parse the
    /// statement alone first: this form also accepts a text such as `SELECT 1) a, (SELECT 2`.
    pub(in crate::db) fn limited_to(&self, rows: u64) -> Self {
        const OPENING: &str = "SELECT * FROM (";
        let mut limited = self.followed_by(&format!(") q LIMIT {rows}"));
        // Our own text before the statement is ASCII, so its characters count its bytes.
        let start = self.verbatim_at.unwrap_or(0);
        limited.text.insert_str((start as usize).min(limited.text.len()), OPENING);
        limited.verbatim_at = Some(start + OPENING.len() as u32);
        limited
    }

    /// Puts a command that takes a statement, such as `EXPLAIN`, before a verbatim one.
    pub fn behind(self, command: &str) -> Self {
        let verbatim_at = Some(command.chars().count() as u32);
        Self { text: format!("{command}{}", self.text), verbatim_at, ..self }
    }

    /// Appends a generated statement to text that has bound no value.
    pub(in crate::db) fn append(&mut self, inner: Self) {
        self.text.push_str(&inner.text);
        self.params = inner.params;
    }

    pub fn text(&mut self, fixed: &'static str) -> &mut Self {
        self.text.push_str(fixed);
        self
    }

    /// Appends a piece of the caller's own SQL, which makes the whole statement verbatim. Postgres has to
    /// have parsed the piece at the end of a statement first, so that it cannot reach into what follows.
    pub fn caller_text(&mut self, piece: &str) -> &mut Self {
        self.verbatim_at.get_or_insert(0);
        self.text.push_str(piece);
        self
    }

    /// Appends a type or an expression as Postgres has printed it.
    pub fn printed(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    pub fn ident(&mut self, name: &Ident) -> &mut Self {
        self.text.push_str(&name.quoted());
        self
    }

    pub fn table(&mut self, name: &TableName) -> Result<&mut Self> {
        self.ident(&Ident::new(name.schema.clone())?).text(".");
        Ok(self.ident(&Ident::new(name.table.clone())?))
    }

    pub(in crate::db) fn quoted_name(&mut self, name: &QuotedName) -> &mut Self {
        self.text.push_str(&name.0);
        self
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.text.push_str(&number.to_string());
        self
    }

    pub fn bind(&mut self, value: Param) -> &mut Self {
        self.params.push(value);
        let number = self.params.len() as u64;
        self.text("$").number(number)
    }

    /// Appends each item, with `lead` before the first and `separator` before the others.
    pub fn each<T>(
        &mut self,
        [lead, separator]: [&'static str; 2],
        items: impl IntoIterator<Item = T>,
        mut append: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for (index, item) in items.into_iter().enumerate() {
            append(self.text(if index == 0 { lead } else { separator }), item);
        }
        self
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn params(&self) -> &[Param] {
        &self.params
    }

    /// The statement's first words in capitals, after any comments at its start. They are only for advice:
    /// no guard may rest on them.
    pub fn keywords(&self) -> Vec<String> {
        let mut text = self.as_str().trim_start();
        loop {
            let end = match text.get(..2) {
                Some("--") => "\n",
                Some("/*") => "*/",
                _ => break,
            };
            text = text.split_once(end).map_or("", |(_, rest)| rest.trim_start());
        }
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.filter(|it| !it.is_empty()).take(100).map(str::to_uppercase).collect()
    }

    pub fn is_verbatim(&self) -> bool {
        self.verbatim_at.is_some()
    }

    pub fn is_free(&self) -> bool {
        self.is_free
    }

    pub(in crate::db) fn is_reviewed(&self) -> bool {
        self.is_verbatim() && !self.is_free
    }

    /// An error's position in the text that its author wrote.
    pub(in crate::db) fn locate(&self, position: Option<u32>) -> Option<u32> {
        position?.checked_sub(self.verbatim_at?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_quoted_and_values_bound() {
        let name = Ident::new(r#"a"; --"#.into()).unwrap();
        let mut sql = Sql::new("SELECT ");
        sql.ident(&name).text(" = ").bind("'".into());
        assert_eq!(sql.as_str(), r#"SELECT "a""; --" = $1"#);
    }

    #[test]
    fn names_that_postgres_would_alter_are_refused() {
        for name in [String::new(), "a\0b".into(), "é".repeat(32)] {
            assert!(Ident::new(name).is_err());
        }
    }

    #[test]
    fn lists_become_arrays() {
        let list = Json::parse(br#"[["NULL",null],["a\"\\",{"k":1}]]"#).unwrap();
        let array = Array { delimiter: ',', holds_json: false, holds_integers: false };
        assert_eq!(array_text(list, array, 1).unwrap(), r#"{{"NULL",NULL},{"a\"\\","{\"k\":1}"}}"#);
    }
}
