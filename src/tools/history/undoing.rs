//! One call's request to undo a write, from its arguments to the check before its commit.

use std::sync::Arc;

use serde_json::{Value, json};

use super::records::Record;
use crate::base::error::{Result, ToolError};
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::db::undo::{self, Difference, Objection, Reversal};
use crate::db::{Captured, Intent, Target, Write};
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::diff::Readable;

/// A refusal names so many rows.
const MOST_NAMED: usize = 5;

pub struct Undoing {
    pub record: Arc<Record>,
    accept: Vec<String>,
    remove: Option<Vec<String>>,
}

impl Undoing {
    /// Another caller's id reads like one that does not exist.
    pub fn new(context: &Context, arguments: &Arguments) -> Result<Self> {
        let id = arguments.required("id", arguments::text)?;
        let own = context.records.of(context.permit.principal(), context.permit.database());
        let Some((_, record)) = own.into_iter().find(|(_, record)| record.id == id) else {
            return Err(ToolError::invalid(format!(
                "you have no write {} on this database. A record ends with the server's process, or when \
                 newer ones need its room.",
                quoted(&id)
            )));
        };
        if !record.is_undoable() {
            return Err(refused(if record.tables.is_empty() {
                "this write cannot be undone."
            } else {
                UNDONE
            }));
        }
        let remove = arguments
            .get("remove")
            .map(|_| arguments.items("remove", arguments::text))
            .transpose()?;
        let undoing = Self { record, accept: arguments.items("accept", arguments::text)?, remove };
        let own = undoing
            .record
            .tables
            .iter()
            .filter(|it| context.permit.has_table(Some(&it.name.schema), &it.name.table));
        match undoing
            .remove
            .iter()
            .flatten()
            .find(|name| !own.clone().any(|table| names(name, table)))
        {
            Some(name) => Err(ToolError::invalid(format!(
                "remove: {} is none of your tables that the write changed.",
                quoted(name)
            ))),
            None => Ok(undoing),
        }
    }

    /// The login and the cap on rows of the write itself.
    pub fn target<'c>(&self, context: &Context<'c>) -> Result<Target<'c>> {
        let source = &self.record.source;
        let pool = context
            .database
            .pool(&source.login)
            .ok_or_else(|| refused("the login of that write is gone."))?;
        Ok(Target {
            pool,
            limits: Limits { write_rows: source.write_rows, ..context.target.limits },
            ..context.target
        })
    }

    pub fn write(&self) -> Result<Write> {
        Ok(Write {
            statements: vec![undo::statement(&self.reversal()?)?],
            intent: Intent::Rows,
            objection: None,
        })
    }

    /// What is not as it was, if the rows that the undo has changed let it commit. Otherwise the
    /// objection, which [`explain`] words once the undo is rolled back.
    pub fn compare<'a>(
        &'a self,
        done: &'a [Captured],
    ) -> Result<Result<Vec<Difference>, Objection<'a>>> {
        let accepts = |table: &TableName, column: &str| {
            let forms =
                [column.into(), format!("{}.{column}", table.table), format!("{table}.{column}")];
            self.accept.iter().any(|name| forms.contains(name))
        };
        Ok(undo::compare(&self.reversal()?, done, &accepts))
    }

    fn reversal(&self) -> Result<Reversal<'_>> {
        let is_named =
            |table: &Captured| self.remove.iter().flatten().any(|name| names(name, table));
        let remove = self.remove.as_ref().map(|_| &is_named as &dyn Fn(&Captured) -> bool);
        Reversal::new(&self.record.tables, remove).map_err(|tables| {
            let tables = Vec::from_iter(tables.iter().map(ToString::to_string)).join(", ");
            refused(&format!(
                "triggers may have inserted some of the write's rows, and such rows usually stay. List in \
                 remove the tables to remove inserted rows from, or pass [] for none. It inserted into: {tables}."
            ))
        })
    }
}

pub const UNDONE: &str = "this write has been undone already.";

pub fn refused(why: &str) -> ToolError {
    ToolError::refused(Refusal::Undo, why).unapplied()
}

fn names(name: &str, table: &Captured) -> bool {
    name == table.name.table || name == table.name.to_string()
}

/// Names the rows and columns as far as the caller could read them.
pub async fn explain(context: &Context<'_>, objection: Objection<'_>) -> ToolError {
    let Objection { table, why, mut rows, mut columns } = objection;
    let readable = Readable::of(context, [&table.name]).await;
    rows.dedup();
    let shown = rows.iter().take(MOST_NAMED).filter_map(|row| readable.key(table, row));
    let mut named = Vec::from_iter(shown);
    named.extend(
        (!named.is_empty() && rows.len() > MOST_NAMED)
            .then(|| format!("{} more", rows.len() - MOST_NAMED)),
    );
    columns.sort_unstable();
    columns.dedup();
    columns.retain(|column| readable.has(&table.name, column));
    let list = |what: &str, items: String| {
        if items.is_empty() { items } else { format!(" {what}: {items}.") }
    };
    let (columns, rows) = (list("Columns", columns.join(", ")), list("Rows", named.join(", ")));
    refused(&format!("cannot undo: in {}, {why}.{columns}{rows}", table.name))
}

/// `differs`, without what the caller could not read. Tables outside its own stand under one name.
pub fn shown(differences: Vec<Difference>, readable: &Readable) -> Vec<Value> {
    let show = |Difference { name, column, rows, why }| {
        let column = column.filter(|column: &String| readable.has(&name, column));
        json!({"schema": name.schema, "table": name.table, "column": column, "rows": rows, "why": why})
    };
    differences.into_iter().map(show).collect()
}
