//! Turns a statement's values into the text that Postgres expects for each.
//!
//! Most values are bound as they came. A list, a string that holds a list, and a number such as
//! `3.0` depend on the parameter's type, which takes a round trip to learn.

use std::borrow::Cow;

use crate::base::error::ToolError;
use crate::base::json::{Json, Kind};
use crate::db::fault::Fault;
use crate::db::pipeline::{self, Values};
use crate::db::rows::types::Input;
use crate::db::session::exchange::Exchange;
use crate::db::session::reply;
use crate::db::sql::{Param, Sql};
use crate::db::sql::{array_text, whole_number};

/// A statement's values, ready to bind.
pub struct Bound<'s> {
    pub values: Values<'s>,
    /// The numbers of the parameters where a string such as `["a","b"]` is bound as one value.
    /// That is right for storing it, and a slip in `NOT IN ($1)`, which then matches every row.
    pub lists_as_text: Vec<usize>,
}

/// Whether any value of `sql` depends on its parameter's type.
pub fn needs_types(sql: &Sql) -> bool {
    sql.params().iter().any(|param| depends_on_type(param, sql))
}

fn depends_on_type(param: &Param, sql: &Sql) -> bool {
    match param {
        Param::Null => false,
        Param::List(_) => true,
        Param::Text(text) => {
            sql.is_free() && (packed_list(text).is_some() || whole_number(text).is_some())
        }
    }
}

/// The list that a client has sent as a string of its JSON.
fn packed_list(text: &str) -> Option<Json<'_>> {
    let json = text.trim_start().starts_with('[').then(|| Json::parse(text.as_bytes()).ok())??;
    (json.kind() == Kind::List).then_some(json)
}

/// Asks Postgres for the parameters' types if they matter, and binds by them.
pub async fn values<'s>(exchange: &mut Exchange<'_>, sql: &'s Sql) -> Result<Bound<'s>, Fault> {
    let mut expected = Vec::new();
    if needs_types(sql) {
        expected = parameter_types(exchange, sql.as_str()).await?;
    }
    values_for(exchange, sql, &expected).await
}

/// Queues a statement of our own with its values. Only an error in its reply matters.
pub async fn send(exchange: &mut Exchange<'_>, sql: &Sql) -> Result<(), Fault> {
    let values = values(exchange, sql).await?.values;
    pipeline::send_with(exchange.outbox(), sql.as_str(), &pipeline::borrowed(&values));
    Ok(())
}

/// Asks for the types of a statement's parameters, in a round trip. The statement is not run.
pub async fn parameter_types(exchange: &mut Exchange<'_>, sql: &str) -> Result<Vec<u32>, Fault> {
    let types = reply::parameter_types(exchange, sql)?;
    exchange.opened().await?;
    types.read(exchange).await
}

/// `expected` are the OIDs of the parameters' types. It may be empty unless [`needs_types`].
pub async fn values_for<'s>(
    exchange: &mut Exchange<'_>,
    sql: &'s Sql,
    expected: &[u32],
) -> Result<Bound<'s>, Fault> {
    let typed = expected.iter().zip(sql.params());
    let typed = typed.filter(|(_, param)| depends_on_type(param, sql));
    exchange.learn_types(typed.map(|(&oid, _)| oid).collect()).await?;
    let mut bound = Bound { values: Vec::new(), lists_as_text: Vec::new() };
    let mut has_null_item = false;
    for (index, param) in sql.params().iter().enumerate() {
        let input = expected.get(index).and_then(|&oid| exchange.target.pool.types.input(oid));
        let (text, list): (&str, _) = match param {
            Param::Null => {
                bound.values.push(None);
                continue;
            }
            Param::Text(text) => (text, packed_list(text).filter(|_| sql.is_free())),
            Param::List(list) => (list.get(), Some(Json::borrow(list))),
        };
        let is_text = matches!(param, Param::Text(_));
        bound.values.push(Some(match (list, input) {
            (Some(list), Some(Input::Array(array))) => {
                has_null_item |= text.contains("null");
                array_text(list, array, 1)?.into()
            }
            (Some(_), Some(Input::Single)) if is_text => {
                bound.lists_as_text.push(index + 1);
                text.into()
            }
            (Some(_), Some(Input::Single | Input::Integer)) if sql.is_verbatim() => {
                return Err(list_for_single(index + 1).into());
            }
            (None, Some(Input::Integer)) => whole_number(text).map_or(text.into(), Cow::from),
            _ => text.into(),
        }));
    }
    if has_null_item {
        // Where a login has turned `array_nulls` off, a null item would be stored as the text `NULL`.
        pipeline::send(exchange.outbox(), "SET LOCAL array_nulls = on");
    }
    Ok(bound)
}

fn list_for_single(number: usize) -> ToolError {
    ToolError::invalid(format!(
        "${number} is a list, where the statement takes one value. To match a list, write \
         = ANY(${number}) or <> ALL(${number}), not IN. To store its JSON as text, send a string."
    ))
}

/// How to say either meaning of a parameter in [`Bound::lists_as_text`].
pub fn either_meaning(number: usize) -> String {
    format!(
        "${number} looks like a list, but the statement takes it as one text. To match a list, \
         write = ANY(${number}) or <> ALL(${number}), not IN. To mean that one text, write \
         ${number}::json::text."
    )
}
