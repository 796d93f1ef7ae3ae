//! The `LIMIT` and `OFFSET` of a table tool's read.

use crate::base::error::Result;
use crate::db::{Sql, Target};
use crate::tools::arguments;
use crate::tools::arguments::Arguments;

pub struct Page {
    rows: u32,
    pub offset: u64,
}

impl Page {
    pub fn new(target: &Target, arguments: &Arguments) -> Result<Self> {
        let offset = arguments.optional("offset", arguments::count)?.unwrap_or(0);
        Ok(Self { rows: target.limits.rows, offset })
    }

    pub fn end(&self, mut sql: Sql) -> Sql {
        // The row after the last shows that the result is cut.
        sql.text(" LIMIT ").number(u64::from(self.rows) + 1);
        if self.offset > 0 {
            sql.text(" OFFSET ").number(self.offset);
        }
        sql
    }

    /// `shown` is fewer than the page's rows after a cut at the byte cap.
    pub fn advice(&self, shown: u32) -> String {
        let next = self.offset.saturating_add(shown.into());
        format!("Narrow it with where, or repeat the call with offset {next}.")
    }
}
