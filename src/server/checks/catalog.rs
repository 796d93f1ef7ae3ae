//! Has Postgres prepare and plan each catalog statement. None is run.

use std::collections::HashMap;

use adaptive_pg_wire::SqlState;
use serde_json::Value;

use super::finding::Finding;
use super::login;
use super::results::CheckResults;
use super::settings::CheckSettings;
use crate::base::error::{Category, Result, ToolError};
use crate::base::limits::Limits;
use crate::config::CatalogTool;
use crate::db::{Sql, Target};
use crate::schema::database::{Database, Verified};
use crate::schema::generic_plan;
use crate::tools::{PARAMETER_TYPES, enum_item};

/// The base types that have been looked up so far. The tools of a catalog share a handful of types.
type TypeNames = HashMap<u32, String>;

/// A plan is one value, which the cap on an agent's results must not cut off.
const PLAN_BYTES: usize = 16 << 20;

pub async fn check_all(
    database: &Database,
    rules: &CheckSettings,
    reached: &[String],
    checked: &mut CheckResults,
) {
    let (mut writers, mut type_names) = (Vec::new(), TypeNames::new());
    for tool in &rules.catalog {
        let is_here = tool.databases.iter().any(|name| name == database.name());
        let Some(pool) =
            database.pool(&tool.login).filter(|_| is_here && reached.contains(&tool.login))
        else {
            continue;
        };
        let at = |line| {
            let (CatalogTool { name, login, .. }, file) = (tool, &tool.source.file);
            format!(
                "tool {name} ({file}, line {line}) on database {}, login {login}",
                database.name()
            )
        };
        let subject = at(tool.source.line);
        let (limits, deadline) = login::limits(rules);
        let target = Target::own(pool, Limits { bytes: PLAN_BYTES, ..limits }, &deadline);
        let types = match parameter_types(tool, &target, &mut type_names).await {
            Ok(types) => types,
            Err(error) => {
                checked.fail_tool(&at(line_of(&error, tool)), "its statement does not fit", error);
                continue;
            }
        };
        // Parsing checks no grant, and a custom plan would fold the NULLs and drop the subqueries and
        // function calls whose grants matter.
        let statement = Sql::verbatim(tool.sql.clone(), Vec::new());
        match target.read(generic_plan::of(statement, &types, "ANALYZE false, FORMAT JSON")).await {
            Ok(_) if tool.writes => writers.push(tool.name.as_str()),
            Ok(returned) => {
                if serde_json::from_slice(&returned.rows.into_json()).is_ok_and(|plan| changes_or_locks(&plan)) {
                    checked.report(
                        &subject,
                        "it changes or locks rows, so every call fails under mode: read. Set mode: write.",
                    );
                }
            }
            // It has prepared, so this is a command that PREPARE does not take, such as CALL.
            Err(error) if error.sqlstate == SqlState::SYNTAX_ERROR => checked.report(
                &subject,
                "EXPLAIN cannot plan this kind of statement, so its grants show only on a real call. \
                 Transaction control, COPY and DDL are refused on every call.",
            ),
            Err(error) if error.sqlstate == SqlState::INSUFFICIENT_PRIVILEGE => checked.fail_tool(&subject, "a grant is missing", error),
            Err(error) => checked.fail_tool(&subject, "its statement cannot be planned", error),
        }
        checked.verified.parameter_types.insert(tool.name.clone(), types);
    }
    if !writers.is_empty() {
        let text = "EXPLAIN does not see grants needed by triggers, function bodies and sequences. Try once";
        checked.report(
            &format!("database {}", database.name()),
            format!("{text}: {}.", writers.join(", ")),
        );
    }
}

