//! A result as JSON, built straight from the socket buffer under a budget of rows and bytes.

use adaptive_pg_wire::{self as wire, Column, Connection, Field};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::value;
use crate::error::{Result, ToolError};

/// The most that the server reads of the system catalogs for one answer.
const MAX_OWN_BYTES: usize = 256 << 20;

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
    /// The list of rows, without its closing bracket.
    json: Vec<u8>,
}

impl Rows {
    pub fn new(max_rows: u32, max_bytes: usize) -> Self {
        Self { columns: Vec::new(), count: 0, cut: None, max_rows, max_bytes, json: vec![b'['] }
    }

    /// For the server's own queries, whose rows are read with [`Rows::records`].
    pub(super) fn uncapped() -> Self {
        Self::new(u32::MAX, MAX_OWN_BYTES)
    }

    pub(super) fn is_own(&self) -> bool {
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
                Some(fields) if fields == self.columns.len() => {}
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
                value::write(self.columns[index].type_oid, text, &mut self.json);
                text.len()
            }
            Field::TooLarge(size) => size,
        }
    }

    pub(super) fn type_oids(&self) -> Vec<u32> {
        self.columns.iter().map(|column| column.type_oid).collect()
    }

    pub(super) fn is_utf8(&self) -> bool {
        str::from_utf8(&self.json).is_ok()
    }

    pub fn into_json(mut self) -> Vec<u8> {
        self.json.push(b']');
        self.json
    }

    /// Each row as a tuple, or as a struct whose fields stand in the order of the columns.
    pub(super) fn records<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        if self.cut.is_some() {
            return Err(ToolError::rejected("the system catalogs hold too much for one answer."));
        }
        serde_json::from_slice(&self.into_json())
            .map_err(|error| ToolError::internal(format!("unexpected catalog row: {error}")))
    }

    fn room(&self) -> usize {
        self.max_bytes.saturating_sub(self.json.len())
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
            self.cut = Some(Cut::Bytes { widest });
        }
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
