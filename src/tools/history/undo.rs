//! `undo`: puts back what one committed call changed. `undoing` does its work.

use crate::config::FreeSql;
use crate::tools::definition::{Definition, SqlAuthor, Work};
use crate::tools::history::UNDO;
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
    work: Work::Undo,
    after_refusal: |_, _| None,
    has_view: true,
    subject: |_| None,
};
