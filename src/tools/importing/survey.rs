//! The first reading of a file. It checks each value, and settles what its dates and numbers mean.
//!
//! A cell whose meaning depends on a convention is read both ways. The way under which fewer cells are misspelt wins.
//! Whether a value would fit its column is no evidence: 1.005 does not become 1005 because the column has two decimals.

use super::destination::{Column, Destination};
use super::file::record::{Cell, Form, Record};
use super::file::{Rows, TableFile};
use super::mapping::Mapping;
use super::value::{Bad, Convention, Kind};
use crate::base::cancel::Cancel;
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::db::csv;

/// So many bad values are named.
pub const FEW: usize = 5;

/// For each [`Convention`]: its argument, and the usual and the other answer.
pub const QUESTIONS: [(&str, [&str; 2]); 2] =
    [("date_order", ["mdy", "dmy"]), ("decimal", ["point", "comma"])];

/// What a call has said about its file.
pub struct Instructions {
    pub mapping: Mapping,
    /// For each [`Convention`], whether it has the other answer.
    pub answers: [Option<bool>; 2],
    /// No import of more rows could pass the guards.
    pub most_rows: u64,
    pub cancel: Cancel,
}

pub struct Survey {
    /// Those that are loaded, in the order of the file.
    pub fields: Vec<Field>,
    pub answers: [bool; 2],
    pub rows: u64,
    pub digest: u64,
    pub remarks: Vec<String>,
}

/// One column of the file.
pub struct Field {
    /// Its place in the file, and among the destination's columns.
    pub position: usize,
    pub column: usize,
    pub header: String,
    pub kind: Kind,
    pub filled: u64,
    /// The lowest and the highest of its values under each answer, if its column has a sequence.
    extremes: [Option<[i64; 2]>; 2],
}

/// What is known of the cells that depend on one convention.
#[derive(Default)]
struct Evidence {
    /// Under each answer.
    misspelt: [u64; 2],
    faults: [Vec<(u64, String)>; 2],
    /// The first cell that has two meanings.
    ambiguous: Option<String>,
}

#[derive(Default)]
struct Findings {
    /// Each with its line.
    faults: Vec<(u64, String)>,
    evidence: [Evidence; 2],
    trimmed: u64,
    apostrophes: u64,
    /// A cell's value under each answer.
    values: [String; 2],
}

pub fn survey(
    file: &TableFile,
    destination: &Destination,
    instructions: &Instructions,
) -> Result<Survey> {
    let (mut reading, mut record, mut findings) =
        (file.rows()?, Record::default(), Findings::default());
    let (mut mapped, mut fields, mut rows) = (Vec::new(), Vec::new(), 0);
    let mut is_at_end = false;
    add_fields(&reading, destination, instructions, &mut mapped, &mut fields)?;
    while findings.faults.len() < FEW && !instructions.cancel.has_fired() {
        is_at_end = !reading.next(&mut record)?;
        if is_at_end {
            break;
        }
        rows += 1;
        if rows > instructions.most_rows {
            return Err(too_many(instructions.most_rows));
        }
        add_fields(&reading, destination, instructions, &mut mapped, &mut fields)?;
        for field in &mut fields {
            let (cell, column) = (record.cell(field.position), &destination.columns[field.column]);
            if !field.kind.is_null(cell) {
                findings.check(field, column, cell, record.line, instructions.answers);
            } else if !destination.has_triggers && field.lacks_value(column, cell) {
                findings
                    .faults
                    .push((record.line, format!("{}: it needs a value", field.place(record.line))));
            }
        }
    }
    if is_at_end {
        instructions.mapping.check_all_used(reading.headers())?;
    }
    let (answers, mut remarks) = findings.settle(instructions.answers)?;
    let generated =
        mapped.iter().flatten().map(|&at| &destination.columns[at]).filter(|it| it.is_generated);
    remarks.extend(generated.map(|it| {
        format!("{} is generated, so the file's values were left out.", quoted(&it.name))
    }));
    let counts = [
        (file.titles() as u64, "Rows passed over above the header"),
        (reading.empty_rows(), "Empty rows passed over"),
        (findings.trimmed, "Texts without quotes that have lost the spaces around them"),
        (
            findings.apostrophes,
            "Cells that keep the apostrophe which an export puts before a formula",
        ),
    ];
    remarks.extend(
        counts.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{what}: {count}.")),
    );
    // A column that is empty throughout gets its default best by being left out.
    fields.retain(|it| it.filled > 0 || !it.takes_default(&destination.columns[it.column], rows));
    Ok(Survey { fields, answers, rows, digest: reading.digest(), remarks })
}

