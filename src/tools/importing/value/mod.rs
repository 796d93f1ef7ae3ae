//! Turns a cell into the text that Postgres reads for a column, and refuses what the column would round or cut.

pub mod number;
pub mod time;

use self::number::Digits;
use self::time::Clock;
use super::file::record::{Cell, Form};
use crate::base::decimal::Decimal;
use crate::base::json::Json;
use crate::db::{Param, value};

const TRUE: [&str; 6] = ["true", "t", "yes", "y", "on", "1"];
const FALSE: [&str; 6] = ["false", "f", "no", "n", "off", "0"];
const INFINITIES: [&str; 4] = ["infinity", "-infinity", "inf", "-inf"];

/// As much of a column's type as decides how a cell is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text(Length),
    Bool,
    Integer {
        bits: u32,
    },
    /// With the most digits that fit.
    Numeric(Option<Digits>),
    Float {
        is_single: bool,
    },
    /// With the first character of its currency's symbol.
    Money(char),
    Date,
    Timestamp(ClockRoom),
    Time(ClockRoom),
    Json,
    Array(Item),
    /// A range or a multirange.
    Range(Item),
    /// Postgres alone judges its values.
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Any,
    Characters(usize),
    Bytes(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub struct ClockRoom {
    pub decimals: usize,
    pub has_zone: bool,
}

/// A question that a file's dates or numbers may leave open. It has two answers: the usual one is month first, or a
/// decimal point, and the other is day first, or a decimal comma.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    DateOrder,
    Decimal,
}