/// Refuses each tool whose parameters have other types on one database than on another.
pub fn differing_types(catalog: &[CatalogTool], databases: &[(&str, &Verified)]) -> Vec<Finding> {
    let disagreement = |tool: &CatalogTool| {
        let mut seen = databases.iter().filter_map(|(database, verified)| {
            Some((database, verified.parameter_types.get(&tool.name)?))
        });
        let (first, types) = seen.next()?;
        let (second, other) = seen.find(|(_, other)| *other != types)?;
        let index = types.iter().zip(other).position(|(a, b)| a != b)?;
        Some(Finding::CatalogRefusal(format!(
            "tool {} ({}, line {}): parameter {} is {} on database {first} but {} on database {second}. Cast it in the statement.",
            tool.name,
            tool.source.file,
            tool.source.line,
            tool.params[index].name,
            types[index],
            other[index]
        )))
    };
    catalog.iter().filter_map(disagreement).collect()
}

/// Parsing it alone also proves that it is one statement.
async fn parameter_types(
    tool: &CatalogTool,
    target: &Target<'_>,
    known: &mut TypeNames,
) -> Result<Vec<String>> {
    let oids = target.parameter_types(&tool.sql).await.map_err(for_its_author)?;
    if oids.len() != tool.params.len() {
        let counts =
            format!("it takes {} parameters, and params lists {}", oids.len(), tool.params.len());
        return Err(ToolError::invalid(format!("{counts}. List one for each of $1, $2, …")));
    }
    if !oids.iter().all(|oid| known.contains_key(oid)) {
        let names = generic_plan::base_types(target, &oids).await?;
        known.extend(oids.iter().copied().zip(names));
    }
    let types = Vec::from_iter(oids.iter().filter_map(|oid| known.get(oid).cloned()));
    for ((parameter, name), number) in tool.params.iter().zip(&types).zip(1..) {
        let mut allowed = parameter.allowed.iter().flatten();
        let kind = PARAMETER_TYPES.iter().find(|(known, ..)| known == name).map(|entry| entry.1);
        let is_bounded = parameter.minimum.is_some() || parameter.maximum.is_some();
        let problem = if kind.is_none() {
            format!("which is not allowed. Cast it from text, as in ${number}::text::{name}")
        } else if allowed.any(|item| enum_item(name, item).is_none()) {
            "and a value in its enum has not. Correct the enum, with numbers and booleans as in JSON".into()
        } else if is_bounded && !matches!(kind, Some("integer" | "number")) {
            "and minimum and maximum fit only a number. Remove them, or cast it".into()
        } else {
            continue;
        };
        let parameter = &parameter.name;
        return Err(ToolError::invalid(format!(
            "parameter {parameter} has the type {name}, {problem}."
        )));
    }
    Ok(types)
}

/// The line of the file at which parsing failed, or else the statement's first.
fn line_of(error: &ToolError, tool: &CatalogTool) -> usize {
    let before = tool.sql.chars().take(error.position.unwrap_or(0).saturating_sub(1) as usize);
    tool.source.line + before.filter(|&character| character == '\n').count()
}

/// The usual advice on a syntax error is meant for an agent, not for someone who edits a file.
fn for_its_author(error: ToolError) -> ToolError {
    match error.category {
        Category::QueryRejected if error.sqlstate == SqlState::SYNTAX_ERROR => {
            ToolError::invalid("it is a script. Give each statement its own -- name: line.")
        }
        _ if error.message.contains('\u{a0}') => {
            error.and("Replace its no-break spaces with ordinary ones.")
        }
        _ if error.sqlstate == SqlState::SYNTAX_ERROR => error
            .and("A statement is one SQL statement, with no psql syntax such as \\set or :name."),
        _ => error,
    }
}

fn changes_or_locks(plan: &Value) -> bool {
    match plan {
        Value::Array(parts) => parts.iter().any(changes_or_locks),
        Value::Object(node) => node.iter().any(|(key, value)| match key.as_str() {
            "Node Type" => value == "ModifyTable" || value == "LockRows",
            "Plan" | "Plans" => changes_or_locks(value),
            _ => false,
        }),
        // JSON that is very deep, or holds a very long number, arrives as its text.
        Value::String(text) => {
            serde_json::from_slice(text.as_bytes()).is_ok_and(|plan| changes_or_locks(&plan))
        }
        _ => false,
    }
}
