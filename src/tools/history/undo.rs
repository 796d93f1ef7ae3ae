//! `undo`: puts back what one committed call changed.

use crate::base::changes::Changes;
use crate::base::error::Result;
use crate::base::error::ToolError;
use crate::change::Transactor;
use crate::change::undo::{self, request::UndoRequest};
use crate::config::FreeSql;
use crate::tools::arguments;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Action, Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::output;
use crate::tools::response::Response;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "undo",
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
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Action(Action {
        changes: Changes::Rows,
        can_roll_back: true,
        is_job: false,
        output_schema: || output::write_schema(Changes::Rows, &[]),
        run: |context, arguments, transactor| Box::pin(run(context, arguments, transactor)),
    }),
    after_refusal: |_, _| None,
    has_view: true,
    subject: |_| None,
};

async fn run(
    context: &Context<'_>,
    arguments: &Arguments<'_>,
    transactor: &mut Transactor<'_>,
) -> Result<Response> {
    let id = arguments.required("id", arguments::text)?;
    let accept = arguments.items("accept", arguments::text)?;
    let remove = arguments.get("remove").map(|_| arguments.items("remove", arguments::text));
    let request = UndoRequest::find(&context.journal(), &id, accept, remove.transpose()?).await;
    let undone = async { undo::run(transactor, &request.map_err(ToolError::unapplied)?).await };
    let outcome = undone.await.map_err(|error| error.with(|it| it.is_of_undo = true))?;
    Ok(Response::of(context, transactor, outcome).await)
}
