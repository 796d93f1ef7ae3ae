//! The wording of the question that asks a person to approve a write.
//!
//! Some clients show it as plain text and some render it as Markdown, and it has to read the same
//! in both. So whatever the agent or the database wrote stands inside a code fence.

use serde_json::{Value, json};

use crate::base::error::{Result, ToolError};
use crate::base::refusal::Refusal;
use crate::base::text::{printable, sql_literal};
use crate::change::Proposal;
use crate::change::show::diff::TableDiff;
use crate::db::{Effect, Param, Sql};

/// A person cannot check more, and a question that hid a part would mislead.
const LONGEST_QUESTION: usize = 100_000;
const MOST_LISTED: usize = 50;

/// The `params` of the request that asks. The counts come first, where no statement can hide them.
pub fn question(tool: &str, proposal: &Proposal) -> Result<Value> {
    let Proposal { database, statements, effect, diff, remarks, .. } = proposal;
    let (tool, database) = (name(tool), name(database));
    let mut parts = match effect {
        Some(effect) => vec![
            format!("Approve {tool} on {database}? A dry run gave:"),
            fenced(effect_lines(effect).iter().chain(remarks).map(|line| format!("- {line}"))),
        ],
        None => vec![format!("Approve {tool} on {database}? It has no dry run.")],
    };
    let rows = Vec::from_iter(diff.iter().flat_map(TableDiff::lines));
    if !rows.is_empty() {
        parts.extend(["Rows:".into(), fenced(rows.iter().map(|line| format!("  {line}")))]);
    }
    for statement in statements {
        parts.extend(["Statement:".into(), fenced(text(statement))]);
        if !statement.params().is_empty() {
            parts.extend(["Values:".into(), fenced(values(statement))]);
        }
    }
    let message = parts.join("\n");
    if message.len() > LONGEST_QUESTION {
        let why = format!(
            "the write takes over {LONGEST_QUESTION} bytes to show for approval. Split it."
        );
        return Err(ToolError::refused(Refusal::NotApproved, why));
    }
    let approve = json!({"type": "boolean", "title": "Approve", "default": false});
    let schema =
        json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]});
    Ok(json!({"message": message, "requestedSchema": schema}))
}

/// What the dry run did, as one line for each thing. The lines need no escaping.
fn effect_lines(effect: &Effect) -> Vec<String> {
    let mut lines: Vec<_> = effect.changes.iter().map(ToString::to_string).collect();
    lines.extend(effect.replaced.iter().flatten().map(ToString::to_string));
    lines.extend(effect.destroyed.iter().map(ToString::to_string));
    if lines.is_empty() {
        lines.push("no changed row".into());
    }
    if effect.replaced.is_some() {
        lines.push("a change of structure".into());
    }
    let objects = effect.schema_diff.iter().map(|it| format!("{} {} {}", it.op, it.kind, it.name));
    lines.extend(first_lines(objects, "objects"));
    let breaks = effect.breaks.iter().flatten().map(|it| {
        let calls = it.calls.map(|calls| format!(" ({calls} calls)")).unwrap_or_default();
        format!("breaks {}{calls}: {}", it.statement, it.error)
    });
    lines.extend(first_lines(breaks, "statements that break"));
    let locks = effect.steps.last().into_iter().flat_map(|step| &step.held);
    let time: u64 = effect.steps.iter().map(|step| step.duration_ms).sum();
    lines.extend(locks.map(|it| {
        format!("{}.{}: blocks {}, for up to {time} ms", it.schema, it.table, it.blocks)
    }));
    lines.extend(effect.remarks.iter().cloned());
    lines.extend(effect.notices.iter().map(|notice| format!("Postgres said: {notice}")));
    lines
}

fn first_lines(lines: impl Iterator<Item = String>, plural: &str) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    let more = lines.len().saturating_sub(MOST_LISTED);
    lines.truncate(MOST_LISTED);
    lines.extend((more > 0).then(|| format!("{more} more {plural}")));
    lines
}

/// The lines are indented, so that in plain text too a comment such as `- no changed row` cannot
/// pass for a line of ours.
fn text(statement: &Sql) -> impl Iterator<Item = String> {
    // A carriage return alone ends a `--` comment too.
    let lines = statement.as_str().lines().flat_map(|line| line.split('\r'));
    lines.map(|line| format!("    {}", line.replace('\t', "    ")))
}

fn values(statement: &Sql) -> impl Iterator<Item = String> {
    statement.params().iter().zip(1..).map(|(param, number)| match param {
        Param::Null => format!("  ${number} = NULL"),
        Param::Text(text) => format!("  ${number} = {}", sql_literal(text)),
        Param::List(list) => format!("  ${number} = {list}"),
    })
}

/// A block that Markdown leaves as it is. Outside one, `id*2 + id*3` would lose its stars.
fn fenced(lines: impl Iterator<Item = String>) -> String {
    let text = lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n");
    let fence = backticks_around(&text, 3);
    format!("{fence}\n{text}\n{fence}")
}

/// A name within a sentence of ours. One that Markdown could change, such as `_shop_`, becomes code.
fn name(name: &str) -> String {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric());
    if name.split(['_', '-']).all(is_word) {
        return name.into();
    }
    let marks = backticks_around(name, 1);
    format!("{marks} {} {marks}", printable(name))
}

/// More backticks than any run of them in `text`, so that nothing in it can end the code early.
fn backticks_around(text: &str, at_least: usize) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
