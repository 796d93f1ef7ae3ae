//! `list_writes`: the caller's own committed writes, the newest first, or the rows of one.

use crate::base::error::Result;
use crate::change::journal::Journal;
use crate::change::journal::records::{self, PROCESS, Part, State, WriteId};
use crate::change::show::listed::{self, Details};
use crate::change::show::stored::{self, Position, StoredRow};
use crate::config::FreeSql;
use crate::db::Rows;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::paging::{cursor, next_cursor};
use crate::tools::output::Output;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "list_writes",
    description: "Lists your writes with their ids for undo, newest first.",
    arguments: || {
        vec![
            schema::optional("id", schema::string("Lists this write's whole diff.")),
            schema::cursor(),
        ]
    },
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
const COLUMNS: [(&str, &str); 7] = [
    ("id", "text"),
    ("time", "timestamptz"),
    ("tool", "text"),
    ("summary", "text"),
    ("undoable", "bool"),
    ("other_process", "bool"),
    ("detail", "text"),
];
const DIFF_COLUMNS: [(&str, &str); 6] = [
    ("schema", "text"),
    ("table", "text"),
    ("op", "text"),
    ("key", "json"),
    ("before", "json"),
    ("after", "json"),
];
const ADVICE: &str = "Pass nextCursor as cursor for more.";

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    match arguments.optional("id", arguments::text)? {
        Some(id) => diff_page(context, &id, cursor(arguments)?).await,
        None => writes_page(context, cursor(arguments)?).await,
    }
}

async fn diff_page(context: &Context<'_>, id: &str, last: Option<Position>) -> Result<Output> {
    // One row more shows that another page follows.
    let stored = stored::rows(&context.journal(), id, last, PAGE as usize + 1).await?;
    let cells = stored.rows.iter().map(|StoredRow { schema, table, diff, .. }| {
        let (op, key, before, after) = diff.cells();
        (schema, table, op, key, before, after)
    });
    let page = Rows::new(PAGE, context.target.limits.bytes);
    let mut output = Output::made(&DIFF_COLUMNS, page, cells, ADVICE);
    let last = stored.rows.get(output.row_count.saturating_sub(1) as usize);
    if let Some(last) = last.filter(|_| output.truncated) {
        output.next_cursor = Some(next_cursor(last.position));
        // The cursor passes over a row that fits on no page, or none after it could be reached.
        if output.row_count == 0 {
            output.add_note(format!("One row of {} is too large, and is left out.", last.table));
        }
    }
    stored.remarks.into_iter().for_each(|remark| output.add_note(remark));
    Ok(output)
}

async fn writes_page(context: &Context<'_>, last: Option<String>) -> Result<Output> {
    let journal = &context.journal();
    let mut writes = records::list(journal).await?;
    writes.retain(|(name, _)| last.as_ref().is_none_or(|last| name.position() < *last));
    let (mut entries, mut details) = (Vec::new(), Details::default());
    for (name, parts) in &writes {
        entries.extend(entry(journal, name, parts, &mut details).await);
        // One row more shows that another page follows.
        if entries.len() > PAGE as usize {
            break;
        }
    }
    let (mut details, remark) = details.finish(&journal.db).await;
    let rows = entries.iter().map(|it| {
        let id = &it.name.id;
        (id, &it.time, &it.tool, &it.summary, it.is_undoable, it.is_of_other, details.remove(id))
    });
    let page = Rows::new(PAGE, context.target.limits.bytes);
    let mut output = Output::made(&COLUMNS, page, rows, ADVICE);
    let last =
        entries.get(output.row_count.saturating_sub(1) as usize).filter(|_| output.truncated);
    output.next_cursor = last.map(|it| next_cursor(it.name.position()));
    remark.into_iter().for_each(|remark| output.add_note(remark.into()));
    Ok(output)
}

/// A write in the list. Of one whose record cannot be read, only the name is known.
struct Entry<'w> {
    name: &'w WriteId,
    time: Option<String>,
    tool: Option<String>,
    summary: String,
    is_undoable: bool,
    /// Another process has made it.
    is_of_other: Option<bool>,
}

/// The last part that has committed speaks for the whole write.
async fn entry<'w>(
    journal: &Journal<'_>,
    name: &'w WriteId,
    parts: &[Part],
    details: &mut Details,
) -> Option<Entry<'w>> {
    let (mut last, mut has_rest) = (None, false);
    for part in parts {
        let state = part.state(journal).await;
        last = last.or(Some(part)
            .filter(|_| !matches!(state, State::Absent | State::Doubtful | State::Forgotten)));
        has_rest = matches!(state, State::Committed(_));
        if has_rest {
            break;
        }
    }
    let last = last?;
    Some(match last.header(journal).await {
        Ok(header) if journal.is_elsewhere(&header) => return None,
        Ok(header) => {
            details.add(journal, last, &header).await;
            Entry {
                name,
                summary: listed::summary(&header, journal.db.permit.tables()),
                is_undoable: header.undoable && has_rest,
                is_of_other: Some(header.process.as_ref() != Some(&PROCESS)),
                time: Some(header.time),
                tool: Some(header.tool),
            }
        }
        Err(error) => Entry {
            name,
            time: None,
            tool: None,
            summary: error.message.clone(),
            is_undoable: false,
            is_of_other: None,
        },
    })
}
