//! No rollback covers what a function does during a concurrent build, and even an `IMMUTABLE` one can
//! call another that writes. So the application's own code first runs on the rows in a read-only transaction.

use serde::Deserialize;

use crate::base::error::{Category, Result, ToolError};
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::db::{Param, Read, Sql, Target};

/// With this setting a policy that would hide rows fails the trial. A build sees all rows.
const SEE_ALL_ROWS: &str = "SET LOCAL row_security = off";

/// What one index runs for each row.
#[derive(Deserialize)]
pub struct IndexCode {
    pub name: String,
    /// Quoted.
    pub table: String,
    expressions: Option<String>,
    predicate: Option<String>,
    /// The first thing in it that is neither Postgres's nor an extension's.
    own_code: Option<String>,
    is_operator_class: bool,
}

impl IndexCode {
    /// Gives a row for `index`, or for each valid index of `table`, which is a quoted name or an OID.
    pub fn query(table: Param, index: Option<u32>) -> Sql {
        Sql::with(include_str!("index_code.sql"), [table, index.map(|oid| oid.to_string()).into()])
    }

    /// Refuses the index unless its code runs on all of `rows`, an item of `FROM`, without writing.
    pub async fn try_on(&self, target: &Target<'_>, rows: &str) -> Result<()> {
        let Some(code) = &self.own_code else { return Ok(()) };
        let refused = |why: &str| {
            let message = format!(
                "the index uses {code}, and no rollback would cover what that does in a concurrent build. {why}"
            );
            ToolError::refused(Refusal::UnguardedFunction, message)
        };
        if self.is_operator_class {
            return Err(refused("An operator class cannot be tried beforehand."));
        }
        // Postgres 14 and 15 let a function lift READ ONLY. A write then gives the transaction an id.
        let text = format!(
            "SELECT pg_catalog.count(CASE WHEN {} THEN ROW({}) END)::pg_catalog.text,
              pg_catalog.pg_current_xact_id_if_assigned() IS NULL FROM {rows}",
            self.predicate.as_deref().unwrap_or("true"),
            self.expressions.as_deref().unwrap_or_default(),
        );
        target.announce("Trying the index's functions on the table's rows");
        let deadline = target.deadline.for_next_statement();
        let limits = Limits { cost: None, ..target.limits };
        let target = Target { deadline: &deadline, limits, ..*target };
        let read =
            Read { before: vec![Sql::new(SEE_ALL_ROWS)], ..Sql::verbatim(text, Vec::new()).into() };
        let answer = match target.read(read).await {
            Ok(returned) => returned.rows.into_json(),
            Err(error) if error.refusal == Some(Refusal::ReadOnly) => {
                return Err(refused(&format!("It tried to write: {}", error.message)));
            }
            Err(error) if error.category == Category::QueryFailed => {
                return Err(refused(&format!(
                    "It could not be tried on the table's rows: {}",
                    error.message
                )));
            }
            Err(error) => return Err(error),
        };
        match serde_json::from_slice::<[(String, bool); 1]>(&answer) {
            Ok([(_, true)]) => Ok(()),
            _ => Err(refused("It wrote when it was tried on the table's rows.")),
        }
    }
}
