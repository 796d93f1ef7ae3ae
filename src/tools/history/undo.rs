//! `undo`: puts back what one committed call changed. `call/commit.rs` checks it before it commits.

use crate::base::error::{Category, ToolError};
use crate::config::FreeSql;
use crate::tools::definition::{Definition, SqlAuthor, Work, Writing};
use crate::tools::history::UNDO;
use crate::tools::history::undoing::Undoing;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: UNDO,
    description: |limits| {
        let purpose = "Puts back what a committed write changed, whole or not at all. It refuses if a row has changed since.";
        schema::listing_description(purpose, limits)
    },
    arguments: || {
        vec![
            schema::required("id", schema::string("The write's `undo`.")),
            schema::optional("accept", schema::strings("Columns that a trigger may change.")),
            schema::optional("remove", schema::strings("Tables to remove triggers' rows from.")),
        ]
    },
    instruction: None,
    needs: FreeSql::Off,
    sql_author: SqlAuthor::Server,
    work: Work::WriteRows(Writing {
        plan: |context, arguments| Box::pin(async { Undoing::new(context, arguments)?.write() }),
        advise: |_, _, error| Box::pin(async { without_values(error) }),
    }),
    after_refusal: |_, _| None,
    subject: |_| None,
};

/// The detail of Postgres's error quotes a row, which here is one that the caller may not be allowed
/// to read. So does the message for a value that no longer fits its column.
fn without_values(error: ToolError) -> ToolError {
    if error.category != Category::QueryFailed {
        return error;
    }
    let said = error.message.split(". Detail: ").next().and_then(|text| text.split(": \"").next());
    let said = said.unwrap_or_default();
    let message = format!("cannot undo, since Postgres refuses to put the rows back: {said}.");
    ToolError { message, ..error }
}
