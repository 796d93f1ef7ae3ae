//! One row of a file.

use std::ops::Range;

use crate::base::error::{Result, ToolError};

/// The bytes of one row, which may span several lines.
pub const LONGEST_ROW: usize = 4 << 20;
/// No table of Postgres has more.
pub const MOST_COLUMNS: usize = 1600;

#[derive(Default)]
pub struct Record {
    /// The line on which it starts.
    pub line: u64,
    pub(super) text: String,
    pub(super) cells: Vec<(Range<usize>, Form)>,
}

#[derive(Clone, Copy)]
pub struct Cell<'r> {
    pub text: &'r str,
    pub form: Form,
}

/// How a value was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// A cell of CSV with nothing in it.
    Empty,
    /// JSON's null, or a key that this row lacks.
    Null,
    Bare,
    /// It had no quotes, and the spaces around it are gone.
    Trimmed,
    Quoted,
    JsonString,
    /// The text is any other JSON.
    Json,
}

impl Record {
    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> + Clone {
        self.cells.iter().map(|(range, form)| Cell { text: &self.text[range.clone()], form: *form })
    }

    pub fn cell(&self, position: usize) -> Cell<'_> {
        let (range, form) = self.cells.get(position).cloned().unwrap_or((0..0, Form::Null));
        Cell { text: &self.text[range], form }
    }

    /// A fault of this row.
    pub(super) fn fault(&self, what: &str) -> ToolError {
        ToolError::invalid(format!("line {}: {what}", self.line))
    }

    pub(super) fn too_long(&self) -> ToolError {
        let megabytes = LONGEST_ROW >> 20;
        self.fault(&format!("a row may have at most {megabytes} MB. A quote may be left open."))
    }

    pub(super) fn too_wide(&self) -> ToolError {
        self.fault(&format!("a file may have at most {MOST_COLUMNS} columns."))
    }

    pub(super) fn refuse_nul(&self) -> Result<()> {
        let why =
            "it has a NUL byte, which Postgres cannot store. If the file is UTF-16, pass encoding.";
        if self.text.contains('\0') { Err(self.fault(why)) } else { Ok(()) }
    }
}
