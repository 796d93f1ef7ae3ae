//! `execute_bulk`: an update or delete of many rows, in short transactions.

use crate::base::changes::Changes;
use crate::base::error::Result;
use crate::change::Transactor;
use crate::config::FreeSql;
use crate::db::{Job, Target};
use crate::schema::DatabaseContext;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Action, Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::jobs::bulk::ACTIONS;
use crate::tools::jobs::bulk::Bulk;
use crate::tools::jobs::{bulk_batches, resuming, unfinished};
use crate::tools::response::Response;
use crate::tools::schema;
use crate::tools::table::resolved::Table;
use crate::tools::table::shared_arguments;

pub const TOOL: Definition = Definition {
    name: "execute_bulk",
    description: "Updates or deletes many rows of a table with a key, committing in batches. If \
        it stops early, repeat it with its nextCursor.",
    arguments: || {
        vec![
            shared_arguments::table(),
            schema::required("action", schema::one_of(&ACTIONS)),
            schema::required("where", schema::string("An SQL condition.")),
            schema::optional("set", schema::string("For update, SQL such as: a = b + 1, c = NULL")),
            shared_arguments::schema(),
            schema::cursor(),
            schema::no_undo(),
        ]
    },
    instruction: None,
    needs: FreeSql::ReadWrite,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::ListsOpenTables,
    work: Work::Action(Action {
        changes: Changes::Rows,
        can_roll_back: true,
        is_job: true,
        run: |context, arguments, transactor| Box::pin(run(context, arguments, transactor)),
    }),
    after_refusal: |_, _| None,
    has_view: true,
    subject: Table::subject,
};

async fn run(
    context: &Context<'_>,
    arguments: &Arguments<'_>,
    transactor: &mut Transactor<'_>,
) -> Result<Response> {
    let (journal, commits) = (context.journal(), transactor.mode.commits());
    let job = Job::new(context.target.pool);
    let target = Target { job: Some(&job), ..context.target };
    // A timeout that is stored in Postgres shortens a deadline, and is meant for each transaction alone.
    let deadline = target.deadline.clone();
    let db = DatabaseContext { target: Target { deadline: &deadline, ..target }, ..context.db };
    let bulk = Bulk::new(&Context { db, ..*context }, arguments).await?;
    transactor.audit.note_sql(bulk.as_one().as_str().into());
    let mut opened = resuming::open(transactor, &bulk, arguments).await?;
    let (id, is_new, _lock) = (opened.name.clone(), opened.is_new, opened.lock.take());
    // A call that goes on repeats the first one, whose expect_rows has been met and was about all rows.
    if resuming::resumes(arguments) {
        transactor.expected_rows = None;
    }
    let outcome = async {
        let deadline = target.deadline.for_next_statement();
        let start = opened.start(&Target { deadline: &deadline, ..target }, &bulk).await?;
        let table = context.resolved_table.get().unwrap_or_default();
        bulk_batches::run(transactor, target, &bulk, table, start).await
    };
    let outcome = outcome.await;
    if is_new || commits && outcome.is_ok() {
        unfinished::note_return(&journal, &id).await;
    }
    Ok(Response::of(context, transactor, outcome?).await)
}
