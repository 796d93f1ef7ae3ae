//! Reads a file as rows of cells. Nothing here knows a column's type.

mod csv;
mod jsonl;
mod layout;
pub mod record;
pub mod source;
pub mod text;

use self::csv::CsvRows;
use self::jsonl::JsonRows;
use self::layout::Layout;
use self::record::Record;
use self::source::Source;
use crate::base::error::Result;

/// A file whose format is known.
#[derive(Clone)]
pub struct TableFile {
    pub source: Source,
    /// `None` for JSON Lines.
    layout: Option<Layout>,
}

/// One reading of a file, from its first row to its last.
pub enum Rows {
    Csv(Box<CsvRows>),
    Json(Box<JsonRows>),
}

impl TableFile {
    /// `is_known` says whether a text could be a header, which tells the header from a title above it.
    pub fn new(source: Source, is_known: &dyn Fn(&str) -> bool) -> Result<Self> {
        let is_json = source.open()?.start()?.trim_ascii_start().starts_with(b"{")
            || ["json", "jsonl", "ndjson"].contains(&source.extension().as_str());
        let layout = if is_json { None } else { Some(layout::find(&source, is_known)?) };
        Ok(Self { source, layout })
    }

    pub fn rows(&self) -> Result<Rows> {
        let text = self.source.open()?;
        Ok(match self.layout {
            Some(Layout { separator, titles }) => {
                Rows::Csv(CsvRows::new(text, separator, titles)?.into())
            }
            None => Rows::Json(JsonRows::new(text).into()),
        })
    }

    /// How many rows stand above the header.
    pub fn titles(&self) -> usize {
        self.layout.map_or(0, |it| it.titles)
    }
}

impl Rows {
    /// Fills `record` with a cell for each of the headers. Returns false at the end.
    pub fn next(&mut self, record: &mut Record) -> Result<bool> {
        match self {
            Self::Csv(rows) => rows.next(record),
            Self::Json(rows) => rows.next(record),
        }
    }

    /// In JSON Lines, any row can add to these.
    pub fn headers(&self) -> &[String] {
        match self {
            Self::Csv(rows) => &rows.headers,
            Self::Json(rows) => &rows.keys,
        }
    }

    /// How many rows so far had nothing but separators.
    pub fn empty_rows(&self) -> u64 {
        if let Self::Csv(rows) = self { rows.empty_rows } else { 0 }
    }

    /// Of all that has been read.
    pub fn digest(&self) -> u64 {
        match self {
            Self::Csv(rows) => rows.lines.text.digest(),
            Self::Json(rows) => rows.text.digest(),
        }
    }
}
