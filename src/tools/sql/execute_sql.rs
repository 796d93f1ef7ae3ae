//! `execute_sql`: one statement of the caller's that changes rows.

use crate::base::error::Result;
use crate::base::refusal::Refusal;
use crate::config::FreeSql;
use crate::db::{Intent, Write};
use crate::tools::arguments::Arguments;
use crate::tools::definition::{Definition, Instruction, SqlAuthor, TenantGuard, Work, Writing};
use crate::tools::sql::statement;
use crate::tools::toolbox::Toolbox;

pub const TOOL: Definition = Definition {
    name: "execute_sql",
    description: "Runs and commits one statement that changes rows, not structure.",
    arguments: || vec![statement::sql(), statement::params()],
    instruction: Some(Instruction {
        rank: 60,
        line: "Each call is its own transaction, and no session state survives it.",
    }),
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::WriteRows(Writing {
        plan: |_, arguments| Box::pin(async { plan(arguments) }),
        advise: |context, write, error| Box::pin(statement::advise_write(context, write, error)),
    }),
    after_refusal,
    has_view: true,
    subject: statement::subject,
};

fn plan(arguments: &Arguments) -> Result<Write> {
    Ok(Write::new(vec![statement::read(arguments)?], Intent::Rows))
}

fn after_refusal(refusal: Refusal, toolbox: &Toolbox) -> Option<String> {
    match refusal {
        Refusal::TwoStatements | Refusal::TransactionControl => {
            toolbox.offer("To change rows with several statements together", &["execute_batch"])
        }
        _ => None,
    }
}
