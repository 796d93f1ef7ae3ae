//! `explain`: the plan of a statement, also with indexes that do not exist yet.

use adaptive_pg_wire::SqlState;

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::config::FreeSql;
use crate::db::{Form, Param, Read, Returned, Sql};
use crate::schema::generic_plan;
use crate::schema::plans::faults;
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::{Definition, SqlAuthor, TenantGuard, Work};
use crate::tools::discover::lookup::extension_schema;
use crate::tools::output::Output;
use crate::tools::sql::{plan_notes, statement};
use crate::tools::{arguments, schema};

pub const TOOL: Definition = Definition {
    name: "explain",
    description: "Shows the plan of one read-only statement, given without EXPLAIN.",
    arguments: || {
        let indexes = "CREATE INDEX statements to try (HypoPG).";
        vec![
            statement::sql(),
            statement::params(),
            schema::optional("analyze", schema::boolean("Run it.")),
            schema::optional("indexes", schema::strings(indexes)),
            statement::settings(),
        ]
    },
    instruction: None,
    needs: FreeSql::Read,
    sql_author: SqlAuthor::Caller,
    tenant_guard: TenantGuard::GuardsItsStatements,
    work: Work::Read(|context, arguments| Box::pin(run(context, arguments))),
    after_refusal: |_, _| None,
    has_view: true,
    subject: statement::subject,
};

/// With options in parentheses, the caller's text cannot add any. HypoPG would take
/// `ANALYZE false` for `ANALYZE`, and hide its indexes.
const ESTIMATE: &str = "EXPLAIN (COSTS) ";
const ANALYZE: &str = "EXPLAIN (ANALYZE, BUFFERS) ";

const GENERIC: &str = "This is the generic plan, for any values. Pass params for the plan of some.";

/// Fails as a number, for a statement that HypoPG would pass over with a warning.
const NO_INDEX: &str = "apm_no_index";

async fn run(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let analyze = arguments.optional("analyze", arguments::flag)?.unwrap_or(false);
    let indexes = arguments.items("indexes", arguments::text)?;
    if analyze && !indexes.is_empty() {
        return Err(ToolError::invalid(
            "analyze runs the statement, which cannot use hypothetical indexes. Leave one out.",
        ));
    }
    if analyze && !context.permit.principal().context().is_empty() {
        return Err(ToolError::invalid(
            "analyze would count the rows of other tenants, so a caller with a context gets only the estimate. Leave it out.",
        ));
    }
    let statement = statement::read(arguments)?;
    let settings = statement::read_settings(context, arguments)?;
    let plan = async |mut read: Read| {
        read.settings = settings.clone();
        if !indexes.is_empty() {
            suppose(context, &indexes, &mut read).await?;
        }
        statement::query(context, read).await.map_err(name_the_index_fault)
    };
    let behind = |command: &str, form| {
        let runs = (command == ANALYZE).then(|| statement.clone());
        Read { form, runs, ..statement.clone().behind(command).into() }
    };
    let mut returned = match plan(behind(ESTIMATE, Form::AsWritten)).await {
        // This is how Postgres says that placeholders have no values.
        Err(error)
            if error.sqlstate == SqlState::PROTOCOL_VIOLATION
                && statement.params().is_empty()
                && !analyze =>
        {
            let oids = context.target.parameter_types(statement.as_str()).await?;
            let types = generic_plan::base_types(&context.target, &oids).await?;
            let mut generic = plan(generic_plan::of(statement.clone(), &types, "COSTS")).await?;
            generic.report.remarks.push(GENERIC.into());
            generic
        }
        Err(error) => return Err(error),
        // `query_sql` puts its cap around a query as a `LIMIT`, which changes the plan only where
        // the planner expects more rows than that.
        Ok(estimate) => match context.target.limits.rows {
            cap if faults::expected_rows(&lines(&estimate))
                .is_some_and(|rows| rows > f64::from(cap)) =>
            {
                let command = if analyze { ANALYZE } else { ESTIMATE };
                let mut limited = plan(behind(command, Form::Limited)).await?;
                let remark = format!("query_sql stops after {cap} rows, so its plan has a Limit.");
                limited.report.remarks.push(remark);
                limited
            }
            _ if analyze => plan(behind(ANALYZE, Form::AsWritten)).await?,
            _ => estimate,
        },
    };
    let lines = lines(&returned);
    returned.report.remarks.extend(plan_notes::faults(context, &lines));
    // The advice would be for another plan than the one that is shown.
    if indexes.is_empty() && settings.is_empty() {
        returned
            .report
            .remarks
            .extend(Box::pin(plan_notes::indexes(context, &statement, &lines)).await);
    }
    returned.rows.columns.iter_mut().for_each(|column| column.name = "plan".into());
    Ok(Output::of(&context.target, returned, "Explain a part of the statement.").await)
}

fn lines(plan: &Returned) -> Vec<String> {
    let rows = serde_json::from_slice::<Vec<(String,)>>(&[plan.rows.sink.written(), b"]"].concat());
    rows.into_iter().flatten().map(|(line,)| line).collect()
}

/// Hypothetical indexes live in the backend, through rollbacks and resets, until they are removed.
async fn suppose(context: &Context<'_>, indexes: &[String], read: &mut Read) -> Result<()> {
    let schema = extension_schema(context, "hypopg").await?.ok_or_else(|| {
        ToolError::refused(
            Refusal::MissingExtension,
            "indexes needs HypoPG, which this database lacks. Leave indexes out, or ask for \
             CREATE EXTENSION hypopg.",
        )
    })?;
    let mut create = Sql::new("SELECT pg_catalog.concat('");
    create.text(NO_INDEX).text("', statement)::pg_catalog.int4 FROM pg_catalog.unnest(");
    create.bind(Param::array(indexes));
    create.text("::pg_catalog.text[]) statement WHERE NOT EXISTS (SELECT FROM ");
    create.ident(&schema).text(".hypopg_create_index(statement))");
    let mut reset = Sql::new("SELECT ");
    reset.ident(&schema).text(".hypopg_reset()");
    read.before.insert(0, create);
    read.after = Some(reset);
    Ok(())
}

fn name_the_index_fault(error: ToolError) -> ToolError {
    match error.sqlstate {
        SqlState::INVALID_TEXT_REPRESENTATION if error.message.contains(NO_INDEX) => {
            ToolError::invalid("indexes: expected a CREATE INDEX statement in each item.")
        }
        _ => error,
    }
}
