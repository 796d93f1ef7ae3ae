//! `execute_batch`: several statements of the caller's, as one write.

use crate::base::error::Result;
use crate::base::refusal::Refusal;
use crate::config::FreeSql;
use crate::db::{Intent, Write};
use crate::tools::arguments::Arguments;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work, Writing};
use crate::tools::sql::statement;
use crate::tools::toolbox::Toolbox;

pub const TOOL: Definition = Definition {
    name: "execute_batch",
    description: "Runs statements that change rows, all or nothing. Returns the last one's rows.",
    arguments: statement::list_or_script,
    instruction: None,
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::WriteRows(Writing {
        plan: |_, arguments| Box::pin(async { plan(arguments) }),
        advise: |context, write, error| Box::pin(statement::advise_write(context, write, error)),
    }),
    after_refusal,
    has_view: true,
    subject: statement::list_subject,
};

fn plan(arguments: &Arguments) -> Result<Write> {
    Ok(Write::new(statement::read_list(arguments)?, Intent::Rows))
}

fn after_refusal(refusal: Refusal, toolbox: &Toolbox) -> Option<String> {
    match refusal {
        Refusal::TwoStatements => Some("Give each statement an item of its own.".into()),
        Refusal::ChangesStructure => {
            toolbox.offer("To change structure and rows together", &["migrate"])
        }
        _ => None,
    }
}
