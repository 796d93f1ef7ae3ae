//! Advice for the statements that no tool can run. It reads their first words, which is safe because they
//! have failed already: a mistake here only makes the advice wrong.

use adaptive_pg_wire::SqlState;

use crate::base::error::ToolError;
use crate::base::refusal::Refusal;
use crate::db::Sql;
use crate::tools::advice::{BY_A_PERSON, ROLES};

/// Adds what a person has to do, in place of the advice that would send the agent to another tool.
pub fn advise(statements: &[Sql], error: ToolError) -> ToolError {
    use Refusal::{ChangesRole, ChangesStructure, NeedsNoTransaction, ReadOnly};
    let is_about_the_command = error.sqlstate == SqlState::INSUFFICIENT_PRIVILEGE
        || matches!(
            error.refusal,
            Some(ChangesRole | ChangesStructure | NeedsNoTransaction | ReadOnly)
        );
    let statement = statements.get(error.statement.unwrap_or(0)).filter(|_| is_about_the_command);
    let needs_no_transaction = error.refusal == Some(NeedsNoTransaction);
    match statement.and_then(|sql| way_on(&sql.keywords(), needs_no_transaction)) {
        Some(advice) => error.and(&advice).with(|it| it.has_advice = true),
        None => error,
    }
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
