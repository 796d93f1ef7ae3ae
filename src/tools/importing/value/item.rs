//! The items of an array and the ends of a range. Postgres reads them itself, so they are only checked.

use super::number::Digits;
use super::{Bad, Cell, ClockRoom, Convention, Form, Kind};

const UNCLEAR_DATE: Bad = Bad::Spelling("holds a date that is not written as 2024-01-31");

/// The kinds of item that Postgres would round, cut or guess at.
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
    pub(super) fn check_all(self, container: &str) -> Result<(), Bad> {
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
