//! `migrate`: changes of structure and of rows, as one write.

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::config::FreeSql;
use crate::db::{Intent, Write};
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Definition, Instruction, SqlAuthor, TenantGuard, Work, Writing};
use crate::tools::importing::file::source::Source;
use crate::tools::schema;
use crate::tools::sql::script::cut_script;
use crate::tools::sql::statement;

/// A script is held in memory, and goes into the audit log.
const LARGEST_FILE: u64 = 16 << 20;

pub const TOOL: Definition = Definition {
    name: "migrate",
    description: "Runs DDL and changes of rows together, all or nothing, and reports each step's \
        locks.",
    arguments: || {
        let file = schema::optional("file", schema::string("A script in the imports folder."));
        statement::list_or_script().into_iter().chain([file]).collect()
    },
    instruction: Some(Instruction {
        rank: 80,
        line: "Dry-run a migration first: its note says which steps would block others.",
    }),
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Migration(Writing {
        plan: |context, arguments| Box::pin(plan(context, arguments)),
        advise: |context, write, error| Box::pin(statement::advise_write(context, write, error)),
    }),
    after_refusal: |refusal, _| match refusal {
        Refusal::TwoStatements => Some("Give each statement an item of its own.".into()),
        Refusal::TransactionControl => Some("Leave that statement out.".into()),
        _ => None,
    },
    has_view: true,
    subject: statement::list_subject,
};

async fn plan(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Write> {
    let Some(name) = arguments.optional("file", arguments::text)? else {
        return Ok(Write::new(statement::read_list(arguments)?, Intent::Migration));
    };
    if arguments.get("script").or(arguments.get("statements")).is_some() {
        return Err(ToolError::invalid("give only one of file, script and statements."));
    }
    let source = Source::find(context, &name, None)?;
    if source.bytes() > LARGEST_FILE {
        let why = format!("file: a script may have at most {} MB. Split it.", LARGEST_FILE >> 20);
        return Err(ToolError::invalid(why));
    }
    let reading = tokio::task::spawn_blocking(move || {
        let mut text = source.open()?;
        let statements = cut_script(&text.read_whole()?)?;
        Ok(Write { input: Some(text.digest()), ..Write::new(statements, Intent::Migration) })
    });
    reading.await.map_err(|_| ToolError::internal("reading the file panicked"))?
}
