//! `execute_bulk`: an update or delete of many rows, in short transactions. `call/bulk.rs` runs it.

use crate::config::FreeSql;
use crate::tools::definition::{Definition, SqlAuthor, Work};
use crate::tools::jobs::bulk::ACTIONS;
use crate::tools::schema;
use crate::tools::table::resolved::Table;
use crate::tools::table::shared_arguments;

pub const TOOL: Definition = Definition {
    name: "execute_bulk",
    description: |limits| {
        format!(
            "Updates or deletes many rows of a table with a key, committing in batches. If the result has nextCursor, it \
             stopped early: repeat the call with that cursor. Limits: {} rows, {:?}.",
            limits.bulk_rows, limits.timeout
        )
    },
    arguments: || {
        vec![
            shared_arguments::table(),
            schema::required("action", schema::one_of(&ACTIONS)),
            schema::required("where", schema::string("An SQL condition.")),
            schema::optional("set", schema::string("For update, SQL such as: a = b + 1, c = NULL")),
            shared_arguments::schema(),
            schema::cursor(),
        ]
    },
    instruction: None,
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    work: Work::Bulk,
    after_refusal: |_, _| None,
    has_view: true,
    subject: Table::subject,
};
