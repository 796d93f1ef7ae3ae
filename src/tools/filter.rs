//! The `where` argument of the table tools.

use super::arguments::{self, Arguments, expected};
use crate::db::{Ident, Param, Sql};
use crate::error::{Result, ToolError};
use crate::json::{Json, Kind};

pub const OPERATORS: [&str; 12] =
    ["=", "<>", "<", "<=", ">", ">=", "in", "not in", "is null", "is not null", "like", "ilike"];

/// A longer list is bound as one array, since a statement takes only so many values. That cannot
/// be the only way: there is no array of arrays.
const LONG_LIST: usize = 1000;

pub struct Condition {
    pub column: Ident,
    operator: &'static str,
    values: Vec<Operand>,
}

struct Operand {
    text: String,
    /// It is bound as `jsonb`. As text it would differ from every row, and widen a `<>`.
    is_object: bool,
}

pub fn condition(value: Json) -> Result<Condition> {
    arguments::record(value, &["column", "op", "value", "values"], |mut keys| {
        let column = keys.required("column", arguments::name)?;
        let operator = keys.required("op", |op| match op.string().as_deref() {
            Some("!=") => Ok("<>"),
            _ => arguments::choice(op, &OPERATORS),
        })?;
        let compares = !matches!(operator, "in" | "not in" | "is null" | "is not null");
        keys.drop_empty(|key| key == "values" || !compares);
        Ok(Condition { column, operator, values: operands(operator, &keys)? })
    })
}

pub fn append(sql: &mut Sql, conditions: Vec<Condition>) {
    sql.each([" WHERE ", " AND "], conditions, |sql, Condition { column, operator, values }| {
        sql.ident(&column).text(" ");
        match (operator, values.len() > LONG_LIST) {
            ("in", true) => bind_array(sql.text("= ANY ("), &values).text(")"),
            ("not in", true) => bind_array(sql.text("<> ALL ("), &values).text(")"),
            ("in" | "not in", false) => {
                sql.text(operator).each([" (", ", "], values, bind).text(")")
            }
            _ => sql.text(operator).each([" ", ""], values, bind),
        }
    });
}

fn bind(sql: &mut Sql, value: Operand) -> &mut Sql {
    sql.bind(Param::Text(value.text)).text(if value.is_object { "::pg_catalog.jsonb" } else { "" })
}

fn bind_array<'a>(sql: &'a mut Sql, values: &[Operand]) -> &'a mut Sql {
    let has_object = values.iter().any(|value| value.is_object);
    sql.bind(Param::array(values.iter().map(|value| value.text.as_str())));
    sql.text(if has_object { "::pg_catalog.jsonb[]" } else { "" })
}

/// Whatever is unclear is refused, since a guess could widen a delete.
fn operands(operator: &str, keys: &Arguments) -> Result<Vec<Operand>> {
    let refuse = |why: &str| Err(ToolError::invalid(format!("{operator} {why}.")));
    let mut values = keys.items("values", compared)?;
    match (operator, keys.get("value")) {
        ("is null" | "is not null", None) if values.is_empty() => Ok(values),
        ("is null" | "is not null", _) => refuse("takes no value"),
        ("in" | "not in", Some(_)) if !values.is_empty() => refuse("takes values, without value"),
        ("in" | "not in", _) => {
            values.extend(keys.items("value", compared)?);
            if values.is_empty() {
                return refuse("needs a list in values, with at least one item");
            }
            Ok(values)
        }
        _ if !values.is_empty() => refuse("takes one value. For a list, use in"),
        (_, Some(value)) => Ok(vec![compared(value)?]),
        (_, None) => refuse("needs a value that is not null. To find nulls, use is null"),
    }
}

fn compared(value: Json) -> Result<Operand> {
    match value.kind() {
        Kind::Null => Err(expected("no null, which matches nothing. To find nulls, use is null")),
        Kind::List => Err(expected("one value. For a list use in; give an array as text: {1,2}")),
        Kind::Object => Ok(Operand { text: value.text().into(), is_object: true }),
        _ => Ok(Operand { text: arguments::text(value)?, is_object: false }),
    }
}
