//! Puts an undo's obstacles and differences into words, as far as the caller could read them.

use serde_json::{Value, json};

use super::rules::differences::Differences;
use super::rules::obstacle::{Cause, Obstacle, Obstacles};
use crate::base::error::{Category, ToolError};
use crate::change::journal::records::refused;
use crate::change::show::diff;
use crate::change::show::readable::Readable;
use crate::db::error_words;
use crate::schema::DatabaseContext;

/// A refusal describes so many obstacles, and counts the rest.
const MOST_OBSTACLES: usize = 10;

/// This asks the login that reads, so the undo has to be rolled back first. `id` names the write where there are several.
pub async fn explain(
    context: &DatabaseContext<'_>,
    id: Option<&str>,
    Obstacles(obstacles): Obstacles,
) -> ToolError {
    let (mut sentences, mut acceptable) = (Vec::new(), Vec::new());
    for obstacle in obstacles.iter().take(MOST_OBSTACLES) {
        let Obstacle { table, rows, row_count, columns, .. } = obstacle;
        let readable = Readable::of_rows(context, table, rows).await;
        let mut named =
            Vec::from_iter(rows.iter().filter_map(|row| diff::key(&readable, table, row)));
        named.extend(
            (!named.is_empty() && *row_count > named.len())
                .then(|| format!("{} more", row_count - named.len())),
        );
        let names = columns.iter().map(|&at| table.table.columns[at].name.as_str());
        let names = Vec::from_iter(names.filter(|name| readable.has(&table.shown_as, name)));
        let list = |what: &str, items: String| {
            if items.is_empty() { items } else { format!(" {what}: {items}.") }
        };
        let (columns, rows) = (list("Columns", names.join(", ")), list("Rows", named.join(", ")));
        sentences.push(format!("{}.{columns}{rows}", obstacle.clause(context.target.tables)));
        acceptable.extend(obstacle.columns.iter().map(|&at| obstacle.accept_name(at)));
    }
    let mut message = format!(
        "cannot undo{}: {}",
        id.map(|id| format!(" {id}")).unwrap_or_default(),
        sentences.join(" Also, ")
    );
    if obstacles.len() > MOST_OBSTACLES {
        message += &format!(" There are {} more obstacles.", obstacles.len() - MOST_OBSTACLES);
    }
    if obstacles.iter().all(|it| it.cause == Cause::Overridden) {
        message += &format!(
            " To undo the rest and leave those as the triggers make them, pass accept: {}.",
            json!(acceptable)
        );
    }
    refused(&message)
}

/// An undo writes values that its caller may not be allowed to read, and an error can quote them. So
/// Postgres's words are passed on only where they name objects and no values, and even then without
/// their detail, which quotes a row.
pub fn without_values(error: ToolError) -> ToolError {
    if error.category != Category::QueryFailed {
        return error;
    }
    let said = match error.may_quote_values {
        true => error_words(error.sqlstate, None),
        false => error.message.split(". Detail: ").next().unwrap_or_default().into(),
    };
    error.with(|it| {
        it.message = format!("cannot undo, since Postgres refuses to put the rows back: {said}.")
    })
}

/// `differs`, without the names of columns that the caller could not read.
pub fn shown(differences: Differences, readable: &Readable) -> Vec<Value> {
    let show = |((name, column, why), rows): ((_, Option<String>, _), u64)| {
        let column = column.filter(|column| readable.has(&name, column));
        json!({"schema": name.schema, "table": name.table, "column": column, "rows": rows, "why": why})
    };
    differences.0.into_iter().map(show).collect()
}
