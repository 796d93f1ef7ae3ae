//! Why Postgres has refused a step of an undo, in words that quote no value.

use adaptive_pg_wire::{ServerError, SqlState};

use crate::base::names::TableName;
use crate::db::fault::Fault;
use crate::db::session::target::may_quote_values;

/// An error of Postgres that another step, or another order of steps, might avoid.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub code: SqlState,
    /// The table whose constraint was violated.
    pub table: Option<TableName>,
    /// `None` where Postgres's words could quote a value, which the caller may not be allowed to read.
    message: Option<String>,
}

impl Rejection {
    /// From Postgres 18 on, `RESTRICT` has a code of its own.
    pub fn is_by_foreign_key(&self) -> bool {
        matches!(self.code, SqlState::FOREIGN_KEY_VIOLATION | SqlState::RESTRICT_VIOLATION)
    }

    /// A fault of the connection or the server, a deadlock or a timeout is none, and ends the transaction.
    pub(super) fn of(fault: Fault) -> Result<Self, Fault> {
        match fault {
            Fault::Server(error) if !error.code.is_transient() => {
                let message = (!may_quote_values(&error)).then(|| error.message.clone());
                let ServerError { code, schema, table, .. } = *error;
                Ok(Self {
                    code,
                    table: (!table.is_empty()).then_some(TableName { schema, table }),
                    message,
                })
            }
            fault => Err(fault),
        }
    }

    /// Whether a value that has to be unique is taken.
    pub fn is_clash(&self) -> bool {
        [SqlState::UNIQUE_VIOLATION, SqlState::EXCLUSION_VIOLATION].contains(&self.code)
    }

    /// Names no table but the `visible` ones, and no value.
    pub fn words(&self, visible: Option<&[TableName]>) -> String {
        let is_hidden = self.table.as_ref().is_some_and(|table| table.within(visible) != *table);
        let message = self.message.as_deref();
        error_words(
            self.code,
            if is_hidden { message.and(Some("a constraint would be violated")) } else { message },
        )
    }
}

/// What an undo says of an error of Postgres. `message` is `None` where that could quote a value.
pub fn error_words(code: SqlState, message: Option<&str>) -> String {
    let said = message.unwrap_or(match code.is_data_exception() {
        true => "an old value no longer fits its column, or a trigger fails on it",
        false => "a trigger or a function has raised an error. Its text may quote a row, and is in Postgres's log",
    });
    format!("{code}: {said}")
}