fn add_fields(
    reading: &Rows,
    Destination { columns, .. }: &Destination,
    instructions: &Instructions,
    mapped: &mut Vec<Option<usize>>,
    fields: &mut Vec<Field>,
) -> Result<()> {
    let (known, headers) = (mapped.len(), reading.headers());
    if known < headers.len() {
        instructions.mapping.extend(mapped, headers, columns)?;
        fields.extend((known..headers.len()).filter_map(|position| {
            let column = mapped[position].filter(|&at| !columns[at].is_generated)?;
            let (header, kind) = (headers[position].clone(), columns[column].kind());
            Some(Field { position, column, header, kind, filled: 0, extremes: [None; 2] })
        }));
    }
    Ok(())
}

pub fn too_many(most: u64) -> ToolError {
    let why = format!(
        "the file has more rows than one import may change, which is the larger of write_rows and bulk_rows, and at \
         most {most} here. The operator can raise the limit with -bulk-rows N, or with limits.bulk_rows."
    );
    ToolError::refused(Refusal::BulkRows, why)
}

impl Field {
    pub fn place(&self, line: u64) -> String {
        format!("line {line}, column {}", quoted(&self.header))
    }

    /// Whether some of the `rows` have no value for a column that needs one, and has a default.
    pub fn takes_default(&self, column: &Column, rows: u64) -> bool {
        self.filled < rows && column.is_required && column.default.is_some()
    }

    /// What is loaded for a cell that is null. Where a column takes no null, an empty cell can only mean an empty text,
    /// and JSON's null only itself.
    pub fn blank(&self, column: &Column, cell: Cell) -> Option<&'static str> {
        match (self.kind, cell.form) {
            _ if !column.is_required || column.default.is_some() => None,
            (Kind::Text(_), Form::Empty) => Some(""),
            (Kind::Json, Form::Null) => Some("null"),
            _ => None,
        }
    }

    fn lacks_value(&self, column: &Column, cell: Cell) -> bool {
        column.is_required && column.default.is_none() && self.blank(column, cell).is_none()
    }

    fn note_key(&mut self, side: usize, value: &str) {
        if let Ok(key) = value.parse::<i64>() {
            let [lowest, highest] = self.extremes[side].unwrap_or([key; 2]);
            self.extremes[side] = Some([lowest.min(key), highest.max(key)]);
        }
    }
}

impl Survey {
    /// Whether the other answer holds for this cell.
    pub fn is_other(&self, field: &Field, cell: Cell) -> bool {
        self.answers != [false; 2]
            && field.kind.convention(cell).is_some_and(|it| self.answers[it as usize])
    }

    /// The lowest and the highest value of a field whose column has a sequence.
    pub fn extremes(&self, field: &Field) -> Option<[i64; 2]> {
        field.extremes[usize::from(self.answers[Convention::Decimal as usize])]
    }
}