/// Why a cell cannot be loaded, as a clause that follows its value.
#[derive(Clone, Copy)]
pub enum Bad {
    /// It is not written as such a value is.
    Spelling(&'static str),
    /// It is such a value, and its column would not keep it.
    Fit(&'static str),
}

const NO_NUMBER: Bad = Bad::Spelling("is no number");
const NO_AMOUNT: Bad = Bad::Spelling("is no amount in the database's currency");
const NO_DATE: Bad =
    Bad::Spelling("is no date with a year of four digits, such as 2024-01-31 or 2024-01-31 13:45");
const UNCLEAR_DATE: Bad = Bad::Spelling("holds a date that is not written as 2024-01-31");
const ROUNDED: Bad = Bad::Fit("would be rounded");
const TOO_LARGE: Bad = Bad::Fit("is too large");

impl Kind {
    /// The convention on which the meaning of this cell could depend.
    pub fn convention(self, cell: Cell) -> Option<Convention> {
        match self {
            Self::Integer { .. } | Self::Numeric(_) | Self::Float { .. } | Self::Money(_) => {
                let has_mark = cell.text.bytes().any(|byte| matches!(byte, b'.' | b','));
                (has_mark && cell.form != Form::Json).then_some(Convention::Decimal)
            }
            Self::Date | Self::Timestamp(_) => {
                time::may_be_swapped(cell.text.trim_start()).then_some(Convention::DateOrder)
            }
            _ => None,
        }
    }

    /// Only some types have a value that is written as nothing.
    pub fn is_null(self, cell: Cell) -> bool {
        match (cell.form, self) {
            (Form::Empty | Form::Null, _) => true,
            (_, Self::Text(_) | Self::Other) | (Form::JsonString, Self::Json) => false,
            _ => cell.text.is_empty(),
        }
    }

    /// Appends a cell that is not null. `is_other` is the answer to its [`Kind::convention`].
    pub fn convert(self, cell: Cell, is_other: bool, out: &mut String) -> Result<(), Bad> {
        let is = |words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(cell.text.trim()));
        let (text, start) = (cell.text, out.len());
        match self {
            Self::Text(Length::Characters(most))
                if text.len() > most && text.chars().count() > most =>
            {
                return Err(Bad::Fit("is too long"));
            }
            Self::Text(Length::Bytes(most)) if text.len() > most => {
                return Err(Bad::Fit("is too long"));
            }
            Self::Bool if is(&TRUE) => out.push('t'),
            Self::Bool if is(&FALSE) => out.push('f'),
            Self::Bool => return Err(Bad::Spelling("is neither true nor false")),
            Self::Money(symbol) => {
                let amount = number::without_currency(text, symbol).ok_or(NO_AMOUNT)?;
                number::read(amount.trim(), is_other, out).ok_or(NO_NUMBER)?;
            }
            Self::Integer { .. } | Self::Numeric(_) | Self::Float { .. } => {
                match number::read(text.trim(), is_other, out) {
                    Some(digits) => self.fit_number(digits, start, out)?,
                    None if !matches!(self, Self::Integer { .. })
                        && (is(&INFINITIES) || is(&["nan"])) =>
                    {
                        out.replace_range(start.., text)
                    }
                    None => return Err(NO_NUMBER),
                }
            }
            Self::Date | Self::Timestamp(_) if is(&INFINITIES[..2]) => out.push_str(text),
            Self::Date => match time::read_date(text.trim(), is_other, out).ok_or(NO_DATE)? {
                Clock { is_past_midnight: true, .. } => {
                    return Err(Bad::Fit("would lose its time"));
                }
                clock => ClockRoom { decimals: 0, has_zone: false }.fits(clock)?,
            },
            Self::Timestamp(room) => {
                room.fits(time::read_date(text.trim(), is_other, out).ok_or(NO_DATE)?)?
            }
            Self::Time(room) => room.fits(
                time::read_time(text.trim(), out)
                    .ok_or(Bad::Spelling("is no time, such as 13:45"))?,
            )?,
            Self::Json if cell.form == Form::JsonString && !value::is_json_as_string(text) => {
                out.push_str(&serde_json::json!(text).to_string())
            }
            // Postgres's own text starts with a bracket only where it gives the bounds, as in `[0:1]={a,b}`.
            Self::Array(item)
                if cell.form == Form::Json || text.starts_with('[') && text.ends_with(']') =>
            {
                let list = Json::parse(text.as_bytes()).ok().and_then(Param::array_literal);
                out.push_str(&list.ok_or(Bad::Spelling("is no list"))?);
                item.check_all(&out[start..])?
            }
            Self::Array(item) | Self::Range(item) => {
                item.check_all(text)?;
                out.push_str(text)
            }
            Self::Text(_) | Self::Json | Self::Other => out.push_str(text),
        }
        Ok(())
    }

    /// The number stands in `out` from `start` on.
    fn fit_number(self, digits: Option<Digits>, start: usize, out: &mut String) -> Result<(), Bad> {
        let text = &out[start..];
        match (self, digits) {
            (Self::Integer { .. }, None) => out.replace_range(start.., "0"),
            (Self::Integer { .. }, Some(digits)) if digits.scale > 0 => return Err(ROUNDED),
            (Self::Integer { bits }, _) => {
                let plain = text.parse::<i128>().ok();
                let integer = plain.or_else(|| Decimal::parse(text)?.integer());
                let integer =
                    integer.filter(|it| matches!(it >> (bits - 1), 0 | -1)).ok_or(TOO_LARGE)?;
                if plain.is_none() {
                    out.replace_range(start.., &integer.to_string());
                }
            }
            (Self::Numeric(Some(room)), Some(digits)) if digits.scale > room.scale => {
                return Err(ROUNDED);
            }
            (Self::Numeric(Some(room)), Some(digits)) if digits.whole > room.whole => {
                return Err(TOO_LARGE);
            }
            (Self::Float { is_single }, Some(digits))
                if !survives_as_float(text, digits, is_single) =>
            {
                return Err(ROUNDED);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether the float that is nearest to a number gives its digits back. Few digits always come back.
fn survives_as_float(text: &str, digits: Digits, is_single: bool) -> bool {
    // No float has more digits that count, and the formatter takes no greater precision than 65,535.
    let decimals = digits.count().min(800) as usize - 1;
    let printed = match is_single {
        true if decimals >= f32::DIGITS as usize => {
            text.parse::<f32>().map(|it| format!("{it:.decimals$e}"))
        }
        false if decimals >= f64::DIGITS as usize => {
            text.parse::<f64>().map(|it| format!("{it:.decimals$e}"))
        }
        _ => return true,
    };
    printed.is_ok_and(|it| Decimal::parse(&it) == Decimal::parse(text))
}

impl ClockRoom {
    fn fits(self, clock: Clock) -> Result<(), Bad> {
        if clock.has_offset && !self.has_zone {
            return Err(Bad::Fit("would lose its time zone"));
        }
        if clock.decimals > self.decimals { Err(ROUNDED) } else { Ok(()) }
    }
}

/// The items of an array or the ends of a range, where Postgres would round, cut or guess at them. It reads them
/// itself, so they are only checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Numeric(Digits),
    Date,
    Timestamp(ClockRoom),
    Time(ClockRoom),
    Other,
}

impl Item {
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Numeric(Some(room)) => Self::Numeric(room),
            Kind::Date => Self::Date,
            Kind::Timestamp(room) => Self::Timestamp(room),
            Kind::Time(room) => Self::Time(room),
            _ => Self::Other,
        }
    }

    /// No such item has a bracket, a quote or a comma in it, so those end one at any depth. An item that is badly
    /// spelt is left for Postgres to refuse.
    fn check_all(self, container: &str) -> Result<(), Bad> {
        let kind = match self {
            Self::Numeric(room) => Kind::Numeric(Some(room)),
            Self::Date => Kind::Date,
            Self::Timestamp(room) => Kind::Timestamp(room),
            Self::Time(room) => Kind::Time(room),
            Self::Other => return Ok(()),
        };
        let mut scratch = String::new();
        for text in container.split(['{', '}', '[', ']', '(', ')', '"', '\\', ',']) {
            let cell = Cell { text, form: Form::JsonString };
            let has_digits = text.contains(|it: char| it.is_ascii_digit());
            if has_digits && kind.convention(cell) == Some(Convention::DateOrder) {
                return Err(UNCLEAR_DATE);
            }
            scratch.clear();
            if let Err(bad @ Bad::Fit(_)) = kind.convert(cell, false, &mut scratch) {
                return Err(bad);
            }
        }
        Ok(())
    }
}
