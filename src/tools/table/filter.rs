//! The `where` argument of the table tools.

use super::facts::{GuardScope, Type};
use super::resolved::Table;
use crate::base::decimal::whole_numbers;
use crate::base::error::{Result, ToolError};
use crate::base::json::{Json, Kind};
use crate::base::names::TableName;
use crate::base::text::quoted;
use crate::db::{Ident, Param, Sql};
use crate::tools::arguments::{self, Arguments, expected};
use crate::tools::warnings::spelling::Compared;

pub const OPERATORS: [&str; 12] =
    ["=", "<>", "<", "<=", ">", ">=", "in", "not in", "is null", "is not null", "like", "ilike"];

/// The key of a condition which says that a string like `["a","b"]` is meant as one text.
pub const AS_TEXT: &str = "brackets_are_text";

/// A longer list is bound as one array, since a statement takes only so many values. Where there
/// is no such array, as for a column of arrays, it is split into lists of this length, since
/// Postgres then nests its comparisons as deep as a list is long.
const LONG_LIST: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// It needs at least one condition.
    Write,
}

struct Condition {
    column: Ident,
    operator: &'static str,
    values: Vec<Operand>,
    is_text: bool,
}

struct Operand {
    text: String,
    /// It is bound as `jsonb`. As text it would differ from every row, and widen a `<>`.
    is_object: bool,
}

/// Appends the `WHERE` clause, if the call has conditions. Returns the columns that `=` fixes.
pub fn append(
    sql: &mut Sql,
    table: &mut Table,
    arguments: &Arguments,
    purpose: Purpose,
) -> Result<Vec<Ident>> {
    let mut fixed = Vec::new();
    let conditions = match purpose {
        Purpose::Read => arguments.items("where", condition)?,
        Purpose::Write => arguments.some_items("where", condition)?,
    };
    for (index, mut condition) in conditions.into_iter().enumerate() {
        let r#type = table.column(&condition.column)?;
        if let Some(list) = condition.possible_list(purpose) {
            if r#type.takes_any_text() {
                return Err(list_as_text(list));
            }
            table.rely_on(GuardScope::Columns);
        }
        if r#type.holds_integers() && !condition.is_pattern() {
            for value in &mut condition.values {
                let whole = whole_numbers(&value.text);
                if whole != value.text {
                    table.rely_on(GuardScope::Columns);
                    value.text = whole;
                }
            }
        }
        sql.text(if index == 0 { " WHERE " } else { " AND " });
        if condition.cast(r#type).is_some() {
            table.rely_on(GuardScope::Columns);
        }
        condition.append(sql, r#type);
        fixed.extend((condition.operator == "=").then_some(condition.column));
    }
    Ok(fixed)
}

/// The conditions that compare a column with texts. With `has_rows`, those that a row has met are left out.
pub fn compared_texts(table: &Table, arguments: &Arguments, has_rows: bool) -> Vec<Compared> {
    let [schema, name] = table.names().map(Ident::as_str);
    let compared = |Condition { column, operator, values, .. }| {
        let is_met = has_rows && values.len() == 1 && !matches!(operator, "<>" | "not in");
        let texts = values.into_iter().map(|value: Operand| value.text).collect();
        table.column(&column).ok().filter(|it| it.is_string() && !is_met)?;
        Compared::new(&TableName::new(schema, name), column.as_str(), operator, texts)
    };
    arguments.items("where", condition).into_iter().flatten().filter_map(compared).collect()
}

/// Appends a column for an operator or an aggregate. A `CASE` strips a domain without naming the
/// type under it, whose schema the login may not be allowed to use. The planner removes the `CASE`,
/// so an index still serves.
pub fn operand<'a>(sql: &'a mut Sql, column: &Ident, r#type: Type) -> &'a mut Sql {
    match r#type.hides_its_operators() {
        true => sql.text("CASE WHEN true THEN ").ident(column).text(" END"),
        false => sql.ident(column),
    }
}