impl Findings {
    fn check(
        &mut self,
        field: &mut Field,
        column: &Column,
        cell: Cell,
        line: u64,
        answers: [Option<bool>; 2],
    ) {
        field.filled += 1;
        if let Kind::Text(_) = field.kind {
            let formula = cell.text.strip_prefix('\'').filter(|_| cell.form != Form::JsonString);
            self.apostrophes += u64::from(formula.is_some_and(|it| csv::is_formula(it.as_bytes())));
            self.trimmed += u64::from(cell.form == Form::Trimmed);
        }
        let named = |field: &Field| format!("{}: {}", field.place(line), quoted(cell.text));
        let fault = |field: &Field, bad| match bad {
            Bad::Spelling(why) => (line, format!("{} {why}", named(field))),
            Bad::Fit(why) => (line, format!("{} {why} for {}", named(field), column.r#type)),
        };
        self.values.iter_mut().for_each(String::clear);
        let Some(convention) = field.kind.convention(cell) else {
            match field.kind.convert(cell, false, &mut self.values[0]) {
                Ok(()) if column.sequence.is_some() => {
                    (0..2).for_each(|side| field.note_key(side, &self.values[0]))
                }
                Ok(()) => {}
                Err(bad) => self.faults.push(fault(field, bad)),
            }
            return;
        };
        let (evidence, mut meanings) = (&mut self.evidence[convention as usize], 0);
        for side in (0..2)
            .filter(|&side| answers[convention as usize].is_none_or(|it| usize::from(it) == side))
        {
            // An answer that has lost by far needs no more evidence against it.
            if evidence.misspelt[side] > evidence.misspelt[1 - side] + FEW as u64
                && evidence.faults[side].len() == FEW
            {
                continue;
            }
            let outcome = field.kind.convert(cell, side == 1, &mut self.values[side]);
            match outcome {
                Err(Bad::Spelling(_)) => evidence.misspelt[side] += 1,
                _ => meanings += 1,
            }
            match outcome {
                Ok(()) if column.sequence.is_some() => field.note_key(side, &self.values[side]),
                Err(bad) if evidence.faults[side].len() < FEW => {
                    evidence.faults[side].push(fault(field, bad))
                }
                _ => {}
            }
        }
        if meanings == 2 && evidence.ambiguous.is_none() && differ(&self.values) {
            evidence.ambiguous = Some(named(field));
        }
    }

    /// Gives the answers and what to say of them, or the first few faults.
    fn settle(&mut self, given: [Option<bool>; 2]) -> Result<([bool; 2], Vec<String>)> {
        let (mut answers, mut remarks, mut open) = ([false; 2], Vec::new(), Vec::new());
        for (at, Evidence { misspelt, faults, ambiguous }) in self.evidence.iter_mut().enumerate() {
            let (argument, choices) = QUESTIONS[at];
            answers[at] = given[at].unwrap_or(misspelt[1] < misspelt[0]);
            match ambiguous {
                Some(cell) if *misspelt == [0; 2] => {
                    open.push(format!(
                        "{cell} has two readings, and no other value decides. Pass {argument}: {}.",
                        choices.join(" or ")
                    ));
                    continue;
                }
                Some(_) => remarks.push(format!(
                    "The file's values show that {argument} is {}.",
                    choices[usize::from(answers[at])]
                )),
                None => {}
            }
            self.faults.append(&mut faults[usize::from(answers[at])]);
        }
        self.faults.sort_by_key(|(line, _)| *line);
        let faults = self.faults.iter().take(FEW).map(|(_, fault)| format!("{fault}."));
        match Vec::from_iter(faults.chain(open)).join(" ") {
            errors if errors.is_empty() => Ok((answers, remarks)),
            errors => Err(ToolError::invalid(errors)),
        }
    }
}

/// `01/1/2024` reads as `2024-01-1` and as `2024-1-01`, which are one day.
fn differ([usual, other]: &[String; 2]) -> bool {
    fn parts(text: &str) -> impl Iterator<Item = &str> {
        text.split(['-', ' ']).map(|part| part.trim_start_matches('0'))
    }
    parts(usual).ne(parts(other))
}
