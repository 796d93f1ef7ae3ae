//! The second reading of a file, which gives its rows to `COPY`. After an error it also finds the lines at fault.

use super::destination::Destination;
use super::file::TableFile;
use super::file::record::Record;
use super::file::text::changed;
use super::survey::{FEW, Field, Survey};
use crate::base::error::{Result, ToolError};
use crate::db::{CopyData, CopySource};

const PIECE: usize = 64 << 10;

pub struct Feed {
    pub file: TableFile,
    pub destination: Destination,
    pub survey: Survey,
}

impl CopySource for Feed {
    fn read(&self, send: &mut dyn FnMut(CopyData) -> bool) -> Result<()> {
        let (mut reading, mut record) = (self.file.rows()?, Record::default());
        let (mut piece, mut value, mut rows) = (String::new(), String::new(), 0);
        while reading.next(&mut record)? {
            for field in &self.survey.fields {
                match self.value(&record, field, &mut value)? {
                    Some(text) => append_escaped(text, &mut piece),
                    None => piece.push_str("\\N"),
                }
                piece.push('\t');
            }
            piece.pop();
            piece.push('\n');
            rows += 1;
            if piece.len() >= PIECE {
                let text = std::mem::replace(&mut piece, String::with_capacity(2 * PIECE));
                if !send(CopyData { text, rows }) {
                    return Ok(());
                }
            }
        }
        send(CopyData { text: piece, rows });
        if reading.digest() == self.survey.digest { Ok(()) } else { Err(changed()) }
    }
}

impl Feed {
    /// The survey has passed every value, so one that is bad now was not there then.
    fn value<'v>(
        &self,
        record: &Record,
        field: &Field,
        value: &'v mut String,
    ) -> Result<Option<&'v str>> {
        let cell = record.cell(field.position);
        if field.kind.is_null(cell) {
            return Ok(field.blank(&self.destination.columns[field.column], cell));
        }
        value.clear();
        field
            .kind
            .convert(cell, self.survey.is_other(field, cell), value)
            .map_err(|_| changed())?;
        Ok(Some(value))
    }

    /// Says where in the file an error of Postgres lies. It names a key's values, or a row of the `COPY`.
    pub fn place_of(&self, error: &ToolError) -> Option<String> {
        let named = |name: &str| {
            let name = name.trim_matches('"');
            self.survey.fields.iter().find(|it| self.destination.columns[it.column].name == name)
        };
        let by_key = || {
            let (start, values) = error.message.split_once(")=(")?;
            let fields =
                start.rsplit_once('(')?.1.split(", ").map(named).collect::<Option<Vec<_>>>()?;
            let (wanted, mut value) = (values.rsplit_once(')')?.0, String::new());
            let lines = self.lines(FEW, |record, _| {
                let key = fields
                    .iter()
                    .map(|it| Some(self.value(record, it, &mut value).ok()??.to_owned()));
                key.collect::<Option<Vec<_>>>().is_some_and(|key| key.join(", ") == wanted)
            });
            let (first, rest) = lines.split_first()?;
            let others = String::from_iter(rest.iter().map(|line| format!(", also line {line}")));
            Some(fields[0].place(*first) + &others)
        };
        by_key().or_else(|| {
            let (row, column) = error.copied_row.as_ref()?;
            let line = *self.lines(1, |_, number| number == *row).first()?;
            let field = column.as_deref().and_then(named);
            Some(field.map_or_else(|| format!("line {line}"), |it| it.place(line)))
        })
    }

    /// The lines of the first rows that are wanted, each of which comes with its number.
    fn lines(&self, most: usize, mut is_wanted: impl FnMut(&Record, u64) -> bool) -> Vec<u64> {
        let (mut record, mut lines, mut number) = (Record::default(), Vec::new(), 0);
        let Ok(mut reading) = self.file.rows() else { return lines };
        while lines.len() < most && reading.next(&mut record).unwrap_or(false) {
            number += 1;
            lines.extend(is_wanted(&record, number).then_some(record.line));
        }
        lines
    }
}

/// As the text format of `COPY` has it.
fn append_escaped(mut text: &str, out: &mut String) {
    while let Some(at) = text.bytes().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r'))
    {
        let escape = match text.as_bytes()[at] {
            b'\t' => "\\t",
            b'\n' => "\\n",
            b'\r' => "\\r",
            _ => "\\\\",
        };
        out.extend([&text[..at], escape]);
        text = &text[at + 1..];
    }
    out.push_str(text);
}
