//! Turns a statement's values into the text that Postgres expects for each.

use super::exchange::Exchange;
use super::fault::Fault;
use super::pipeline::{Values, send};
use super::sql::array_text;
use super::types::Input;
use super::{Param, Sql};
use crate::error::ToolError;
use crate::json::Json;

impl Exchange<'_> {
    /// The text of each value. A list costs a round trip, to learn what Postgres expects there.
    pub async fn values<'s>(&mut self, sql: &'s Sql) -> Result<Values<'s>, Fault> {
        let is_list = |param: &Param| matches!(param, Param::List(_));
        let types = &self.target.pool.types;
        let mut expected = Vec::new();
        if sql.params().iter().any(is_list) {
            expected = self.parameter_types(sql.as_str()).await?;
            let lists = expected.iter().zip(sql.params()).filter(|(_, param)| is_list(param));
            self.learn_types(lists.map(|(&oid, _)| oid).collect()).await?;
        }
        if sql
            .params()
            .iter()
            .any(|it| matches!(it, Param::List(list) if list.get().contains("null")))
        {
            // Where a login has turned it off, a null item would be stored as the text `NULL`.
            send(self.outbox(), "SET LOCAL array_nulls = on");
        }
        let text = |(index, param): (usize, &'s Param)| {
            Ok(Some(match (param, expected.get(index).and_then(|&oid| types.input(oid))) {
                (Param::Null, _) => return Ok(None),
                (Param::Text(text), _) => text.into(),
                (Param::List(list), Some(Input::Array(array))) => {
                    array_text(Json::borrow(list), array, 1)?.into()
                }
                // `NOT IN ($1)` would match every row.
                (Param::List(_), Some(Input::Single)) if sql.is_verbatim() => {
                    return Err(list_for_single(index + 1).into());
                }
                (Param::List(list), _) => list.get().into(),
            }))
        };
        sql.params().iter().enumerate().map(text).collect()
    }
}

fn list_for_single(number: usize) -> ToolError {
    ToolError::invalid(format!(
        "${number} is a list, where the statement takes one value. To match a list, write \
         = ANY(${number}) or <> ALL(${number}), not IN. To store its JSON as text, send a string."
    ))
}
