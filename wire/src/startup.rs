//! From an open stream to a session that is ready for statements.

#[cfg(test)]
mod tests;

use crate::SqlState;
use crate::auth::{Exchange, Login};
use crate::config::Target;
use crate::failure::{Cause, Failure, Limit, Step, not_postgres};
use crate::{Authentication, Config, Connection, Error, Field, Message, Secret, ServerError, tls};

const UNEXPECTED: Error = Error::Protocol("a message comes out of turn");

/// Sends the startup message, logs in and waits for ReadyForQuery.
pub(crate) async fn start(
    connection: &mut Connection,
    config: &Config,
    login: &Login<'_>,
) -> Result<(), Failure> {
    connection.outbox().startup(config.startup_parameters());
    let mut exchange = Exchange::default();
    // Only a server that was sent the password itself could repeat it.
    let mut disclosed = None;
    loop {
        let accepted = matches!(exchange, Exchange::Accepted);
        match connection.message().await? {
            Message::Authentication(request) => {
                if request == Authentication::CleartextPassword {
                    disclosed = login.password.ok();
                }
                exchange = (login.answer(exchange, request, connection.outbox()))
                    .map_err(|reason| Step::Authentication.failed(Cause::Other, reason))?;
            }
            Message::BackendKeyData { pid, key } if accepted => {
                (connection.canceller.pid, connection.canceller.key) = (pid, key);
            }
            Message::ReadyForQuery if accepted => return Ok(()),
            Message::ErrorResponse(error) => return Err(refused(&error, &exchange, disclosed)),
            _ => return Err(UNEXPECTED.into()),
        }
    }
}

fn refused(error: &ServerError, exchange: &Exchange, disclosed: Option<&Secret>) -> Failure {
    const PASSWORD: &str = "; check the user and the password";
    let (step, cause, advice) = match (error.code, exchange) {
        _ if let Some(limit) = reached_limit(error) => {
            (Step::Startup, Cause::Full(limit), "; close sessions or raise the limit")
        }
        (SqlState::CANNOT_CONNECT_NOW, _) => {
            (Step::Startup, Cause::Unavailable, "; try again later")
        }
        (SqlState::UNKNOWN_DATABASE, _) => {
            (Step::Startup, Cause::Other, "; check the database's name")
        }
        (SqlState::INVALID_PASSWORD, _) => (Step::Authentication, Cause::Login, PASSWORD),
        (SqlState::INVALID_AUTHORIZATION, _) => {
            (Step::Authentication, Cause::Login, "; check the user and pg_hba.conf")
        }
        (_, Exchange::Unasked | Exchange::Accepted) => (Step::Startup, Cause::Other, ""),
        // Poolers have no SQLSTATE of their own for a wrong password.
        _ => (Step::Authentication, Cause::Login, PASSWORD),
    };
    let mut text = error.to_string();
    if let Some(password) = disclosed {
        text = text.replace(password.expose(), "***");
    }
    step.failed(cause, text.replace(char::is_control, " ") + advice)
}

/// Postgres translates its messages, so the routine tells its limits apart. PgBouncer has one
/// SQLSTATE for everything, and only English messages.
fn reached_limit(error: &ServerError) -> Option<Limit> {
    match (error.code, error.routine.as_str()) {
        (SqlState::TOO_MANY_CONNECTIONS, "InitializeSessionUserId") => Some(Limit::Role),
        (SqlState::TOO_MANY_CONNECTIONS, "CheckMyDatabase") => Some(Limit::Database),
        (SqlState::TOO_MANY_CONNECTIONS, _) => Some(Limit::Server),
        (SqlState::PROTOCOL_VIOLATION, _)
            if error.message.contains("max_user_client_connections") =>
        {
            Some(Limit::Role)
        }
        (SqlState::PROTOCOL_VIOLATION, _)
            if error.message.contains("max_db_client_connections") =>
        {
            Some(Limit::Database)
        }
        (SqlState::PROTOCOL_VIOLATION, _) if error.message.contains("max_client_conn") => {
            Some(Limit::Server)
        }
        _ => None,
    }
}

/// Fails unless the session answers, and is of the wanted kind.
pub(crate) async fn check_target(
    connection: &mut Connection,
    target: Target,
) -> Result<(), Failure> {
    const READ_ONLY: &str = "SELECT pg_catalog.current_setting('transaction_read_only')::bool";
    const STANDBY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
    let (question, wanted, otherwise) = match target {
        Target::Any => ("SELECT true", true, "the server gave no answer"),
        Target::ReadOnly(true) => (READ_ONLY, true, "the session is not read-only"),
        Target::ReadOnly(false) => (READ_ONLY, false, "the session is read-only"),
        Target::Standby(true) => (STANDBY, true, "the server is not a standby"),
        Target::Standby(false) => (STANDBY, false, "the server is a standby"),
    };
    let unfit = |reason| Step::Target.failed(Cause::Unavailable, reason);
    connection.outbox().statement(question, &[])?;
    connection.outbox().sync();
    let mut answer = None;
    loop {
        match connection.message().await? {
            Message::DataRow { .. } => {
                answer = Some(connection.field(1).await? == Field::Value(b"t"));
            }
            Message::ErrorResponse(error) => return Err(unfit(error.to_string())),
            Message::ReadyForQuery if answer == Some(wanted) => return Ok(()),
            Message::ReadyForQuery => return Err(unfit(format!("{otherwise}; list another host"))),
            _ => {}
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let in_tls = if let Error::Io(error) = &error { tls::explain(error) } else { None };
        in_tls.unwrap_or_else(|| not_postgres(error))
    }
}
