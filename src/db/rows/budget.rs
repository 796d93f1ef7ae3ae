//! How much of a result is kept.

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub max_rows: u32,
    pub max_bytes: usize,
}

impl Budget {
    /// The most that the server reads of the system catalogs for one answer.
    pub const CATALOGS: Self = Self { max_rows: u32::MAX, max_bytes: 256 << 20 };
}

/// Why more rows followed than were kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cut {
    Rows,
    /// `widest` is the index and size of the largest value seen, also in the row that did not fit.
    Bytes {
        widest: Option<(usize, usize)>,
    },
}
