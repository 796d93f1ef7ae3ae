//! `maintain`: what cannot run in a transaction. `indexes` writes its commands.

use crate::base::refusal::Refusal;
use crate::config::FreeSql;
use crate::tools::definition::{Definition, SqlAuthor, Work};
use crate::tools::jobs::indexes::ACTIONS;
use crate::tools::schema;
use crate::tools::table::resolved::Table;

pub const TOOL: Definition = Definition {
    name: "maintain",
    description: |limits| {
        format!(
            "Builds, drops or rebuilds an index without blocking, or vacuums or analyzes. Limit: {:?}.",
            limits.timeout
        )
    },
    arguments: || {
        vec![
            schema::required("action", schema::one_of(&ACTIONS)),
            schema::optional("table", schema::string("Its name alone.")),
            schema::optional("index", schema::string("Its name alone.")),
            schema::optional("schema", schema::string("Default: by search_path.")),
            schema::optional(
                "definition",
                schema::string("What follows the table's name, as in: (lower(email)) WHERE active"),
            ),
            schema::optional("unique", schema::boolean("For create_index.")),
        ]
    },
    instruction: None,
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    work: Work::Maintenance,
    after_refusal: |refusal, toolbox| {
        let purpose = "To build it without CONCURRENTLY, which blocks writes meanwhile";
        (refusal == Refusal::UnguardedFunction).then(|| toolbox.offer_job(purpose, "migrate"))
    },
    has_view: true,
    subject: Table::subject,
};
