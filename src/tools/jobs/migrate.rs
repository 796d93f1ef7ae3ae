//! `migrate`: changes of structure and of rows, as one write.

use crate::base::refusal::Refusal;
use crate::config::FreeSql;
use crate::db::{Intent, Write};
use crate::tools::definition::{Definition, Instruction, SqlAuthor, TenantGuard, Work, Writing};
use crate::tools::schema;
use crate::tools::sql::statement;

pub const TOOL: Definition = Definition {
    name: "migrate",
    description: |limits| {
        let purpose = format!(
            "Runs DDL and changes of rows together, all or nothing, and reports each step's locks. Refused if it \
             destroys the data of over {} rows or blocks another session for {:?}.",
            limits.drop_rows(),
            limits.blocking
        );
        schema::write_description(&purpose, limits)
    },
    arguments: statement::list_or_script,
    instruction: Some(Instruction {
        rank: 80,
        line: "Dry-run a migration first: its note says which steps would block others.",
    }),
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Migration(Writing {
        plan: |_, arguments| {
            Box::pin(async { Ok(Write::new(statement::read_list(arguments)?, Intent::Migration)) })
        },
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
