//! `list_writes`: the caller's own committed writes, the newest first.

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::change::journal::records::{self, PROCESS, Part, State, WriteId};
use crate::config::FreeSql;
use crate::db::Rows;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::paging::{cursor, next_cursor};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "list_writes",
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
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    has_view: true,
    subject: |_| None,
};

const PAGE: u32 = 100;
const COLUMNS: [(&str, &str); 6] = [
    ("id", "text"),
    ("time", "timestamptz"),
    ("tool", "text"),
    ("summary", "text"),
    ("undoable", "bool"),
    ("other_process", "bool"),
];

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let last: Option<String> = cursor(arguments)?;
    let mut writes = records::list(&context.journal()).await?;
    writes.retain(|(name, _)| last.as_ref().is_none_or(|last| name.position() < *last));
    let mut rows = Vec::new();
    for (name, parts) in &writes {
        rows.extend(row(context, name, parts).await.map(|row| (name, row)));
        // One row more shows that another page follows.
        if rows.len() > PAGE as usize {
            break;
        }
    }
    let page = Rows::new(PAGE, context.target.limits.bytes);
    let advice = "Pass nextCursor as cursor for more.";
    let mut output = Output::made(&COLUMNS, page, rows.iter().map(|(_, row)| row), advice);
    let last = rows.get(output.row_count.saturating_sub(1) as usize).filter(|_| output.truncated);
    output.next_cursor = last.map(|(name, _)| next_cursor(name.position()));
    Ok(output)
}

/// The last part that has committed speaks for the whole write.
async fn row(context: &Context<'_>, name: &WriteId, parts: &[Part]) -> Option<Value> {
    let (mut last, mut has_rest) = (None, false);
    for part in parts {
        let state = part.state(&context.journal()).await;
        last = last.or(Some(part).filter(|_| !matches!(state, State::Absent | State::Doubtful)));
        has_rest = matches!(state, State::Committed(_));
        if has_rest {
            break;
        }
    }
    Some(match last?.header(&context.journal()).await {
        Ok(it) => {
            let cursor =
                it.cursor.map(|cursor| format!("; nextCursor: {cursor}")).unwrap_or_default();
            let is_other = it.process.as_ref() != Some(&PROCESS);
            json!([
                name.id,
                it.time,
                it.tool,
                it.summary + &cursor,
                it.undoable && has_rest,
                is_other
            ])
        }
        Err(error) => json!([name.id, null, null, error.message, false, null]),
    })
}
