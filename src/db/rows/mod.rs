//! A result as JSON, built straight from the socket buffer under a budget of rows and bytes.

pub(super) mod types;
pub mod value;

use adaptive_pg_wire::{self as wire, Column, Connection, Field};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::db::rows::types::{longest_name, oid};

/// The most that the server reads of the system catalogs for one answer.
const MAX_OWN_BYTES: usize = 256 << 20;

/// Some clients cut a result's text at this many characters. Where the cap on rows is no higher,
/// the whole text stays within it.
pub const LONGEST_TEXT: usize = 40_000;
/// The part of that text that is kept for the counts and the note.
const ENVELOPE: usize = 1200;
/// What a column's heading takes besides its name and its type's name.
const HEADING: usize = r#"{"name":"","type":""},"#.len();

/// Why more rows followed than were kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cut {
    Rows,
    /// `widest` is the index and size of the largest value seen in the row that did not fit.
    Bytes {
        widest: Option<(usize, usize)>,
    },
}

#[derive(Debug)]
pub struct Rows {
    pub columns: Vec<Column>,
    pub count: u32,
    pub cut: Option<Cut>,
    pub max_rows: u32,
    pub max_bytes: usize,
    /// The tables whose policies applied, as `schema.table`.
    pub row_security: Vec<String>,
    /// Postgres's notices and warnings.
    pub notices: Vec<String>,
    /// Sentences of ours that the result's note has to hold.
    pub remarks: Vec<String>,
    /// The row and the column, counted from 0, of each `null` that is JSON's and not SQL's.
    pub json_nulls: Vec<(u32, usize)>,
    /// The last column that Postgres sends is the server's own, and is dropped.
    pub(in crate::db) hides_last: bool,
    /// How many fields each row from Postgres has.
    pub(in crate::db) fields: usize,
    /// `max_bytes`, less what the rest of the text needs.
    budget: usize,
    /// The list of rows, without its closing bracket.
    json: Vec<u8>,
}

impl Rows {
    pub fn new(max_rows: u32, max_bytes: usize) -> Self {
        Self {
            columns: Vec::new(),
            count: 0,
            cut: None,
            max_rows,
            max_bytes,
            row_security: Vec::new(),
            notices: Vec::new(),
            remarks: Vec::new(),
            json_nulls: Vec::new(),
            hides_last: false,
            fields: 0,
            budget: budget(max_bytes, 0),
            json: vec![b'['],
        }
    }

    /// Takes the columns of the rows that Postgres is about to send.
    pub(in crate::db) fn describe(&mut self, mut columns: Vec<Column>) {
        self.fields = columns.len();
        columns.truncate(self.fields.saturating_sub(self.hides_last.into()));
        let heading = |column: &Column| {
            let escapes = column.name.matches(|it: char| it < ' ' || "\"\\".contains(it)).count();
            HEADING + column.name.len() + 5 * escapes + longest_name(column.type_oid)
        };
        self.budget = budget(self.max_bytes, columns.iter().map(heading).sum());
        self.columns = columns;
    }

    /// For the server's own queries, whose rows are read with [`Rows::records`].
    pub(in crate::db) fn uncapped() -> Self {
        Self::new(u32::MAX, MAX_OWN_BYTES)
    }

    pub(in crate::db) fn is_own(&self) -> bool {
        (self.max_rows, self.max_bytes) == (u32::MAX, MAX_OWN_BYTES)
    }

    /// Adds a row that the server made itself. False once a row has not fitted.
    pub fn push(&mut self, row: &impl Serialize) -> bool {
        if let Some(start) = self.start_row() {
            serde_json::to_writer(&mut self.json, row).expect("a row serialises");
            let fits = self.room() > 0;
            self.end_row(start, fits, (!fits).then(|| widest(row)).flatten());
        }
        self.cut.is_none()
    }

