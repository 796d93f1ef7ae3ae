//! The sink that keeps rows of short texts without nulls, such as the keys of a million rows.

use adaptive_pg_wire::Column;

use super::budget::Budget;
use super::sink::Sink;

/// Each value is followed by a zero byte, which no text of Postgres's holds.
#[derive(Default)]
pub struct Keys(pub Vec<u8>);

impl Keys {
    pub const BUDGET: Budget = Budget { max_rows: u32::MAX, max_bytes: 1 << 30 };
}

impl Sink for Keys {
    fn bytes_for_rows(&self, max_bytes: usize, _: &[Column]) -> usize {
        max_bytes
    }

    fn size(&self) -> usize {
        self.0.len()
    }

    fn begin_row(&mut self, _: u32) {}

    fn value(&mut self, _: u32, _: usize, _: u32, text: Option<&[u8]>) {
        self.0.extend_from_slice(text.unwrap_or_default());
        self.0.push(0);
    }

    fn end_row(&mut self) {}

    fn drop_row(&mut self, _: u32, size: usize) {
        self.0.truncate(size);
    }

    fn is_utf8(&self) -> bool {
        str::from_utf8(&self.0).is_ok()
    }
}
