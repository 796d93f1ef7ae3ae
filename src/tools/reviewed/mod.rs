//! The catalog's statements as tools: typed input schemas, and the constraints behind them.

use std::cmp::Ordering;

use serde_json::{Value, json};

use crate::base::decimal::Decimal;
use crate::base::error::{Result, ToolError};
use crate::base::json::{Json, Kind};
use crate::base::refusal::Refusal;
use crate::config::{CatalogTool, Parameter};
use crate::db::{Intent, Param, Sql, Write};
use crate::tools::arguments::{self, Arguments, expected};
use crate::tools::context::Context;
use crate::tools::output::Output;
use crate::tools::schema::Argument;

/// The types that a parameter may have, each with its type in JSON Schema and a hint of its form.
pub const PARAMETER_TYPES: [(&str, &str, &str); 16] = [
    ("bool", "boolean", ""),
    ("int2", "integer", ""),
    ("int4", "integer", ""),
    ("int8", "integer", ""),
    ("float4", "number", ""),
    ("float8", "number", ""),
    ("numeric", "number", ""),
    ("text", "string", ""),
    ("varchar", "string", ""),
    ("bpchar", "string", ""),
    ("uuid", "string", " (a UUID)"),
    ("date", "string", " (YYYY-MM-DD)"),
    ("timestamp", "string", " (ISO 8601, no zone)"),
    ("timestamptz", "string", " (ISO 8601)"),
    ("json", "string", " (JSON)"),
    ("jsonb", "string", " (JSON)"),
];

pub fn arguments(tool: &CatalogTool, types: Option<&[String]>) -> Vec<Argument> {
    let argument = |(index, parameter): (usize, &Parameter)| {
        let type_name = types.map_or("text", |types| &types[index]);
        let (kind, hint) = form(type_name);
        let description = format!("{}{hint}", parameter.description.trim_end());
        let allowed = parameter.allowed.iter().flatten();
        let allowed: Vec<_> = allowed.filter_map(|text| enum_item(type_name, text)).collect();
        let mut schema = json!({
            "type": kind,
            "description": description,
            "enum": parameter.allowed.is_some().then_some(allowed),
            "pattern": parameter.pattern.as_ref().map(|pattern| pattern.as_str()),
            "minimum": parameter.minimum,
            "maximum": parameter.maximum,
            "maxLength": parameter.max_length,
        });
        schema
            .as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|_, value| !value.is_null()));
        Argument { name: parameter.name.clone(), is_required: parameter.required, schema }
    };
    tool.params.iter().enumerate().filter(|(_, it)| it.from.is_none()).map(argument).collect()
}

pub async fn read(
    tool: &CatalogTool,
    context: &Context<'_>,
    arguments: &Arguments<'_>,
) -> Result<Output> {
    let rows = context.target.read(statement(tool, context, arguments)?).await?;
    Ok(Output::of(&context.target, rows, "Narrow it with the tool's arguments.").await)
}

pub fn plan(tool: &CatalogTool, context: &Context, arguments: &Arguments) -> Result<Write> {
    let statements = vec![statement(tool, context, arguments)?];
    Ok(Write::new(statements, Intent::Rows))
}

fn statement(tool: &CatalogTool, context: &Context, arguments: &Arguments) -> Result<Sql> {
    let types = &context.verified.parameter_types[&tool.name];
    let bind = |(parameter, type_name): (&Parameter, &String)| {
        if let Some(name) = &parameter.from {
            return from_context(context, name, parameter, type_name);
        }
        let read = |value| checked(parameter, type_name, value);
        Ok(Param::from(match parameter.required {
            true => Some(arguments.required(&parameter.name, read)?),
            false => arguments.optional(&parameter.name, read)?,
        }))
    };
    let params = tool.params.iter().zip(types).map(bind).collect::<Result<_>>()?;
    Ok(Sql::verbatim(tool.sql.clone(), params))
}

fn from_context(
    context: &Context,
    name: &str,
    parameter: &Parameter,
    type_name: &str,
) -> Result<Param> {
    let refused = |why: &str| {
        ToolError::refused(
            Refusal::NoContext,
            format!("this tool takes {name} from the caller's context, {why}"),
        )
    };
    let value = context.permit.principal().context().iter().find(|(known, _)| known == name);
    let (_, value) = value
        .ok_or_else(|| refused("and yours has none. The operator can add it in access.yaml."))?;
    let json = serde_json::value::to_raw_value(value).expect("a string is JSON");
    let text = checked(parameter, type_name, Json::borrow(&json));
    text.map(Param::Text)
        .map_err(|error| refused(&format!("where it does not fit: {}", error.message)))
}

/// The text to bind, if it meets the parameter's type and constraints.
fn checked(parameter: &Parameter, type_name: &str, value: Json) -> Result<String> {
    let (kind, _) = form(type_name);
    let text = match kind {
        "boolean" => arguments::flag(value)?.to_string(),
        "integer" => {
            number(value)?.integer().ok_or_else(|| expected("a whole number"))?.to_string()
        }
        "number" => number(value).and_then(|_| arguments::text(value))?,
        _ if type_name.starts_with("json") && value.kind() != Kind::String => value.text().into(),
        _ => arguments::text(value)?,
    };
    if let Some(allowed) = &parameter.allowed {
        let same_number =
            |known| kind != "string" && compare(&text, known) == Some(Ordering::Equal);
        if !allowed.iter().any(|known| *known == text || same_number(known)) {
            return Err(expected(&format!("one of {}", allowed.join(", "))));
        }
    }
    let bounds = [
        (&parameter.minimum, Ordering::Less, "at least"),
        (&parameter.maximum, Ordering::Greater, "at most"),
    ];
    for (bound, beyond, words) in bounds {
        if let Some(bound) = bound
            && compare(&text, &bound.to_string()).is_none_or(|order| order == beyond)
        {
            return Err(expected(&format!("a number of {words} {bound}")));
        }
    }
    if let Some(most) = parameter.max_length.filter(|most| text.chars().count() > *most) {
        return Err(expected(&format!("at most {most} characters")));
    }
    match &parameter.pattern {
        Some(pattern) if !pattern.is_match(&text) => {
            Err(expected(&format!("a match of {pattern}")))
        }
        _ => Ok(text),
    }
}

fn form(type_name: &str) -> (&'static str, &'static str) {
    let found = PARAMETER_TYPES.iter().find(|(name, ..)| *name == type_name);
    found.map_or(("string", ""), |&(_, kind, hint)| (kind, hint))
}

fn number(value: Json) -> Result<Decimal> {
    arguments::text(value)
        .ok()
        .and_then(|text| Decimal::parse(&text))
        .ok_or_else(|| expected("a number"))
}

fn compare(left: &str, right: &str) -> Option<Ordering> {
    Some(Decimal::parse(left)?.cmp(&Decimal::parse(right)?))
}

/// An `enum` item in the schema's type, if it has one.
pub fn enum_item(type_name: &str, text: &str) -> Option<Value> {
    let fits = match form(type_name).0 {
        "boolean" => Value::is_boolean,
        "integer" => Value::is_i64,
        "number" => Value::is_number,
        _ => return Some(text.into()),
    };
    serde_json::from_str(text).ok().filter(fits)
}
