//! What the free SQL tools share: the arguments `sql`, `params`, `statements` and `script`, and advice on errors.

use adaptive_pg_wire::SqlState;
use serde_json::json;

use crate::base::error::{Result, ToolError};
use crate::base::json::{Json, Kind};
use crate::base::refusal::Refusal;
use crate::db::{CallSettings, Param, Read, Returned, Sql, Write};
use crate::tools::arguments::Arguments;
use crate::tools::context::Context;
use crate::tools::definition::Subject;
use crate::tools::discover::hints;
use crate::tools::discover::lookup::nearest_tables;
use crate::tools::schema::Argument;
use crate::tools::sql::beyond_tools;
use crate::tools::sql::script::cut_script;
use crate::tools::{arguments, schema};

pub const USE_SETTINGS: &str =
    r#"To set something for a statement, pass settings, as in {"work_mem": "64MB"}."#;

pub fn sql() -> Argument {
    schema::required("sql", schema::text())
}

pub fn params() -> Argument {
    schema::optional("params", schema::strings("For $1, $2, …"))
}

pub fn settings() -> Argument {
    let mut object = schema::open_object();
    object["description"] = "As SET LOCAL.".into();
    schema::optional("settings", object)
}

pub fn read_settings(context: &Context, arguments: &Arguments) -> Result<CallSettings> {
    // Claims such as `request.jwt.claims` are JSON, which a caller may well send as an object.
    let setting = |(name, value): (String, Json)| match value.kind() {
        Kind::Object | Kind::List => Ok((name, value.text().into())),
        _ => Ok((name, arguments::text(value)?)),
    };
    let settings = arguments.optional("settings", |value| {
        let settings = arguments::object(value, |all| all.into_iter().map(setting).collect())?;
        CallSettings::new(&context.target, settings)
    });
    Ok(settings?.unwrap_or_default())
}

pub fn read(arguments: &Arguments) -> Result<Sql> {
    let text = arguments.required("sql", arguments::text)?;
    Ok(Sql::free(text, arguments.items("params", Param::from_json)?))
}

pub fn subject(arguments: &Arguments) -> Option<Subject> {
    arguments::text(arguments.get("sql")?).ok().map(Subject::Sql)
}

const MAX_BATCH: usize = 1000;

/// A call has one of these two.
pub fn list_or_script() -> Vec<Argument> {
    let item = json!({"sql": schema::text(), "params": schema::texts()});
    vec![
        schema::optional("statements", schema::records(item, &["sql"])),
        schema::optional("script", schema::string("A SQL file's text, or give statements.")),
    ]
}

pub fn read_list(arguments: &Arguments) -> Result<Vec<Sql>> {
    match (arguments.optional("script", arguments::text)?, arguments.get("statements")) {
        (Some(script), None) => cut_script(&script),
        (None, Some(_)) => read_items(arguments),
        (Some(_), Some(_)) => Err(ToolError::invalid("give script or statements, not both.")),
        (None, None) => {
            Err(ToolError::invalid("script or statements is required, and may not be empty."))
        }
    }
}

fn read_items(arguments: &Arguments) -> Result<Vec<Sql>> {
    let statements = arguments.some_items("statements", |item| {
        arguments::record(item, &["sql", "params"], |mut keys| {
            keys.drop_empty(|key| key == "params");
            read(&keys)
        })
    })?;
    if statements.len() > MAX_BATCH {
        return Err(ToolError::invalid(format!("statements: expected at most {MAX_BATCH}.")));
    }
    Ok(statements)
}

pub fn list_subject(arguments: &Arguments) -> Option<Subject> {
    if let Some(script) = arguments.get("script") {
        return arguments::text(script).ok().map(Subject::Sql);
    }
    let statements = read_items(arguments).ok()?;
    Some(Subject::Sql(statements.iter().map(Sql::as_str).collect::<Vec<_>>().join(";\n")))
}

/// Runs a read, and adds advice to its error.
pub async fn query(context: &Context<'_>, read: Read) -> Result<Returned> {
    let statement = [read.statement.clone()];
    match context.target.read(read).await {
        Ok(returned) => Ok(returned),
        Err(error) => Err(Box::pin(advise_read(context, &statement, error)).await),
    }
}

pub async fn advise_read(
    context: &Context<'_>,
    statement: &[Sql; 1],
    error: ToolError,
) -> ToolError {
    let sets = statement[0].keywords().first().is_some_and(|word| word == "SET");
    match error.refusal {
        Some(Refusal::TwoStatements) if sets => error.and(USE_SETTINGS),
        _ => advise(context, statement, error).await,
    }
}

pub async fn advise_write(context: &Context<'_>, write: &Write, error: ToolError) -> ToolError {
    advise(context, &write.statements, error).await
}

pub async fn advise(context: &Context<'_>, statements: &[Sql], error: ToolError) -> ToolError {
    let has_params = statements.iter().any(|sql| !sql.params().is_empty());
    const SEARCH: &str = "search_schema finds tables and shows their columns.";
    let error = beyond_tools::advise(context, statements, error);
    match error.sqlstate {
        SqlState::UNDEFINED_TABLE => {
            let name = error.message.split('"').nth(1).unwrap_or_default();
            match Box::pin(nearest_tables(context, name)).await {
                Some(nearest) => error.and(&nearest).and(SEARCH),
                None => error.and(SEARCH),
            }
        }
        SqlState::UNDEFINED_COLUMN => {
            hints::with_columns(context, statements, error).await.and(SEARCH)
        }
        SqlState::OBJECT_IN_USE if error.message.contains("trigger") => error.and(
            "An earlier change of rows has deferred its checks. Run them first with SET CONSTRAINTS \
             ALL IMMEDIATE, directly before this statement and in the same migration or block.",
        ),
        SqlState::UNSAFE_NEW_ENUM_VALUE => error.and(
            "A call is one transaction, whatever COMMIT it has. Add the value in one call, and use it in the next.",
        ),
        SqlState::PROTOCOL_VIOLATION => error.and("params needs one value for each of $1, $2, …"),
        SqlState::SYNTAX_ERROR if has_params => {
            error.and("The placeholders for params are $1, $2, …")
        }
        SqlState::INVALID_TEXT_REPRESENTATION
            if has_params && error.message.contains("array literal") =>
        {
            error.and(r#"Give an array as a list, or as text like {"a","b"}."#)
        }
        _ => hints::with_choices(context, error).await,
    }
}
