//! `list_writes`: the caller's own committed writes, the newest first.

use crate::base::error::Result;
use crate::config::FreeSql;
use crate::db::Rows;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, Work};
use crate::tools::discover::paging::{cursor, next_cursor};
use crate::tools::history::LIST_WRITES;
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: LIST_WRITES,
    description: |limits| {
        schema::listing_description(
            "Lists your writes with their ids for undo, newest first.",
            limits,
        )
    },
    arguments: || vec![schema::cursor()],
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    subject: |_| None,
};

const PAGE: u32 = 100;
const COLUMNS: [(&str, &str); 5] = [
    ("id", "text"),
    ("time", "timestamptz"),
    ("tool", "text"),
    ("summary", "text"),
    ("undoable", "bool"),
];

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let last: Option<u64> = cursor(arguments)?;
    let mut records = context.records.of(context.permit.principal(), context.permit.database());
    records.retain(|(number, _)| last.is_none_or(|last| *number < last));
    let rows = records
        .iter()
        .map(|(_, it)| (&it.id, &it.time, &it.source.tool, &it.summary, it.is_undoable()));
    let page = Rows::new(PAGE, context.target.limits.bytes);
    let mut output = Output::made(&COLUMNS, page, rows, "Pass nextCursor as cursor for more.");
    let last =
        records.get(output.row_count.saturating_sub(1) as usize).filter(|_| output.truncated);
    output.next_cursor = last.map(|(number, _)| next_cursor(number));
    Ok(output)
}
