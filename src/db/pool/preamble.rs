//! The statements that open and reset every transaction, which a spare rehearses before its call.

use adaptive_pg_wire::{self as wire, Connection, Outbox};

use super::login::Login;
use super::probe::ServerTraits;
use super::stored::Timeouts;
use crate::db::pipeline::{PIN_PATH, RESET, ask, send};

/// Local, since poolers refuse them at startup. `DateStyle = ISO` changes only the output, and
/// `TimeZone` is left alone.
const SETTINGS: [&str; 2] = ["SET LOCAL DateStyle = ISO", "SET LOCAL extra_float_digits = 3"];
/// A busy backend does not otherwise notice that we have gone.
const CHECK_CONNECTION: &str = "SET LOCAL client_connection_check_interval = 250";

/// As a query it also takes the snapshot, after which the transaction can no longer be made
/// `READ WRITE`.
const BACKEND: &str = "SELECT pg_catalog.pg_backend_pid(), pg_catalog.now()";

/// Makes `PREPARE TRANSACTION` fail, which would leave a transaction that outlives the connection.
pub(in crate::db) const READ_GUARD: &str = "DECLARE apm_guard CURSOR WITH HOLD FOR SELECT";

/// A new backend first has to fill its catalog caches, so a spare does that before its call.
pub(in crate::db) async fn warm(
    connection: &mut Connection,
    login: &Login,
) -> Result<(), wire::Error> {
    let (outbox, server) = (connection.outbox(), login.server());
    // A deferrable one would wait for other sessions' writes.
    queue_opening(outbox, login, "BEGIN READ ONLY, NOT DEFERRABLE", "5000", Some(Timeouts::NONE));
    send(outbox, READ_GUARD);
    send(outbox, PIN_PATH);
    WARM_UP.iter().for_each(|sql| ask(outbox, sql, &[]));
    outbox.sync();
    send(outbox, "ROLLBACK");
    // A pooler's backend may have served others, so it is reset. On a direct connection a reset
    // would only undo what a login trigger has set.
    if server.is_pooler {
        queue_reset(outbox, server);
    }
    outbox.sync();
    connection.drain().await
}

/// Uses what most queries do: a scan with and without an index, statistics, a sort, and the
/// comparison and printing of the common types. It reads only what every login may.
const WARM_UP: [&str; 2] = [
    "SELECT attnum::int4, attnum::int8, attnum::numeric, attname::text, attname::varchar,
      attnotnull, now(), now()::timestamp, now()::date
    FROM pg_catalog.pg_attribute WHERE attrelid = 1259 AND attnum = 1",
    "SELECT * FROM (SELECT oid::int4 a, oid::int8 b, amname::text c FROM pg_catalog.pg_am) t
    WHERE a = 403 AND b = 403 AND a <= 403 AND b > 0 AND c = 'btree' ORDER BY a LIMIT 1",
];

/// `timeout` is ours, in milliseconds. Without `stored`, Postgres is asked for its timeouts.
pub fn queue_opening(
    outbox: &mut Outbox,
    login: &Login,
    begin: &str,
    timeout: &str,
    stored: Option<Timeouts>,
) {
    let server = login.server();
    send(outbox, begin);
    if let Some(stored) = stored {
        stored.queue_lower(outbox, timeout);
    }
    login.session.queue(outbox, server);
    let watch = server.checks_connection.then_some(CHECK_CONNECTION);
    SETTINGS.into_iter().chain(watch).for_each(|setting| send(outbox, setting));
    ask(outbox, BACKEND, &[]);
    if stored.is_none() {
        Timeouts::queue_reading(outbox, timeout, server.shows_stored_settings);
    }
    // Replies wait for a Sync, so the pid would not arrive while the statement hangs.
    outbox.flush();
}

pub fn queue_reset(outbox: &mut Outbox, server: ServerTraits) {
    send(outbox, RESET);
    if server.is_pooler {
        // A pooler applies our encoding with a SET, which the reset has just undone.
        send(outbox, "SET client_encoding = 'UTF8'");
    }
}
