//! Asks a new connection what kind of server it has reached.

use adaptive_pg_wire::{self as wire, Connection, Field, Message};

use crate::db::pipeline::{ask, send};

const PID: &str = "SELECT pg_catalog.pg_backend_pid()";
const IN_RECOVERY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
const LOGIN_TRIGGER: &str = "SELECT EXISTS (SELECT FROM pg_catalog.pg_event_trigger
    WHERE evtevent OPERATOR(pg_catalog.=) 'login' AND evtenabled OPERATOR(pg_catalog.<>) 'D')";
const STORED_SETTINGS: &str = "SELECT s.setconfig, s.setrole, s.setdatabase, d.oid, d.datname
    FROM pg_catalog.pg_db_role_setting s, pg_catalog.pg_database d LIMIT 0";
const MAX_CONNECTIONS: &str = "SHOW max_connections";
const LIMITED_TO_ONE: &str =
    "SELECT rolconnlimit OPERATOR(pg_catalog.=) 1 AND NOT rolsuper FROM pg_catalog.pg_roles
    WHERE rolname OPERATOR(pg_catalog.=) session_user";

/// What differs between servers.
#[derive(Clone, Copy)]
pub(in crate::db) struct ServerTraits {
    /// Postgres can notice a closed socket during a statement. It cannot on Windows, and Postgres 14
    /// can only on Linux.
    pub checks_connection: bool,
    pub is_pooler: bool,
    pub is_standby: bool,
    /// A reset would undo what a login trigger has set, so then no backend is reused.
    pub has_login_trigger: bool,
    /// The login may read what `ALTER ROLE … SET` has stored.
    pub shows_stored_settings: bool,
    pub max_connections: usize,
    /// The login has `CONNECTION LIMIT 1`, so a write would wait in vain for a second connection.
    pub is_limited_to_one: bool,
}

impl ServerTraits {
    /// What is safe to assume of any server.
    pub const WORST: Self = Self {
        checks_connection: false,
        is_pooler: true,
        is_standby: true,
        has_login_trigger: true,
        shows_stored_settings: false,
        // The default of Postgres.
        max_connections: 100,
        is_limited_to_one: false,
    };
}

/// Takes one round trip. Each question has its own Sync, so that one that fails, as where
/// `pg_event_trigger` is revoked, costs only its own answer. That answer is then taken from
/// [`ServerTraits::WORST`].
pub(in crate::db) async fn probe(connection: &mut Connection) -> Result<ServerTraits, wire::Error> {
    let outbox = connection.outbox();
    for question in
        [PID, IN_RECOVERY, LOGIN_TRIGGER, STORED_SETTINGS, MAX_CONNECTIONS, LIMITED_TO_ONE]
    {
        ask(outbox, question, &[]);
        outbox.sync();
    }
    send(outbox, "SET client_connection_check_interval = 250");
    send(outbox, "RESET client_connection_check_interval");
    outbox.sync();
    // A pooler invents the pid that it announces at login.
    let announced = connection.pid().to_string();
    Ok(ServerTraits {
        is_pooler: !answers(connection, &announced).await?,
        is_standby: !answers(connection, "f").await?,
        has_login_trigger: !answers(connection, "f").await?,
        shows_stored_settings: answers(connection, "").await?,
        max_connections: (answer(connection).await?.and_then(|text| text.parse().ok()))
            .unwrap_or(ServerTraits::WORST.max_connections),
        is_limited_to_one: answers(connection, "t").await?,
        checks_connection: answers(connection, "").await?,
    })
}

/// Whether the next question succeeded with `expected`, which is empty where no row is due.
async fn answers(connection: &mut Connection, expected: &str) -> Result<bool, wire::Error> {
    Ok(answer(connection).await?.is_some_and(|text| text == expected))
}

/// The one short value that the next question gives, which is empty without a row. `None` if it failed.
async fn answer(connection: &mut Connection) -> Result<Option<String>, wire::Error> {
    let mut answer = Some(String::new());
    loop {
        match connection.message().await? {
            Message::DataRow { .. } => {
                answer = match connection.field(16).await? {
                    Field::Value(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
                    _ => None,
                };
            }
            Message::ErrorResponse(_) => answer = None,
            Message::ReadyForQuery => return Ok(answer),
            _ => {}
        }
    }
}