    /// Adds the row that has just begun on `connection` and those that have arrived behind it,
    /// each if all of it fits.
    pub async fn read(&mut self, connection: &mut Connection) -> Result<(), wire::Error> {
        if self.hides_last && self.columns.is_empty() {
            return Ok(());
        }
        while let Some(start) = self.start_row() {
            let (mut widest, mut whole) = ((0, 0), true);
            self.json.push(b'[');
            for index in 0..self.columns.len() {
                let field = match connection.arrived_field(self.room()) {
                    Some(field) => field,
                    None => connection.field(self.room()).await?,
                };
                let size = self.add(index, &field);
                if size > widest.1 {
                    widest = (index, size);
                }
                if let Field::TooLarge(_) = field {
                    whole = false;
                    break;
                }
            }
            self.json.push(b']');
            self.end_row(start, whole && self.room() > 0, Some(widest).filter(|it| it.1 > 0));
            if self.cut.is_some() {
                break;
            }
            match connection.arrived_row() {
                Some(fields) if fields == self.fields => {}
                Some(_) => return Err(wire::Error::Protocol("a row does not fit its columns")),
                None => break,
            }
        }
        Ok(())
    }

    /// Returns the size of the value.
    #[inline(always)]
    fn add(&mut self, index: usize, field: &Field) -> usize {
        if index > 0 {
            self.json.push(b',');
        }
        match *field {
            Field::Null => {
                self.json.extend_from_slice(b"null");
                0
            }
            Field::Value(text) => {
                let type_oid = self.columns[index].type_oid;
                if matches!(type_oid, oid::JSON | oid::JSONB) && text.trim_ascii() == b"null" {
                    self.json_nulls.push((self.count, index));
                }
                value::write(type_oid, text, &mut self.json);
                text.len()
            }
            Field::TooLarge(size) => size,
        }
    }

    pub(in crate::db) fn type_oids(&self) -> Vec<u32> {
        self.columns.iter().map(|column| column.type_oid).collect()
    }

    pub(in crate::db) fn is_utf8(&self) -> bool {
        str::from_utf8(&self.json).is_ok()
    }

    pub fn into_json(mut self) -> Vec<u8> {
        self.json.push(b']');
        self.json
    }

    /// Each row as a tuple, or as a struct whose fields stand in the order of the columns.
    pub(in crate::db) fn records<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        if self.cut.is_some() {
            return Err(ToolError::refused(
                Refusal::CatalogTooLarge,
                "the system catalogs hold too much for one answer.",
            ));
        }
        serde_json::from_slice(&self.into_json())
            .map_err(|error| ToolError::internal(format!("unexpected catalog row: {error}")))
    }

    fn room(&self) -> usize {
        self.budget.saturating_sub(self.json.len())
    }

    #[inline]
    fn start_row(&mut self) -> Option<usize> {
        if self.count == self.max_rows {
            self.cut.get_or_insert(Cut::Rows);
        }
        let start = self.cut.is_none().then_some(self.json.len())?;
        if self.count > 0 {
            self.json.push(b',');
        }
        Some(start)
    }

    #[inline]
    fn end_row(&mut self, start: usize, fits: bool, widest: Option<(usize, usize)>) {
        if fits {
            self.count += 1;
        } else {
            self.json.truncate(start);
            self.json_nulls.retain(|&(row, _)| row < self.count);
            self.cut = Some(Cut::Bytes { widest });
        }
    }
}

/// Headings so wide that they alone fill half the text cannot be helped by fewer rows.
fn budget(max_bytes: usize, headings: usize) -> usize {
    match max_bytes <= LONGEST_TEXT && headings <= LONGEST_TEXT / 2 {
        true => max_bytes.min(LONGEST_TEXT - ENVELOPE - headings),
        false => max_bytes,
    }
}

fn widest(row: &impl Serialize) -> Option<(usize, usize)> {
    let row = serde_json::to_value(row).ok()?;
    row.as_array()?.iter().map(|value| value.to_string().len()).enumerate().max_by_key(|it| it.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_byte_cap_counts_every_bracket_and_comma() {
        for (max_bytes, expected) in [(9, "[[1],[2]]"), (8, "[[1]]"), (4, "[]")] {
            let mut rows = Rows::new(10, max_bytes);
            rows.push(&[1]);
            assert_eq!(rows.push(&[2]), max_bytes == 9);
            assert_eq!(rows.into_json(), expected.as_bytes());
        }
    }
}