fn condition(value: Json) -> Result<Condition> {
    arguments::record(value, &["column", "op", "value", "values", AS_TEXT], |mut keys| {
        let column = keys.required("column", arguments::name)?;
        let operator = keys.required("op", |op| match op.string().as_deref() {
            Some("!=") => Ok("<>"),
            _ => arguments::choice(op, &OPERATORS),
        })?;
        let takes_list = matches!(operator, "in" | "not in");
        let compares = !takes_list && !matches!(operator, "is null" | "is not null");
        keys.drop_empty(|key| key != "value" || !compares);
        keys.drop_blank_lists(|key| key == "values" && !takes_list);
        let is_text = keys.optional(AS_TEXT, arguments::flag)?.unwrap_or(false);
        Ok(Condition { column, operator, values: operands(operator, &keys)?, is_text })
    })
}

impl Condition {
    fn is_pattern(&self) -> bool {
        matches!(self.operator, "like" | "ilike")
    }

    /// A string that may be a list which a client has packed once too often. Taken as one text it
    /// equals no row, so `not in` would match them all.
    fn possible_list(&self, purpose: Purpose) -> Option<&str> {
        let matters =
            matches!((self.operator, purpose), ("in" | "not in", _) | ("<>", Purpose::Write));
        let strings =
            self.values.iter().filter(|value| matters && !self.is_text && !value.is_object);
        strings.map(|value| value.text.as_str()).find(|text| looks_like_list(text))
    }

    /// What the column is turned into, if its own type lacks the operator.
    fn cast(&self, r#type: Type) -> Option<&'static str> {
        if self.is_pattern() {
            let has_operator = r#type.is_string() || r#type.is_bytea() && self.operator == "like";
            (!has_operator).then_some("::pg_catalog.text")
        } else {
            (r#type.is_plain_json() && !self.values.is_empty()).then_some("::pg_catalog.jsonb")
        }
    }

    fn append(&self, sql: &mut Sql, r#type: Type) {
        let Self { column, operator, values, .. } = self;
        let left = |sql: &mut Sql| {
            operand(sql, column, r#type).text(self.cast(r#type).unwrap_or_default()).text(" ");
        };
        let is_composite = r#type.is_composite() && !self.is_pattern();
        let typed_like = is_composite.then_some(column);
        if !matches!(*operator, "in" | "not in") {
            left(sql);
            sql.text(operator).each([" ", ""], values, |sql, value| bind(sql, value, typed_like));
        } else if values.len() > LONG_LIST && r#type.fits_in_an_array() {
            left(sql);
            bind_array(sql.text(if *operator == "in" { "= ANY (" } else { "<> ALL (" }), values);
            sql.text(")");
        } else {
            let joint = if *operator == "in" { " OR " } else { " AND " };
            sql.each(["(", joint], values.chunks(LONG_LIST), |sql, values| {
                left(sql);
                sql.text(operator);
                sql.each([" (", ", "], values, |sql, value| bind(sql, value, typed_like)).text(")")
            });
            sql.text(")");
        }
    }
}

/// Whether it is written like a list of JSON, `["a","b"]`, of Python, `['a','b']`, or of Postgres,
/// `{a,b}`.
fn looks_like_list(text: &str) -> bool {
    let text = text.trim();
    let is_between = |start, end| text.starts_with(start) && text.ends_with(end);
    let is_json = || Json::parse(text.as_bytes()).is_ok();
    is_between("[", "]") && is_json()
        || is_between("['", "']")
        || is_between("{", "}") && text.contains(',') && !is_json()
}

fn list_as_text(list: &str) -> ToolError {
    ToolError::invalid(format!(
        "where: {} looks like a list, but would be compared as one text. For a list, use in or \
         not in, with each item as a string of its own in values. For that very text, add \
         \"{AS_TEXT}\": true to the condition.",
        quoted(list)
    ))
}

/// Beside a composite, Postgres would take a value for an anonymous record, which it cannot read.
/// The `CASE` gives the value the type of the column `typed_like`.
fn bind<'a>(sql: &'a mut Sql, value: &Operand, typed_like: Option<&Ident>) -> &'a mut Sql {
    let param = value.text.as_str().into();
    match typed_like {
        _ if value.is_object => sql.bind(param).text("::pg_catalog.jsonb"),
        Some(column) => {
            sql.text("CASE WHEN true THEN ").bind(param).text(" ELSE ").ident(column).text(" END")
        }
        None => sql.bind(param),
    }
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
