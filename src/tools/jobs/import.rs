//! `import`: loads a file into a table. `importing` does its work.

use std::sync::Arc;

use adaptive_pg_wire::SqlState;
use encoding_rs::Encoding;
use tokio_util::sync::CancellationToken;

use crate::base::cancel::Cancel;
use crate::base::changes::Changes;
use crate::base::error::{Result, ToolError};
use crate::base::json::{Json, Kind};
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::change::Transactor;
use crate::config::FreeSql;
use crate::db::Write;
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::definition::{Action, Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::hints;
use crate::tools::importing::destination::Destination;
use crate::tools::importing::feed::Feed;
use crate::tools::importing::file::TableFile;
use crate::tools::importing::file::source::Source;
use crate::tools::importing::inference;
use crate::tools::importing::mapping::Mapping;
use crate::tools::importing::statements::{self, ON_CONFLICT};
use crate::tools::importing::survey::{self, Instructions, QUESTIONS};
use crate::tools::response::Response;
use crate::tools::schema;
use crate::tools::table::resolved::Table;
use crate::tools::table::shared_arguments;

pub const TOOL: Definition = Definition {
    name: "import",
    description: "Loads a CSV or JSON Lines file into a table, all or nothing.",
    arguments: || {
        let mut columns = schema::open_object();
        columns["description"] = "Header to column, or to null to leave it out.".into();
        let mut arguments = vec![
            schema::required(
                "file",
                schema::string("A name in the imports folder, or an export's path."),
            ),
            shared_arguments::table(),
            shared_arguments::schema(),
            schema::optional("columns", columns),
            schema::optional("create", schema::boolean("Make the table.")),
            schema::optional("on_conflict", schema::one_of(&ON_CONFLICT)),
        ];
        arguments.extend(
            QUESTIONS.map(|(name, answers)| schema::optional(name, schema::one_of(&answers))),
        );
        arguments.extend([
            schema::optional("encoding", schema::string("If not Unicode.")),
            schema::no_undo(),
        ]);
        arguments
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
    subject: Table::subject,
};

async fn run(
    context: &Context<'_>,
    arguments: &Arguments<'_>,
    transactor: &mut Transactor<'_>,
) -> Result<Response> {
    let (feed, write) = plan(context, arguments).await.map_err(ToolError::unapplied)?;
    let planned = transactor.plan(write);
    match transactor.run(&planned).await {
        Ok(mut outcome) => {
            let (rows, effect) = (feed.survey.rows, &mut outcome.effect);
            let skipped = rows.saturating_sub(effect.rows_affected);
            outcome.skipped = (skipped > 0).then_some(skipped);
            effect.remarks.extend((rows == 0).then(|| "The file has a header and no rows.".into()));
            effect.remarks.extend(feed.survey.remarks.iter().cloned());
            let mut response = Response::of(context, transactor, outcome).await;
            if let Response::Proposal(proposal) = &mut response {
                let name = quoted(&arguments.required("file", arguments::text)?);
                proposal.remarks.push(format!("The rows come from the file {name}."));
            }
            Ok(response)
        }
        Err(error) => Err(advise(context, feed, error).await),
    }
}

async fn plan(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<(Arc<Feed>, Write)> {
    let name = arguments.required("file", arguments::text)?;
    let creates = arguments.optional("create", arguments::flag)? == Some(true);
    let on_conflict =
        arguments.optional("on_conflict", |it| arguments::choice(it, &ON_CONFLICT))?;
    let on_conflict = on_conflict.unwrap_or(ON_CONFLICT[0]);
    let [date_order, decimal] = QUESTIONS.map(|(key, answers)| {
        arguments.optional(key, |it| Ok(arguments::choice(it, &answers)? == answers[1]))
    });
    // The reading stops once this call no longer waits for it.
    let stop = CancellationToken::new().drop_guard();
    let instructions = Instructions {
        mapping: arguments.optional("columns", mapping)?.unwrap_or_default(),
        answers: [date_order?, decimal?],
        // Rows that are skipped do not count.
        most_rows: if on_conflict == "skip" && !creates {
            u64::MAX
        } else {
            context.target.limits.scratch_rows()
        },
        cancel: Cancel::by(stop.token().clone()),
    };
    let source = Source::find(context, &name, arguments.optional("encoding", encoding)?)?;
    let mut destination = match creates {
        true => new_table(context, arguments)?,
        false => {
            Destination::of(context, &Box::pin(Table::find(context, arguments)).await?).await?
        }
    };
    context.target.announce("Checking the file");
    let reading = tokio::task::spawn_blocking(move || {
        let file = TableFile::new(source, &instructions.mapping.known(&destination.columns))?;
        if creates {
            destination.columns = inference::columns(&file, &instructions)?;
        }
        let survey = survey::survey(&file, &destination, &instructions)?;
        Ok::<_, ToolError>(Arc::new(Feed { file, destination, survey }))
    });
    let feed = context.target.computing(reading).await?;
    let feed = feed.map_err(|_| ToolError::internal("reading the file panicked"))??;
    let write = statements::write(&feed, creates, on_conflict, format!("import {name}"))?;
    Ok((feed, write))
}

fn new_table(context: &Context, arguments: &Arguments) -> Result<Destination> {
    if !context.toolbox.has("execute_ddl") || context.verified.free_sql_refusal.is_some() {
        let why = "create needs the tool execute_ddl, which you cannot use here. Import into a table that is there.";
        return Err(
            ToolError::refused(Refusal::ChangesStructure, why).with(|it| it.has_advice = true)
        );
    }
    let (schema, table) = (
        arguments.optional("schema", arguments::name)?,
        arguments.required("table", arguments::name)?,
    );
    Ok(Destination { name: schema.into_iter().chain([table]).collect(), ..Destination::default() })
}

fn mapping(value: Json) -> Result<Mapping> {
    let entry = |(header, column): (String, Json)| {
        Ok((header, (column.kind() != Kind::Null).then(|| arguments::text(column)).transpose()?))
    };
    arguments::object(value, |object| object.into_iter().map(entry).collect()).map(Mapping)
}

fn encoding(value: Json) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(arguments::text(value)?.as_bytes()).ok_or_else(|| {
        arguments::expected("the name of an encoding, such as windows-1252, shift_jis or utf-16le")
    })
}

async fn advise(context: &Context<'_>, feed: Arc<Feed>, error: ToolError) -> ToolError {
    let asked = error.clone();
    let place =
        context.target.computing(tokio::task::spawn_blocking(move || feed.place_of(&asked)));
    let error = hints::with_choices(context, error).await;
    let error = match place.await {
        Ok(Ok(Some(place))) => error.about(&place),
        _ => error,
    };
    match error.sqlstate {
        SqlState::UNIQUE_VIOLATION => {
            error.and("on_conflict can skip such rows, or update them by their key.")
        }
        SqlState::CARDINALITY_VIOLATION => error.and("The file has one key twice."),
        SqlState::DUPLICATE_TABLE => error.and("To load into that table, leave create out."),
        _ => error,
    }
}
