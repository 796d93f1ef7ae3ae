//! Chooses the columns of a new table, with types that keep every value of a file.

use super::destination::Column;
use super::file::TableFile;
use super::file::record::{Cell, Form, Record};
use super::mapping::repeated;
use super::survey::{Instructions, too_many};
use super::value::{Convention, number, time};
use crate::base::error::Result;
use crate::db::{Ident, oid};

/// What all values of a column so far have in common. The pairs are for the two answers to a convention.
#[derive(Clone, Default)]
struct Traits {
    has_values: bool,
    is_no_bool: bool,
    is_no_uuid: bool,
    is_no_number: [bool; 2],
    is_no_integer: [bool; 2],
    is_no_date: [bool; 2],
    has_time: bool,
    /// Whether some time has no zone, and whether some has one.
    zones: [bool; 2],
    has_document: bool,
}

pub fn columns(file: &TableFile, instructions: &Instructions) -> Result<Vec<Column>> {
    let (mut reading, mut record) = (file.rows()?, Record::default());
    let (mut all, mut rows, mut scratch) = (Vec::new(), 0, String::new());
    while !instructions.cancel.has_fired() && reading.next(&mut record)? {
        rows += 1;
        if rows > instructions.most_rows {
            return Err(too_many(instructions.most_rows));
        }
        all.resize(reading.headers().len(), Traits::default());
        let filled = all.iter_mut().zip(record.cells());
        let filled = filled.filter(|(_, cell)| !matches!(cell.form, Form::Empty | Form::Null));
        filled.for_each(|(traits, cell)| traits.learn(cell, &mut scratch));
    }
    all.resize(reading.headers().len(), Traits::default());
    let mut columns = Vec::<(&String, Column)>::new();
    for (header, traits) in reading.headers().iter().zip(all) {
        let Some(name) = instructions.mapping.name_for(header) else { continue };
        let advice = "In columns, map that header to a name or to null.";
        Ident::new(name.into()).map_err(|error| error.and(advice))?;
        if let Some((other, _)) = columns.iter().find(|(_, it)| it.name == name) {
            return Err(repeated(other, header));
        }
        let (type_oid, r#type) = traits.r#type(instructions.answers);
        let (name, r#type, category) =
            (name.into(), r#type.into(), if type_oid == oid::TEXT { 'S' } else { 'U' });
        columns.push((
            header,
            Column { name, type_oid, category, modifier: -1, r#type, ..Column::default() },
        ));
    }
    Ok(columns.into_iter().map(|(_, column)| column).collect())
}

impl Traits {
    fn learn(&mut self, Cell { text, form }: Cell, scratch: &mut String) {
        self.has_values = true;
        self.has_document |= form == Form::Json && text.starts_with(['{', '[']);
        self.is_no_bool |= form == Form::JsonString
            || !["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text));
        self.is_no_uuid = self.is_no_uuid || !is_uuid(text);
        for side in 0..2 {
            if !self.is_no_number[side] {
                scratch.clear();
                let may_be_number =
                    form == Form::Json || form != Form::JsonString && !may_be_code(text);
                let digits = number::read(text, side == 1 && form != Form::Json, scratch);
                self.is_no_number[side] = !may_be_number || digits.is_none();
                self.is_no_integer[side] |= scratch.parse::<i64>().is_err();
            }
            if !self.is_no_date[side] {
                scratch.clear();
                // Eight digits are more often a number.
                let clock = time::read_date(text, side == 1, scratch)
                    .filter(|it| it.decimals <= 6 && text.parse::<u64>().is_err());
                self.is_no_date[side] = clock.is_none();
                self.has_time |= clock.is_some_and(|it| it.is_there);
                clock.inspect(|it| self.zones[usize::from(it.has_zone)] = true);
            }
        }
    }

    fn r#type(&self, answers: [Option<bool>; 2]) -> (u32, &'static str) {
        let sides = |convention: Convention, is_ruled_out: [bool; 2]| {
            let is_allowed = move |side: usize| {
                answers[convention as usize].is_none_or(|it| usize::from(it) == side)
            };
            (0..2).filter(move |&side| is_allowed(side) && !is_ruled_out[side])
        };
        let is_integer = sides(Convention::Decimal, self.is_no_number)
            .map(|side| !self.is_no_integer[side])
            .min();
        let is_date = sides(Convention::DateOrder, self.is_no_date).count() > 0;
        match is_integer {
            _ if !self.has_values => (oid::TEXT, "text"),
            _ if self.has_document => (oid::JSONB, "jsonb"),
            _ if !self.is_no_bool => (oid::BOOL, "boolean"),
            _ if !self.is_no_uuid => (oid::UUID, "uuid"),
            Some(true) => (oid::INT8, "bigint"),
            Some(false) => (oid::NUMERIC, "numeric"),
            None if is_date && !self.has_time => (oid::DATE, "date"),
            None if is_date && !self.zones[1] => (oid::TIMESTAMP, "timestamp"),
            None if is_date && !self.zones[0] => (oid::TIMESTAMPTZ, "timestamptz"),
            None => (oid::TEXT, "text"),
        }
    }
}

/// As a number, a postcode would lose its zeros, a telephone number its plus and spaces, and the seat 12E3 its letter.
fn may_be_code(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    matches!(digits, [b'0', b'0'..=b'9', ..] | [b'+' | b'(', ..] | [.., b'-' | b'.' | b','])
        || text.contains(' ')
        || text.contains(['e', 'E']) && !text[1..].contains(['.', ',', '+', '-'])
}

/// In the form in which Postgres prints one.
fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
}
