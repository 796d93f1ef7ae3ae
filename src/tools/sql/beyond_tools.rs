//! Advice for the statements that only `maintain` or a person can run. It reads their first words, which is safe because they
//! have failed already: a mistake here only makes the advice wrong.

use adaptive_pg_wire::SqlState;

use crate::base::error::ToolError;
use crate::base::refusal::Refusal;
use crate::db::Sql;
use crate::tools::advice::{BY_A_PERSON, ROLES};
use crate::tools::context::Context;
use crate::tools::sql::maintain_calls;

/// An error spells out so many calls of `maintain`.
const MOST_CALLS: usize = 10;

/// Adds the call to make, or what a person has to do, in place of the general advice for the refusal.
pub fn advise(context: &Context, statements: &[Sql], error: ToolError) -> ToolError {
    use Refusal::{ChangesRole, ChangesStructure, NeedsNoTransaction, ReadOnly};
    let is_about_the_command = error.sqlstate == SqlState::INSUFFICIENT_PRIVILEGE
        || matches!(
            error.refusal,
            Some(ChangesRole | ChangesStructure | NeedsNoTransaction | ReadOnly)
        );
    let index = error.statement.unwrap_or(0);
    let statement = statements.get(index).filter(|_| is_about_the_command);
    let needs_no_transaction = error.refusal == Some(NeedsNoTransaction);
    let advice = statement.and_then(|sql| {
        way_on(&sql.keywords(), needs_no_transaction)
            .or_else(|| by_maintain(context, statements, index))
    });
    match advice {
        Some(advice) => error.and(&advice).with(|it| it.has_advice = true),
        None => error,
    }
}

/// The calls for the statement at `index`, and for the later ones that would be refused in their turn.
fn by_maintain(context: &Context, statements: &[Sql], index: usize) -> Option<String> {
    maintain_calls::of(&statements[index]).filter(|_| context.toolbox.has("maintain"))?;
    let (mut calls, mut lacks_schema) = (Vec::new(), false);
    for (sql, number) in statements.iter().zip(1..).skip(index) {
        let place = match sql.line() {
            Some(line) => format!(" for line {line}"),
            None if statements.len() > 1 => format!(" for statement {number}"),
            None => String::new(),
        };
        for mut call in maintain_calls::of(sql).into_iter().flatten() {
            lacks_schema |= call.get("schema").is_none();
            call["database"] = context.permit.database().into();
            calls.push(format!("{call}{place}"));
        }
    }
    let more = calls.len().saturating_sub(MOST_CALLS);
    calls.truncate(MOST_CALLS);
    calls.extend((more > 0).then(|| format!("{more} more calls of that kind")));
    let mut advice = format!("In its place, use maintain with {}.", calls.join(", and "));
    if statements.len() > 1 {
        advice += " Send the statements before and after in calls of their own, in their order.";
    }
    let sets_path = |sql: &Sql| sql.keywords().iter().any(|word| word == "SEARCH_PATH");
    if lacks_schema && statements.iter().any(sets_path) {
        advice += " Add schema, since maintain does not have the search_path that is set here.";
    }
    Some(advice)
}

fn way_on(words: &[String], needs_no_transaction: bool) -> Option<String> {
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let rewrites = |command| {
        format!(
            "{command} blocks reads and writes while it rewrites a table. {BY_A_PERSON} That is \
             best done at a quiet time."
        )
    };
    Some(match words[..] {
        ["VACUUM", ..] if words.contains(&"FULL") => rewrites("VACUUM FULL"),
        ["CLUSTER"] | ["CLUSTER", "VERBOSE"] => rewrites("CLUSTER"),
        ["CLUSTER", ..] if needs_no_transaction => rewrites("CLUSTER"),
        ["REPACK", ..] if words.contains(&"CONCURRENTLY") && !words.contains(&"USING") => {
            return None;
        }
        ["CREATE" | "ALTER" | "DROP", "USER", "MAPPING", ..] => return None,
        ["CREATE" | "ALTER" | "DROP", "ROLE" | "USER" | "GROUP", ..] => ROLES.into(),
        ["GRANT" | "REVOKE", ..] if !words.contains(&"ON") => ROLES.into(),
        ["ALTER", "DATABASE", ..] if words.contains(&"SET") => BY_A_PERSON.into(),
        ["CREATE" | "DROP", "DATABASE" | "TABLESPACE", ..]
        | ["CREATE" | "ALTER" | "DROP", "SUBSCRIPTION", ..]
        | ["ALTER", "SYSTEM", ..]
        | ["REINDEX", "DATABASE" | "SYSTEM" | "SCHEMA", ..] => BY_A_PERSON.into(),
        ["ALTER", "TABLE", ..] if needs_no_transaction => format!(
            "Leave out CONCURRENTLY, which locks the table for a moment. Otherwise: {BY_A_PERSON}"
        ),
        // These are left to the advice that names `maintain`.
        ["VACUUM" | "REINDEX", ..] | ["CREATE" | "DROP", "INDEX" | "UNIQUE", ..] => return None,
        _ if needs_no_transaction => BY_A_PERSON.into(),
        _ => return None,
    })
}
