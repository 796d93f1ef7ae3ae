//! The sink that writes rows as a JSON list of lists.

use adaptive_pg_wire::Column;
use serde::Serialize;

use super::sink::Sink;
use super::types::{longest_name, oid};
use super::value;

/// Some clients cut a result's text at this many characters. Where the cap on rows is no higher,
/// the whole text stays within it.
pub const LONGEST_TEXT: usize = 40_000;
/// The part of [`LONGEST_TEXT`] that is kept for the counts and the note.
const ENVELOPE: usize = 1200;
/// What a column's heading takes besides its name and its type's name.
const HEADING: usize = r#"{"name":"","type":""},"#.len();

#[derive(Debug)]
pub struct JsonSink {
    /// The list of rows, without its closing bracket.
    json: Vec<u8>,
    /// The row and the column, counted from 0, of each `null` that is JSON's and not SQL's.
    pub json_nulls: Vec<(u32, usize)>,
}

impl JsonSink {
    pub(in crate::db) fn new() -> Self {
        Self { json: vec![b'['], json_nulls: Vec::new() }
    }

    /// The JSON so far.
    pub fn written(&self) -> &[u8] {
        &self.json
    }

    /// Writes a whole row that the server made itself.
    pub(super) fn serialize(&mut self, row: u32, values: &impl Serialize) {
        self.separate(row > 0);
        serde_json::to_writer(&mut self.json, values).expect("a row serialises");
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.json.push(b']');
        self.json
    }

    #[inline(always)]
    fn separate(&mut self, follows_another: bool) {
        if follows_another {
            self.json.push(b',');
        }
    }
}

impl Sink for JsonSink {
    /// Keeps the whole text within [`LONGEST_TEXT`], unless the operator has allowed more. Headings
    /// so wide that they alone fill half the text cannot be helped by fewer rows.
    fn bytes_for_rows(&self, max_bytes: usize, columns: &[Column]) -> usize {
        let headings: usize = columns.iter().map(longest_heading).sum();
        if max_bytes <= LONGEST_TEXT && headings <= LONGEST_TEXT / 2 {
            max_bytes.min(LONGEST_TEXT - ENVELOPE - headings)
        } else {
            max_bytes
        }
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.json.len()
    }

    #[inline]
    fn begin_row(&mut self, row: u32) {
        self.separate(row > 0);
        self.json.push(b'[');
    }

    #[inline(always)]
    fn value(&mut self, row: u32, column: usize, type_oid: u32, text: Option<&[u8]>) {
        self.separate(column > 0);
        let Some(text) = text else { return self.json.extend_from_slice(b"null") };
        if matches!(type_oid, oid::JSON | oid::JSONB) && text.trim_ascii() == b"null" {
            self.json_nulls.push((row, column));
        }
        value::write(type_oid, text, &mut self.json);
    }

    #[inline]
    fn end_row(&mut self) {
        self.json.push(b']');
    }

    fn drop_row(&mut self, row: u32, size: usize) {
        self.json.truncate(size);
        self.json_nulls.retain(|&(kept, _)| kept < row);
    }

    fn is_utf8(&self) -> bool {
        str::from_utf8(&self.json).is_ok()
    }
}

/// An escape such as `\u0001` takes five bytes more than its character.
fn longest_heading(column: &Column) -> usize {
    let escapes = column.name.matches(|it: char| it < ' ' || "\"\\".contains(it)).count();
    HEADING + column.name.len() + 5 * escapes + longest_name(column.type_oid)
}
