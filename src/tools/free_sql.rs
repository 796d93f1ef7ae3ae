//! The tools that take the caller's own SQL. It goes to Postgres whole and is never looked at.

use adaptive_pg_wire::SqlState;

use super::arguments::{self, Arguments};
use super::discover::lookup::{extension_schema, nearest_tables};
use super::{Context, Output};
use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::db::{Param, Read, Returned, Sql};

const MAX_BATCH: usize = 1000;
/// Fails as a number, for a statement that HypoPG would pass over with a warning.
const NO_INDEX: &str = "apm_no_index";

pub async fn query(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let returned = run(context, statement(arguments)?.into()).await?;
    let is_command = returned.rows.columns.is_empty();
    let advice = "Select less, aggregate, or page from the start with LIMIT, OFFSET and an ORDER BY \
                  that ends in a unique key.";
    let output = Output::of(&context.target, returned, advice).await;
    Ok(if is_command {
        output.or_note("A read is rolled back, so nothing that this statement did or set remains.")
    } else {
        output
    })
}

pub async fn explain(context: &Context<'_>, arguments: &Arguments<'_>) -> Result<Output> {
    let analyze = arguments.optional("analyze", arguments::flag)?.unwrap_or(false);
    let indexes = arguments.items("indexes", arguments::text)?;
    // With options in parentheses, the caller's text cannot add any. HypoPG would take
    // `ANALYZE false` for `ANALYZE`, and hide its indexes.
    let command = if analyze { "EXPLAIN (ANALYZE, BUFFERS) " } else { "EXPLAIN (COSTS) " };
    let mut read = Read::from(statement(arguments)?.behind(command));
    if !indexes.is_empty() {
        if analyze {
            return Err(ToolError::invalid(
                "analyze runs the statement, which cannot use hypothetical indexes. Leave one out.",
            ));
        }
        suppose(context, &indexes, &mut read).await?;
    }
    let mut returned = run(context, read).await?;
    returned.rows.columns.iter_mut().for_each(|column| column.name = "plan".into());
    Ok(Output::of(&context.target, returned, "Explain a part of the statement.").await)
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
    (read.before, read.after) = (vec![create], Some(reset));
    Ok(())
}

async fn run(context: &Context<'_>, read: Read) -> Result<Returned> {
    let has_params = !read.statement.params().is_empty();
    match context.target.read(read).await {
        Ok(returned) => Ok(returned),
        Err(error) => Err(advise(context, has_params, error).await),
    }
}

pub fn statement(arguments: &Arguments) -> Result<Sql> {
    let text = arguments.required("sql", arguments::text)?;
    Ok(Sql::free(text, arguments.items("params", Param::from_json)?))
}

pub fn batch(arguments: &Arguments) -> Result<Vec<Sql>> {
    let statements = arguments.some_items("statements", |item| {
        arguments::record(item, &["sql", "params"], |mut keys| {
            keys.drop_empty(|key| key == "params");
            statement(&keys)
        })
    })?;
    if statements.len() > MAX_BATCH {
        return Err(ToolError::invalid(format!("statements: expected at most {MAX_BATCH}.")));
    }
    Ok(statements)
}

/// The SQL in a call's arguments, if any.
pub fn text_in(arguments: &Arguments) -> Option<String> {
    match arguments.get("sql") {
        Some(sql) => arguments::text(sql).ok(),
        None => {
            Some(batch(arguments).ok()?.iter().map(Sql::as_str).collect::<Vec<_>>().join(";\n"))
        }
    }
}

pub async fn advise(context: &Context<'_>, has_params: bool, error: ToolError) -> ToolError {
    const SEARCH: &str = "search_schema finds tables and shows their columns.";
    match error.sqlstate {
        SqlState::UNDEFINED_TABLE => {
            let name = error.message.split('"').nth(1).unwrap_or_default();
            match Box::pin(nearest_tables(context, name)).await {
                Some(nearest) => error.and(&nearest).and(SEARCH),
                None => error.and(SEARCH),
            }
        }
        SqlState::UNDEFINED_COLUMN => error.and(SEARCH),
        SqlState::PROTOCOL_VIOLATION => error.and("params needs one value for each of $1, $2, …"),
        SqlState::SYNTAX_ERROR if has_params => {
            error.and("The placeholders for params are $1, $2, …")
        }
        SqlState::INVALID_TEXT_REPRESENTATION if error.message.contains(NO_INDEX) => {
            ToolError::invalid("indexes: expected a CREATE INDEX statement in each item.")
        }
        SqlState::INVALID_TEXT_REPRESENTATION
            if has_params && error.message.contains("array literal") =>
        {
            error.and(r#"Give an array as a list, or as text like {"a","b"}."#)
        }
        _ => error,
    }
}
