//! `execute_ddl`: one statement of the caller's that changes structure.

use crate::base::error::Result;
use crate::base::refusal::Refusal;
use crate::config::FreeSql;
use crate::db::{Intent, Write};
use crate::tools::arguments::Arguments;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work, Writing};
use crate::tools::sql::statement;
use crate::tools::toolbox::Toolbox;

pub const TOOL: Definition = Definition {
    name: "execute_ddl",
    description: "Runs and commits one DDL statement or TRUNCATE.",
    arguments: || vec![statement::sql()],
    instruction: None,
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::WriteStructure(Writing {
        plan: |_, arguments| Box::pin(async { plan(arguments) }),
        advise: |context, write, error| Box::pin(statement::advise_write(context, write, error)),
    }),
    after_refusal,
    has_view: true,
    subject: statement::subject,
};

fn plan(arguments: &Arguments) -> Result<Write> {
    Ok(Write::new(vec![statement::read(arguments)?], Intent::Structure))
}

fn after_refusal(refusal: Refusal, toolbox: &Toolbox) -> Option<String> {
    const PURPOSE: &str = "To apply several changes of structure together";
    matches!(refusal, Refusal::TwoStatements | Refusal::TransactionControl).then(|| {
        let block = || format!("{PURPOSE}, put them into one block: DO $$ BEGIN …; …; END $$.");
        toolbox.offer(PURPOSE, &["migrate"]).unwrap_or_else(block)
    })
}
