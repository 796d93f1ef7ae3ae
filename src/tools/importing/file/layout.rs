//! Finds the separator and the header of a CSV file, from its first rows.

use std::cmp::Reverse;

use super::csv::Lines;
use super::record::Record;
use super::source::Source;
use crate::base::error::Result;

const SEPARATORS: [u8; 3] = *b",;\t";
const ROWS_IN_A_SAMPLE: usize = 30;

#[derive(Clone, Copy)]
pub struct Layout {
    pub separator: u8,
    /// How many rows stand above the header.
    pub titles: usize,
}

/// Of one row.
struct Counts {
    cells: usize,
    filled: usize,
    known: usize,
}

/// The right separator gives the most known headers, then the most columns, and then rows of one length.
pub fn find(source: &Source, is_known: &dyn Fn(&str) -> bool) -> Result<Layout> {
    let mut best = (None, Layout { separator: SEPARATORS[0], titles: 0 });
    for separator in SEPARATORS {
        let rows = sample(Lines::new(source.open()?, separator), is_known);
        let Some(titles) = header(&rows) else { continue };
        let Counts { cells, filled, known } = rows[titles];
        let rank = Some((known, filled, rows[titles..].iter().all(|it| it.cells == cells)));
        if rank > best.0 {
            best = (rank, Layout { separator, titles });
        }
    }
    Ok(best.1)
}

/// A fault ends the sample. Under the right separator, the reading of the file reports it.
fn sample(mut lines: Lines, is_known: &dyn Fn(&str) -> bool) -> Vec<Counts> {
    let (mut record, mut rows) = (Record::default(), Vec::new());
    while rows.len() < ROWS_IN_A_SAMPLE && lines.next(&mut record).unwrap_or(false) {
        let filled = record.cells().map(|it| it.text.trim()).filter(|it| !it.is_empty());
        let known = filled.clone().filter(|it| is_known(it)).count();
        rows.push(Counts { cells: record.cells().count(), filled: filled.count(), known });
    }
    rows
}

/// The first row that is mostly known headers. Without one, it is the first that fills over half of the columns,
/// since a title fills few.
fn header(rows: &[Counts]) -> Option<usize> {
    let named = rows.iter().enumerate().filter(|(_, it)| 2 * it.known > it.filled);
    let named = named.min_by_key(|(_, it)| Reverse(it.known)).map(|(at, _)| at);
    let widest = rows.iter().map(|it| it.filled).max()?;
    named.or_else(|| rows.iter().position(|it| 2 * it.filled > widest))
}
