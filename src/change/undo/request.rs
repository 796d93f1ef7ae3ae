//! One call's request to undo a write, from its arguments to the check before its commit.

use serde_json::{Value, json};

use super::comparison::{self, Difference, Objection};
use super::reversal::Reversal;
use super::statement::statement;
use crate::base::error::{Category, Result, ToolError};
use crate::base::limits::Limits;
use crate::base::names::TableName;
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::change::journal::Journal;
use crate::change::journal::format::Header;
use crate::change::journal::records::{self, Part, State, refused};
use crate::change::show::diff;
use crate::change::show::readable::Readable;
use crate::db::{CapturedTable, Intent, Target, Write};
use crate::schema::DatabaseContext;

/// A refusal names so many rows.
const MOST_NAMED: usize = 5;
const OTHER_DATABASE: &str = "that write was made in another database of this name.";

/// The call's arguments, and what is left to undo of the write that they name.
pub struct UndoRequest {
    /// From the last to the first, each with the number of the claim to make.
    pub parts: Vec<(Part, u32)>,
    accept: Vec<String>,
    remove: Option<Vec<String>>,
}

/// The undo of one transaction.
pub struct RecordToUndo<'w> {
    request: &'w UndoRequest,
    pub part: &'w Part,
    pub claim: u32,
    pub header: Header,
    tables: Vec<CapturedTable>,
}

impl UndoRequest {
    pub async fn find(
        journal: &Journal<'_>,
        id: &str,
        accept: Vec<String>,
        remove: Option<Vec<String>>,
    ) -> Result<Self> {
        let found = records::find(journal, id).await?;
        // A job that was still running when it lost its first batches to newer records is only partly there.
        let found = found.filter(|(_, parts)| parts.last().is_some_and(|first| first.number == 0));
        let (mut parts, mut is_known) = (Vec::new(), false);
        for part in found.into_iter().flat_map(|(_, parts)| parts) {
            match part.state(journal).await {
                State::Absent => continue,
                State::Doubtful => {
                    return Err(refused("Postgres cannot tell whether this write has committed."));
                }
                State::Committed(claim) => parts.push((part, claim)),
                State::Undone => {}
            }
            is_known = true;
        }
        if !is_known {
            return Err(records::unknown(journal, id));
        }
        if parts.is_empty() {
            return Err(records::undone_already());
        }
        Ok(Self { parts, accept, remove })
    }

    /// Reads the record of one of the `parts`.
    pub async fn load(&self, journal: &Journal<'_>, index: usize) -> Result<RecordToUndo<'_>> {
        let (part, claim) = &self.parts[index];
        let (header, tables) = part.load(journal).await.map_err(ToolError::unapplied)?;
        if !header.undoable {
            return Err(refused("this write cannot be undone, as its result said."));
        }
        let own = tables
            .iter()
            .filter(|it| journal.db.permit.has_table(Some(&it.name.schema), &it.name.table));
        let is_foreign = |name: &&String| !own.clone().any(|table| names(name, table));
        // A batch of a bulk change need not have touched every table that the whole has.
        match self.remove.iter().flatten().find(is_foreign).filter(|_| self.parts.len() == 1) {
            Some(name) => Err(ToolError::invalid(format!(
                "remove: {} is none of your tables that the write changed.",
                quoted(name)
            ))),
            None => Ok(RecordToUndo { request: self, part, claim: *claim, header, tables }),
        }
    }
}

impl RecordToUndo<'_> {
    /// The login and the cap on rows of the write itself.
    pub fn target<'c>(&'c self, context: &DatabaseContext<'c>) -> Result<Target<'c>> {
        let source = &self.header;
        let pool = context
            .pool(&source.login)
            .ok_or_else(|| refused("the login of that write is gone."))?;
        let identity = context.target.identity.or(source.database_id.as_deref());
        if source.database_id.as_deref().is_some_and(|own| Some(own) != identity) {
            return Err(refused(OTHER_DATABASE));
        }
        Ok(Target {
            identity,
            pool,
            limits: Limits { write_rows: source.write_rows, cost: None, ..context.target.limits },
            ..context.target
        })
    }

    pub fn write(&self) -> Result<Write> {
        Ok(Write::new(vec![statement(&self.reversal()?)?], Intent::Rows))
    }

    /// What is not as it was, if the rows that the undo has changed let it commit. Otherwise the
    /// objection, which [`explain`] words once the undo is rolled back.
    pub fn compare<'a>(
        &'a self,
        done: &'a [CapturedTable],
    ) -> Result<Result<Vec<Difference>, Objection<'a>>> {
        let accepts = |table: &TableName, column: &str| {
            let forms =
                [column.into(), format!("{}.{column}", table.table), format!("{table}.{column}")];
            self.request.accept.iter().any(|name| forms.contains(name))
        };
        Ok(comparison::compare(&self.reversal()?, done, &accepts))
    }

    fn reversal(&self) -> Result<Reversal<'_>> {
        let is_named = |table: &CapturedTable| {
            self.request.remove.iter().flatten().any(|name| names(name, table))
        };
        let remove =
            self.request.remove.as_ref().map(|_| &is_named as &dyn Fn(&CapturedTable) -> bool);
        Reversal::new(&self.tables, remove).map_err(|tables| {
            let tables = Vec::from_iter(tables.iter().map(ToString::to_string)).join(", ");
            refused(&format!(
                "triggers may have inserted some of the write's rows, and such rows usually stay. List in \
                 remove the tables to remove inserted rows from, or pass [] for none. It inserted into: {tables}."
            ))
        })
    }
}

/// An undo writes values that its caller may not be allowed to read, and an error can quote them. So
/// Postgres's words are passed on only where they name objects and no values, and even then without
/// their detail, which quotes a row.
pub fn without_values(error: ToolError) -> ToolError {
    if error.refusal == Some(Refusal::OtherDatabase) {
        return refused(OTHER_DATABASE);
    }
    if error.category != Category::QueryFailed {
        return error;
    }
    let state = error.sqlstate;
    let said = if state.is_data_exception() {
        format!("{state}: an old value no longer fits its column, or a trigger fails on it")
    } else if error.may_quote_values {
        format!(
            "{state}: a trigger or a function has raised an error. Its text may quote a row, and is in \
             Postgres's log"
        )
    } else {
        error.message.split(". Detail: ").next().unwrap_or_default().into()
    };
    let message = format!("cannot undo, since Postgres refuses to put the rows back: {said}.");
    error.with(|it| it.message = message)
}

fn names(name: &str, table: &CapturedTable) -> bool {
    name == table.name.table || name == table.name.to_string()
}

/// Names the rows and columns as far as the caller could read them.
pub async fn explain(context: &DatabaseContext<'_>, objection: Objection<'_>) -> ToolError {
    let Objection { table, why, mut rows, mut columns } = objection;
    rows.dedup();
    let first = Vec::from_iter(rows.iter().take(MOST_NAMED).map(|row| (*row).clone()));
    let readable = Readable::of_rows(context, table, &first).await;
    let shown = rows.iter().take(MOST_NAMED).filter_map(|row| diff::key(&readable, table, row));
    let mut named = Vec::from_iter(shown);
    named.extend(
        (!named.is_empty() && rows.len() > MOST_NAMED)
            .then(|| format!("{} more", rows.len() - MOST_NAMED)),
    );
    columns.sort();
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
