//! From an open stream to a session that is ready for statements.

#[cfg(test)]
mod tests;

use crate::SqlState;
use crate::auth::{AuthState, Authenticator};
use crate::failure::{Cause, ConnectStep, Failure, Limit, not_postgres};
use crate::{Authentication, Config, Connection, Error, Message, Secret, ServerError, tls};

const UNEXPECTED: Error = Error::Protocol("a message comes out of turn");

/// Sends the startup message, logs in and waits for ReadyForQuery.
pub(crate) async fn start(
    connection: &mut Connection,
    config: &Config,
    authenticator: &Authenticator<'_>,
) -> Result<(), Failure> {
    connection.outbox().startup(config.startup_parameters());
    let mut state = AuthState::default();
    // Only a server that was sent the password itself could repeat it.
    let mut disclosed = None;
    loop {
        let accepted = matches!(state, AuthState::Accepted);
        match connection.message().await? {
            Message::Authentication(request) => {
                if request == Authentication::CleartextPassword {
                    disclosed = authenticator.password.ok();
                }
                state = (authenticator.answer(state, request, connection.outbox()))
                    .map_err(|reason| ConnectStep::Authentication.failed(Cause::Other, reason))?;
            }
            Message::BackendKeyData { pid, key } if accepted => {
                (connection.canceller.pid, connection.canceller.key) = (pid, key);
            }
            Message::ReadyForQuery if accepted => return Ok(()),
            Message::ErrorResponse(error) => return Err(refused(&error, &state, disclosed)),
            _ => return Err(UNEXPECTED.into()),
        }
    }
}

fn refused(error: &ServerError, state: &AuthState, disclosed: Option<&Secret>) -> Failure {
    const PASSWORD: &str = "; check the user and the password";
    let (step, cause, advice) = match (error.code, state) {
        _ if let Some(limit) = reached_limit(error) => {
            (ConnectStep::Startup, Cause::Full(limit), "; close sessions or raise the limit")
        }
        (SqlState::CANNOT_CONNECT_NOW, _) => {
            (ConnectStep::Startup, Cause::Unavailable, "; try again later")
        }
        (SqlState::UNKNOWN_DATABASE, _) => {
            (ConnectStep::Startup, Cause::Other, "; check the database's name")
        }
        (SqlState::INVALID_PASSWORD, _) => {
            (ConnectStep::Authentication, Cause::LoginRefused, PASSWORD)
        }
        (SqlState::INVALID_AUTHORIZATION, _) => {
            (ConnectStep::Authentication, Cause::LoginRefused, "; check the user and pg_hba.conf")
        }
        (_, AuthState::Unasked | AuthState::Accepted) => (ConnectStep::Startup, Cause::Other, ""),
        // Poolers have no SQLSTATE of their own for a wrong password.
        _ => (ConnectStep::Authentication, Cause::LoginRefused, PASSWORD),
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

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let in_tls = if let Error::Io(error) = &error { tls::explain(error) } else { None };
        in_tls.unwrap_or_else(|| not_postgres(error))
    }
}
