//! One version of a row: its values as Postgres prints them, and where it lies.

use std::fmt;
use std::sync::Arc;

/// A row's values in one allocation, since a write can have a hundred thousand rows. Each value has a
/// mark of its kind before it, and a zero byte behind it, which no text of Postgres's holds.
#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row(Arc<str>);

/// A value. Two are equal exactly when Postgres prints them alike.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    Text(&'a str),
    /// A value that is too long to keep: its digest, its size in bytes and its start, with a space between.
    Long(&'a str),
    /// The login may not read the column, or the column came after the row was recorded.
    Unknown,
}

/// A row version's position in its table's file. It holds until the row changes or the table is vacuumed.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ctid {
    pub page: u32,
    pub item: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowVersion {
    pub row: Row,
    /// A record keeps none.
    pub ctid: Ctid,
    /// The transaction that has written it, or 0 where that is not known.
    pub xmin: u32,
}

impl Row {
    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> + Clone {
        self.0.split_terminator('\0').map(Cell::from_marked)
    }

    pub fn cell(&self, column: usize) -> Cell<'_> {
        self.cells().nth(column).unwrap_or(Cell::Unknown)
    }

    /// A row of only these columns, such as a key.
    pub fn pick(&self, columns: &[usize]) -> Self {
        columns.iter().map(|&column| self.cell(column)).collect()
    }

    /// This row, with the values that the `other` has in `columns`.
    pub fn with_cells_of(&self, other: &Self, columns: &[usize]) -> Self {
        let pairs = self.cells().zip(other.cells()).enumerate();
        pairs
            .map(|(column, (own, other))| if columns.contains(&column) { other } else { own })
            .collect()
    }

    /// The columns in which both rows have a known value, and not the same.
    pub fn differences(&self, other: &Self) -> Vec<usize> {
        let pairs = self.cells().zip(other.cells()).enumerate();
        let differ = |(a, b): &(Cell, Cell)| a != b && *a != Cell::Unknown && *b != Cell::Unknown;
        pairs.filter(|(_, pair)| differ(pair)).map(|(column, _)| column).collect()
    }

    pub fn unknown_columns(&self) -> Vec<usize> {
        self.cells()
            .enumerate()
            .filter(|(_, cell)| *cell == Cell::Unknown)
            .map(|(at, _)| at)
            .collect()
    }

    /// The bytes that its values take.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// From values that have their marks and zero bytes.
    pub(super) fn from_marked(text: &str) -> Self {
        Self(text.into())
    }
}

impl AsRef<[u8]> for Row {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl<'a> FromIterator<Cell<'a>> for Row {
    fn from_iter<I: IntoIterator<Item = Cell<'a>>>(cells: I) -> Self {
        let mut text = String::new();
        for cell in cells {
            text.extend(cell.marked());
            text.push('\0');
        }
        Self(text.into())
    }
}

impl<'a> Cell<'a> {
    /// The whole value, or a long one's start.
    pub fn start(self) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Long(about) => about.splitn(3, ' ').nth(2),
            Self::Null | Self::Unknown => None,
        }
    }

    /// The size of the whole value in bytes.
    pub fn size(self) -> u64 {
        match self {
            Self::Long(about) => {
                about.split(' ').nth(1).and_then(|it| it.parse().ok()).unwrap_or(0)
            }
            _ => self.start().map_or(0, |text| text.len() as u64),
        }
    }

    /// Whether the value could be written again from this.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Null | Self::Text(_))
    }

    /// The mark and the text, as the capture's queries print them.
    pub(super) fn marked(self) -> [&'a str; 2] {
        match self {
            Self::Null => ["", ""],
            Self::Text(text) => ["=", text],
            Self::Long(about) => ["#", about],
            Self::Unknown => ["?", ""],
        }
    }

    fn from_marked(text: &'a str) -> Self {
        match text.split_at_checked(1) {
            Some(("=", text)) => Self::Text(text),
            Some(("#", about)) => Self::Long(about),
            Some(_) => Self::Unknown,
            None => Self::Null,
        }
    }
}

impl Ctid {
    /// Reads Postgres's `(page,item)`.
    pub fn parse(text: &str) -> Option<Self> {
        let (page, item) = text.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
        Some(Self { page: page.parse().ok()?, item: item.parse().ok()? })
    }
}

impl fmt::Display for Ctid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{})", self.page, self.item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_gives_back_the_cells_that_it_was_made_of() {
        let cells = [
            Cell::Null,
            Cell::Text(""),
            Cell::Text("?é"),
            Cell::Long("ab 9 x y"),
            Cell::Unknown,
            Cell::Null,
        ];
        assert_eq!(Vec::from_iter(Row::from_iter(cells).cells()), cells);
        assert_eq!((cells[3].start(), cells[3].size()), (Some("x y"), 9));
    }
}
