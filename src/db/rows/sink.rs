//! What a format has to offer so that rows can be read into it.

use adaptive_pg_wire::Column;

use crate::base::error::Result;

/// Where the values of a result go. The reader is generic over its sink, so that a value costs no
/// dynamic dispatch, and it lends each value straight from the socket buffer.
///
/// For each row the reader calls `begin_row`, `value` for each column, and `end_row`. Only then is
/// it known whether the row fits the budget. If not, `drop_row` follows, and nothing after that.
pub trait Sink {
    /// How much of `max_bytes` is left for rows, once the rest of the format has what it needs.
    fn bytes_for_rows(&self, max_bytes: usize, columns: &[Column]) -> usize;
    /// The reader calls this once, before the rows.
    fn describe(&mut self, _columns: &[Column]) {}
    /// The bytes that have been written so far.
    fn size(&self) -> usize;
    /// `row` counts from 0.
    fn begin_row(&mut self, row: u32);
    /// `text` is the value as Postgres printed it, or `None` for NULL.
    fn value(&mut self, row: u32, column: usize, type_oid: u32, text: Option<&[u8]>);
    fn end_row(&mut self);
    /// Takes back the last row, before which the sink had this `size`.
    fn drop_row(&mut self, row: u32, size: usize);
    /// Whether all that has been written is UTF-8.
    fn is_utf8(&self) -> bool;

    /// Whether the sink has to [`Sink::spill`] before more rows are read. The reader asks between rows.
    fn is_full(&self) -> bool {
        false
    }

    /// Passes on the bytes that the sink holds, for example to a file.
    fn spill(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}
