//! `export`: a read that goes to a file. `exporting` does its work.

use crate::config::FreeSql;
use crate::db::Format;
use crate::tools::definition::{Definition, SqlAuthor, Work};
use crate::tools::schema;
use crate::tools::sql::statement;

pub const TOOL: Definition = Definition {
    name: "export",
    description: |limits| {
        format!(
            "Writes all rows of one read-only statement to a new file, and shows the first five. Limit: {:?}.",
            limits.timeout
        )
    },
    arguments: || {
        vec![
            statement::sql(),
            statement::params(),
            schema::optional("format", schema::one_of(&Format::NAMES)),
            schema::optional("name", schema::string("Of the file.")),
        ]
    },
    instruction: None,
    needs: FreeSql::Read,
    sql_author: SqlAuthor::Caller,
    work: Work::Export,
    after_refusal: |_, _| None,
    has_view: true,
    subject: statement::subject,
};
