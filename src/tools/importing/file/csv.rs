//! The rows of a CSV file.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::record::{Form, LONGEST_ROW, MOST_COLUMNS, Record};
use super::text::{LineCounter, Text};
use crate::base::error::{Result, ToolError};

const TOTALS: [&str; 4] = ["total", "totals", "sum", "grand total"];

/// Every row that is not blank, whatever it stands for.
pub struct Lines {
    pub text: Text,
    parser: Reader,
    counter: LineCounter,
    /// The cells of one row, each with a byte behind it.
    bytes: Vec<u8>,
    /// A cell in quotes, as it stands in the file.
    quoted: Vec<u8>,
}

/// The rows below the header.
pub struct CsvRows {
    pub lines: Lines,
    pub headers: Vec<String>,
    pub empty_rows: u64,
    /// A program that quotes every cell has no other way to write a null than `""`.
    quotes_all: bool,
    /// The line of the first row, and its number of cells, which all others have to have.
    first: Option<(u64, usize)>,
    /// The line of the row that was read last, if that starts with a word such as "Total".
    total: Option<u64>,
}

impl Lines {
    pub fn new(text: Text, separator: u8) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        let (counter, quoted) = Default::default();
        Self { text, parser, counter, bytes: vec![0; 1024], quoted }
    }

    /// Returns false at the end.
    pub fn next(&mut self, record: &mut Record) -> Result<bool> {
        if self.counter.skip(&mut self.text, |it| matches!(it, b' ' | b'\r' | b'\n'))?.0.is_none() {
            return Ok(false);
        }
        record.line = self.counter.line();
        record.cells.clear();
        let mut length = 0;
        while !self.read_cell(record, &mut length)? {
            if record.cells.len() > MOST_COLUMNS {
                return Err(record.too_wide());
            }
        }
        let text = self.text.decoded(&self.bytes[..length]).map_err(|why| record.fault(&why))?;
        text.clone_into(&mut record.text);
        record.refuse_nul()?;
        for (range, form) in record.cells.iter_mut().filter(|it| it.1 != Form::Quoted) {
            let whole = &text[range.clone()];
            let (start, trimmed) = (whole.len() - whole.trim_start().len(), whole.trim());
            *range = range.start + start..range.start + start + trimmed.len();
            *form = match trimmed.len() {
                0 => Form::Empty,
                length if length < whole.len() => Form::Trimmed,
                _ => *form,
            };
        }
        Ok(true)
    }

    /// Appends a cell to the first `length` bytes. Returns whether it is the last of its row.
    fn read_cell(&mut self, record: &mut Record, length: &mut usize) -> Result<bool> {
        let (first, has_spaces) = self.counter.skip(&mut self.text, |it| *it == b' ')?;
        let (start, is_quoted) = (*length, first == Some(b'"'));
        self.quoted.clear();
        let is_last = loop {
            if *length + 1 >= self.bytes.len() {
                if *length >= LONGEST_ROW {
                    return Err(record.too_long());
                }
                self.bytes.resize((2 * self.bytes.len()).min(LONGEST_ROW + 1), 0);
            }
            let (input, room) = (self.text.start()?, *length..self.bytes.len() - 1);
            let (outcome, read, written) = self.parser.read_field(input, &mut self.bytes[room]);
            let is_done = matches!(outcome, ReadFieldResult::Field { .. });
            if is_quoted {
                self.counter.pass(&input[..read]);
                self.quoted.extend(&input[..read.saturating_sub(is_done.into())]);
            } else {
                self.counter.pass(&input[read.saturating_sub(1)..read]);
            }
            self.text.consume(read);
            *length += written;
            match outcome {
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::End => break true,
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            }
        };
        let mut form = if has_spaces { Form::Trimmed } else { Form::Bare };
        if is_quoted {
            form = Form::Quoted;
            *length =
                start + self.quoted_length(*length - start).map_err(|why| record.fault(why))?;
        }
        record.cells.push((start..*length, form));
        self.bytes[*length] = b',';
        *length += 1;
        Ok(is_last)
    }

    /// The parser accepts any text, and makes `Big Al` of `"Big" Al`. A cell is sound if it has lost only its outer
    /// quotes and one of each pair. Gives the `parsed` length less the spaces behind the last quote.
    fn quoted_length(&self, parsed: usize) -> Result<usize, &'static str> {
        let (cell, quotes) =
            (self.quoted.trim_ascii_end(), self.quoted.iter().filter(|it| **it == b'"').count());
        match self.quoted.len() - parsed {
            _ if quotes % 2 == 1 => Err("a quote is never closed, as in a file that is cut short."),
            lost if lost == 1 + quotes / 2 && cell.ends_with(b"\"") => Ok(cell.len() - lost),
            _ => Err("text follows a cell's closing quote. Inside quotes, write a quote twice."),
        }
    }
}

impl CsvRows {
    pub fn new(text: Text, separator: u8, titles: usize) -> Result<Self> {
        let (mut lines, mut header) = (Lines::new(text, separator), Record::default());
        for _ in 0..=titles {
            if !lines.next(&mut header)? {
                return Err(ToolError::invalid("the file is empty."));
            }
        }
        let mut headers = Vec::from_iter(header.cells().map(|it| it.text.trim().to_owned()));
        let quotes_all = header.cells().all(|it| it.form == Form::Quoted);
        while headers.pop_if(|it| it.is_empty()).is_some() {}
        Ok(Self { lines, headers, empty_rows: 0, quotes_all, first: None, total: None })
    }

    pub fn next(&mut self, record: &mut Record) -> Result<bool> {
        while self.lines.next(record)? {
            for (range, form) in record.cells.iter_mut().filter(|_| self.quotes_all) {
                if range.start == range.end {
                    *form = Form::Empty;
                }
            }
            let Some(lead) = record.cells().find(|it| it.form != Form::Empty) else {
                self.empty_rows += 1;
                continue;
            };
            let is_total = lead.form != Form::Quoted
                && TOTALS.iter().any(|it| it.eq_ignore_ascii_case(lead.text.trim_end_matches(':')));
            self.total = is_total.then_some(record.line);
            self.check_width(record)?;
            record.cells.truncate(self.headers.len());
            return Ok(true);
        }
        self.total.map_or(Ok(false), |line| {
            Err(ToolError::invalid(format!(
                "line {line}: the last row looks like totals. Remove it, or put its first value in quotes if it is data."
            )))
        })
    }

    /// A row may have empty cells past the header only if all rows have. Otherwise a separator inside a value has
    /// pushed the rest along.
    fn check_width(&mut self, record: &Record) -> Result<()> {
        let (cells, headers) = (record.cells.len(), self.headers.len());
        let (line, width) = *self.first.get_or_insert((record.line, cells));
        let other = if cells < headers || record.cells[headers..].iter().any(|it| !it.0.is_empty())
        {
            format!("the header has {headers}")
        } else if cells != width {
            format!("line {line} has {width}")
        } else {
            return Ok(());
        };
        Err(record.fault(&format!(
            "it has {cells} cells, and {other}. The file may be cut short, or a value with a separator lacks its quotes."
        )))
    }
}
