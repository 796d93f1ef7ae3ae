//! `export`: a read that goes to a file. `exporting` does its work.

use crate::base::changes::Changes;
use crate::base::error::Result;
use crate::change::Transactor;
use crate::config::FreeSql;
use crate::db::Format;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Action, Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::jobs::exporting::Export;
use crate::tools::response::Response;
use crate::tools::schema;
use crate::tools::sql::statement;

pub const TOOL: Definition = Definition {
    name: "export",
    description: "Writes all rows of one read-only statement to a new file.",
    arguments: || {
        vec![
            statement::sql(),
            statement::params(),
            statement::settings(),
            schema::optional("format", schema::one_of(&Format::NAMES)),
            schema::optional("name", schema::string("Of the file.")),
        ]
    },
    instruction: None,
    needs: FreeSql::Read,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::GuardsItsStatements,
    work: Work::Action(Action {
        changes: Changes::Nothing,
        can_roll_back: false,
        is_job: true,
        run: |context, arguments, transactor| Box::pin(run(context, arguments, transactor)),
    }),
    after_refusal: |_, _| None,
    has_view: true,
    subject: statement::subject,
};

async fn run(
    context: &Context<'_>,
    arguments: &Arguments<'_>,
    transactor: &mut Transactor<'_>,
) -> Result<Response> {
    let export = Export::new(context, arguments)?;
    match Response::before_running(transactor, std::slice::from_ref(&export.statement))? {
        Some(proposal) => Ok(proposal),
        None => Ok(Response::Output(Box::new(export.run(context).await?))),
    }
}
