//! The sink that streams rows to a file.

use adaptive_pg_wire::Column;
use serde_json::value::RawValue;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use super::sink::Sink;
use super::types::oid;
use super::{csv, value};
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::base::text::clipped;

/// This many bytes are gathered for each write to the file.
const PIECE: usize = 256 << 10;
/// How many rows are kept to be shown, and how many characters of each value.
const SHOWN: [usize; 2] = [5, 200];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One JSON object on each line.
    Jsonl,
    Csv,
    /// CSV with a byte-order mark, without which Excel takes it for a legacy encoding.
    Excel,
}

impl Format {
    pub const NAMES: [&str; 3] = ["jsonl", "csv", "excel"];

    pub fn named(name: &str) -> Option<Self> {
        [Self::Jsonl, Self::Csv, Self::Excel].into_iter().find(|format| format.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn extension(self) -> &'static str {
        if self == Self::Excel { Self::Csv.name() } else { self.name() }
    }

    /// Writes the header, if there is one, and returns what stands before each value of a row. An
    /// object would keep only one of two columns with the same name, so the second gets a number.
    pub fn begin(self, names: &[&str], out: &mut Vec<u8>) -> Vec<Vec<u8>> {
        let (mut leads, mut used) = (Vec::new(), Vec::<String>::new());
        out.extend(if self == Self::Excel { "\u{feff}" } else { "" }.bytes());
        for name in names {
            let mut lead = Vec::from(if leads.is_empty() { "" } else { "," });
            if self != Self::Jsonl {
                out.extend(&lead);
                csv::write(oid::TEXT, name.as_bytes(), out);
            } else {
                let numbered = (2..)
                    .map(|number| format!("{name}_{number}"))
                    .filter(|it| !names.contains(&&**it));
                used.extend(
                    [name.to_string()].into_iter().chain(numbered).find(|it| !used.contains(it)),
                );
                lead.extend(format!("{}:", serde_json::json!(used.last())).bytes());
            }
            leads.push(lead);
        }
        out.extend((self != Self::Jsonl).then_some(b'\n'));
        leads
    }

    /// What stands before and behind a row.
    pub fn frame(self) -> [&'static [u8]; 2] {
        match self {
            Self::Jsonl => [b"{", b"}\n"],
            Self::Csv | Self::Excel => [b"", b"\n"],
        }
    }
}

pub struct FileSink {
    file: File,
    format: Format,
    leads: Vec<Vec<u8>>,
    unwritten: Vec<u8>,
    written: usize,
    was_utf8: bool,
    pub first_rows: Vec<Vec<Box<RawValue>>>,
    /// Counts the formulas that were made text in CSV, or the nulls in JSON that are not SQL's.
    pub doubtful_values: u64,
}

impl FileSink {
    pub fn new(file: std::fs::File, format: Format) -> Self {
        let (leads, unwritten, first_rows) = Default::default();
        Self {
            file: file.into(),
            format,
            leads,
            unwritten,
            written: 0,
            was_utf8: true,
            first_rows,
            doubtful_values: 0,
        }
    }

    /// Writes the buffered bytes, and waits until the operating system has taken them.
    pub async fn finish(&mut self) -> Result<()> {
        self.spill().await?;
        self.file.flush().await.map_err(unwritable)
    }

    #[cold]
    fn show(&mut self, column: usize, type_oid: u32, text: Option<&[u8]>) {
        let shown =
            text.map(String::from_utf8_lossy).map_or(RawValue::NULL.to_owned(), |text| match text
                .char_indices()
                .nth(SHOWN[1])
            {
                Some((end, _)) => value::raw(oid::TEXT, &clipped(&text[..end], text.len() as u64)),
                None => value::raw(type_oid, &text),
            });
        self.first_rows.extend((column == 0).then(Vec::new));
        self.first_rows.last_mut().expect("a row starts with its first column").push(shown);
    }
}

/// The error for a file that cannot be written. The operating system's message reveals no path.
pub fn unwritable(error: std::io::Error) -> ToolError {
    ToolError::refused(
        Refusal::Disk,
        format!(
            "the file cannot be written: {error}. The operator has to mend the exports folder."
        ),
    )
}

impl Sink for FileSink {
    /// The file's size has to stay below the result.
    fn bytes_for_rows(&self, max_bytes: usize, _: &[Column]) -> usize {
        max_bytes.saturating_add(1)
    }

    fn describe(&mut self, columns: &[Column]) {
        let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str()));
        self.leads = self.format.begin(&names, &mut self.unwritten);
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.written + self.unwritten.len()
    }

    #[inline]
    fn begin_row(&mut self, _: u32) {
        self.unwritten.extend_from_slice(self.format.frame()[0]);
    }

    #[inline(always)]
    fn value(&mut self, row: u32, column: usize, type_oid: u32, text: Option<&[u8]>) {
        if (row as usize) < SHOWN[0] {
            self.show(column, type_oid, text);
        }
        let out = &mut self.unwritten;
        out.extend_from_slice(&self.leads[column]);
        match (self.format, text) {
            (Format::Csv | Format::Excel, None) => {}
            (Format::Csv | Format::Excel, Some(text)) => {
                self.doubtful_values += u64::from(csv::write(type_oid, text, out))
            }
            (Format::Jsonl, None) => out.extend_from_slice(b"null"),
            // As a string, a long number could not be told from a string of digits.
            (Format::Jsonl, Some(text))
                if matches!(type_oid, oid::JSON | oid::JSONB) && value::is_number(text) =>
            {
                out.extend_from_slice(text)
            }
            (Format::Jsonl, Some(text)) => {
                self.doubtful_values += u64::from(
                    matches!(type_oid, oid::JSON | oid::JSONB) && text.trim_ascii() == b"null",
                );
                value::write(type_oid, text, out);
            }
        }
    }

    #[inline]
    fn end_row(&mut self) {
        self.unwritten.extend_from_slice(self.format.frame()[1]);
    }

    fn drop_row(&mut self, _: u32, size: usize) {
        self.unwritten.truncate(size - self.written);
    }

    fn is_utf8(&self) -> bool {
        self.was_utf8 && str::from_utf8(&self.unwritten).is_ok()
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.unwritten.len() >= PIECE
    }

    async fn spill(&mut self) -> Result<()> {
        self.was_utf8 = self.is_utf8();
        self.file.write_all(&self.unwritten).await.map_err(unwritable)?;
        self.written += self.unwritten.len();
        self.unwritten.clear();
        Ok(())
    }
}
