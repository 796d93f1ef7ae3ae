//! The one reader of rows. It moves each value from the socket buffer to a sink, and stops at the
//! first row that is over the budget.

use adaptive_pg_wire::{self as wire, Column, Connection, Field};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::budget::{Budget, Cut};
use super::json::JsonSink;
use super::sink::Sink;
use super::types::oid;
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::base::text::clipped;

/// A longer value in a column that the server has added for itself is passed over.
const LONGEST_HIDDEN_VALUE: usize = 10_000;

/// The rows of one statement, as far as they fit the budget.
#[derive(Debug)]
pub struct Rows<S = JsonSink> {
    pub budget: Budget,
    pub sink: S,
    pub columns: Vec<Column>,
    pub count: u32,
    pub cut: Option<Cut>,
    /// A longer value is cut after this many bytes, and becomes a string that says so.
    pub(in crate::db) clip: Option<usize>,
    /// The index and size of the largest value so far.
    widest: (usize, usize),
    /// How many columns at the end the server has added for itself. The sink never sees those.
    pub(in crate::db) hidden_columns: usize,
    /// If present, this takes the values of those columns from every row, also past the budget. Each is
    /// followed by a zero byte, and nulls are left out.
    pub(in crate::db) hidden_values: Option<Vec<u8>>,
    /// How many fields each row from Postgres has, the hidden ones included.
    pub(in crate::db) fields: usize,
    /// The size that the sink has to stay below.
    bytes_for_rows: usize,
}

impl<S: Sink> Rows<S> {
    pub fn with_sink(budget: Budget, sink: S) -> Self {
        Self {
            bytes_for_rows: sink.bytes_for_rows(budget.max_bytes, &[]),
            budget,
            sink,
            columns: Vec::new(),
            count: 0,
            cut: None,
            clip: None,
            widest: (0, 0),
            hidden_columns: 0,
            hidden_values: None,
            fields: 0,
        }
    }

    /// Takes the columns of the rows that Postgres is about to send.
    pub fn describe(&mut self, mut columns: Vec<Column>) {
        self.fields = columns.len();
        columns.truncate(self.fields.saturating_sub(self.hidden_columns));
        self.bytes_for_rows = self.sink.bytes_for_rows(self.budget.max_bytes, &columns);
        self.sink.describe(&columns);
        self.columns = columns;
    }

    /// Adds the row that has just begun on `connection` and those that have arrived behind it,
    /// each if all of it fits.
    pub async fn read(&mut self, connection: &mut Connection) -> Result<(), wire::Error> {
        let taken = self.read_shown(connection).await?;
        let Some(values) = &mut self.hidden_values else { return Ok(()) };
        for _ in taken..self.columns.len() {
            connection.field(0).await?;
        }
        for _ in self.columns.len()..self.fields {
            if let Field::Value(value) = connection.field(LONGEST_HIDDEN_VALUE).await? {
                values.extend(value.iter().chain(&[0]));
            }
        }
        Ok(())
    }

    /// Returns how many fields it has taken of the last row.
    async fn read_shown(&mut self, connection: &mut Connection) -> Result<usize, wire::Error> {
        let mut taken = 0;
        if self.hidden_columns > 0 && self.columns.is_empty() {
            return Ok(taken);
        }
        connection.clip(self.clip);
        while let Some(start) = self.start_row() {
            let mut whole = true;
            taken = self.columns.len();
            self.sink.begin_row(self.count);
            for index in 0..self.columns.len() {
                let field = match connection.arrived_field(self.room()) {
                    Some(field) => field,
                    None => connection.field(self.room()).await?,
                };
                let size = self.add(index, &field);
                if size > self.widest.1 {
                    self.widest = (index, size);
                }
                if let Field::TooLarge(_) = field {
                    (whole, taken) = (false, index + 1);
                    break;
                }
            }
            self.sink.end_row();
            self.end_row(start, whole && self.room() > 0, Some(self.widest).filter(|it| it.1 > 0));
            if self.cut.is_some() || self.sink.is_full() || self.hidden_values.is_some() {
                break;
            }
            match connection.arrived_row() {
                Some(fields) if fields == self.fields => {}
                Some(_) => return Err(wire::Error::Protocol("a row does not fit its columns")),
                None => break,
            }
        }
        connection.clip(None);
        Ok(taken)
    }

    pub(in crate::db) fn type_oids(&self) -> Vec<u32> {
        self.columns.iter().map(|column| column.type_oid).collect()
    }

    /// Returns the size of the value.
    #[inline(always)]
    fn add(&mut self, index: usize, field: &Field) -> usize {
        let text = match *field {
            Field::Null => None,
            Field::Value(text) => Some(text),
            Field::TooLarge(size) => return size,
            Field::Clipped(start, size) => {
                self.add_clipped(index, start, size);
                return size;
            }
        };
        self.sink.value(self.count, index, self.columns[index].type_oid, text);
        text.map_or(0, <[u8]>::len)
    }

    #[cold]
    fn add_clipped(&mut self, index: usize, start: &[u8], size: usize) {
        // The cut may have fallen inside a character.
        let start = start.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let text = clipped(start, size as u64);
        self.sink.value(self.count, index, oid::TEXT, Some(text.as_bytes()));
    }

    fn room(&self) -> usize {
        self.bytes_for_rows.saturating_sub(self.sink.size())
    }

    /// The size of the sink before the next row, or `None` if the budget allows no more.
    #[inline]
    fn start_row(&mut self) -> Option<usize> {
        if self.count == self.budget.max_rows {
            self.cut.get_or_insert(Cut::Rows);
        }
        self.cut.is_none().then_some(self.sink.size())
    }

    #[inline]
    fn end_row(&mut self, start: usize, fits: bool, widest: Option<(usize, usize)>) {
        if fits {
            self.count += 1;
        } else {
            self.sink.drop_row(self.count, start);
            self.cut = Some(Cut::Bytes { widest });
        }
    }
}

impl Rows<JsonSink> {
    pub fn new(max_rows: u32, max_bytes: usize) -> Self {
        Self::with_sink(Budget { max_rows, max_bytes }, JsonSink::new())
    }

    /// For the server's own queries, whose rows are read with [`Rows::records`].
    pub(in crate::db) fn for_records() -> Self {
        Self::with_sink(Budget::CATALOGS, JsonSink::new())
    }

    /// Adds a row that the server made itself. False once a row has not fitted.
    pub fn push(&mut self, row: &impl Serialize) -> bool {
        if let Some(start) = self.start_row() {
            self.sink.serialize(self.count, row);
            let fits = self.room() > 0;
            self.end_row(start, fits, (!fits).then(|| widest(row)).flatten());
        }
        self.cut.is_none()
    }

    pub fn into_json(self) -> Vec<u8> {
        self.sink.finish()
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
