//! `undo`: puts back what committed calls have changed.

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
use crate::tools::response::Response;
use crate::tools::schema;

pub const TOOL: Definition = Definition {
    name: "undo",
    description: "Takes committed writes back, all or none. It never overwrites later work.",
    arguments: || {
        vec![
            schema::optional("id", schema::string("The write's `undo`.")),
            schema::optional("ids", schema::strings("Several, in any order.")),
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
        is_job: true,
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
    let mut ids = arguments.items("ids", arguments::text)?;
    match (arguments.optional("id", arguments::text)?, ids.is_empty()) {
        (Some(id), true) => ids.push(id),
        (None, false) => {}
        _ => return Err(ToolError::invalid("give either id or ids.")),
    }
    let [accept, remove] = ["accept", "remove"].map(|key| arguments.items(key, arguments::text));
    let request = UndoRequest::find(&context.journal(), &ids, accept?, remove?).await;
    let undone = async { undo::run(transactor, &request.map_err(ToolError::unapplied)?).await };
    let outcome = undone.await.map_err(|error| error.with(|it| it.is_of_undo = true))?;
    Ok(Response::of(context, transactor, outcome).await)
}
