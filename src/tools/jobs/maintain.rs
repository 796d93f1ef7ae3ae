//! `maintain`: what cannot run in a transaction. `indexes` writes its commands.

use crate::base::changes::Changes;
use crate::base::error::Result;
use crate::base::error::ToolError;
use crate::base::refusal::Refusal;
use crate::change::Transactor;
use crate::config::FreeSql;
use crate::db::{Effect, Job, Maintained, Rows, Target};
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Action, Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::jobs::indexes;
use crate::tools::jobs::indexes::ACTIONS;
use crate::tools::output::Output;
use crate::tools::response::Response;
use crate::tools::response::script;
use crate::tools::schema;
use crate::tools::table::resolved::Table;

pub const TOOL: Definition = Definition {
    name: "maintain",
    description: "Builds, drops or rebuilds an index without blocking; vacuums, analyzes, repacks.",
    arguments: || {
        vec![
            schema::required("action", schema::one_of(&ACTIONS)),
            schema::optional("table", schema::text()),
            schema::optional("index", schema::text()),
            schema::optional("schema", schema::text()),
            schema::optional(
                "definition",
                schema::string("What follows the table's name, as in: (lower(email)) WHERE active"),
            ),
            schema::optional("unique", schema::flag()),
        ]
    },
    instruction: None,
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Action(Action {
        changes: Changes::Structure,
        can_roll_back: false,
        is_job: true,
        run: |context, arguments, transactor| Box::pin(run(context, arguments, transactor)),
    }),
    after_refusal: |refusal, toolbox| {
        let purpose = "To build it without CONCURRENTLY, which blocks writes meanwhile";
        (refusal == Refusal::UnguardedFunction).then(|| toolbox.offer_job(purpose, "migrate"))
    },
    has_view: true,
    subject: Table::subject,
};

async fn run(
    context: &Context<'_>,
    arguments: &Arguments<'_>,
    transactor: &mut Transactor<'_>,
) -> Result<Response> {
    let maintenance = indexes::plan(context, arguments).await?;
    let commands = maintenance.commands();
    if let Some(proposal) = Response::before_running(transactor, &commands)? {
        return Ok(proposal);
    }
    transactor.audit.note_sql(script(&commands));
    transactor.audit.log_committing().await.map_err(ToolError::unapplied)?;
    let job = Job::new(context.target.pool);
    let Maintained { commands, notices } =
        Target { job: Some(&job), ..context.target }.maintain(&maintenance).await?;
    let limits = context.target.limits;
    let (rows, commands) =
        (Rows::new(limits.rows, limits.bytes), commands.iter().map(|sql| [sql.as_str()]));
    let output =
        Output::made(&[("command", "text")], rows, commands, "All of the commands have run.");
    Ok(Response::Output(Box::new(output.of_write(Effect { notices, ..Effect::default() }, false))))
}
