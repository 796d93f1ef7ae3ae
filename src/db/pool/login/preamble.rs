//! The statements that open and reset every transaction.

use adaptive_pg_wire::Outbox;

use crate::db::pipeline::{RESET, ask, send};
use crate::db::pool::login::Login;
use crate::db::pool::login::caller_settings::CallerSettings;
use crate::db::pool::login::probe::ServerTraits;
use crate::db::pool::login::stored_settings::{self, Timeouts};

/// These settings are made per transaction, since poolers refuse them at startup. `DateStyle = ISO` changes
/// only the output, and `TimeZone` is left alone.
const SETTINGS: [&str; 2] = ["SET LOCAL DateStyle = ISO", "SET LOCAL extra_float_digits = 3"];
/// A busy backend does not otherwise notice that we have gone.
const CHECK_CONNECTION: &str = "SET LOCAL client_connection_check_interval = 250";

/// Identifies the backend, and tells how long it would wait for a lock. Being a query, it also takes the snapshot, after which the transaction can no longer be made
/// `READ WRITE`.
pub(in crate::db::pool) const BACKEND: &str = "SELECT pg_catalog.pg_backend_pid(), pg_catalog.now(), pg_catalog.current_setting('lock_timeout')";

/// The positions in the pipeline of the replies to [`ask_for_backend`]. Both are absent if it was left out.
#[derive(Default)]
pub struct OpeningReplies {
    pub backend: Option<u64>,
    /// The reply with the stored timeouts, if Postgres was asked for them.
    pub stored: Option<u64>,
}

/// `timeout` is ours, in milliseconds. Without `stored`, [`ask_for_backend`] has to follow, and sets it.
pub fn queue_opening(
    outbox: &mut Outbox,
    login: &Login,
    begin: &str,
    timeout: u64,
    stored: Option<Timeouts>,
    caller_settings: Option<CallerSettings>,
) {
    send(outbox, begin);
    stored.inspect(|stored| stored.queue_lower(outbox, timeout));
    queue_settings(outbox, login, caller_settings);
}

/// Follows [`queue_opening`]. Without `stored`, it also asks Postgres for its timeouts.
pub fn ask_for_backend(
    outbox: &mut Outbox,
    login: &Login,
    timeout: u64,
    stored: Option<Timeouts>,
) -> OpeningReplies {
    ask(outbox, BACKEND, &[]);
    let backend = outbox.describes();
    let stored = stored.is_none().then(|| {
        let query = stored_settings::query(timeout, login.server().shows_stored_settings);
        ask(outbox, query.as_str(), &[]);
        outbox.describes()
    });
    // Replies wait for a Sync, so the pid would not arrive while the statement hangs.
    outbox.flush();
    OpeningReplies { backend: Some(backend), stored }
}

fn queue_settings(outbox: &mut Outbox, login: &Login, caller_settings: Option<CallerSettings>) {
    let server = login.server();
    login.session.queue(outbox, server);
    caller_settings.inspect(|it| it.queue(outbox, login));
    let watch = server.checks_connection.then_some(CHECK_CONNECTION);
    SETTINGS.into_iter().chain(watch).for_each(|setting| send(outbox, setting));
}

/// Takes an open transaction back to the role and the settings that its opening gave it.
pub fn queue_first_settings(
    outbox: &mut Outbox,
    login: &Login,
    timeout: u64,
    caller_settings: Option<CallerSettings>,
) {
    for reset in ["RESET SESSION AUTHORIZATION", "RESET ROLE", "RESET ALL"] {
        send(outbox, reset);
    }
    queue_encoding(outbox, login.server());
    login.stored.recent().unwrap_or(Timeouts::NONE).queue_lower(outbox, timeout);
    queue_settings(outbox, login, caller_settings);
}

pub fn queue_reset(outbox: &mut Outbox, server: ServerTraits) {
    outbox.forget_prepared();
    send(outbox, RESET);
    queue_encoding(outbox, server);
}

/// A pooler applies our encoding with a `SET`, which a reset undoes.
fn queue_encoding(outbox: &mut Outbox, server: ServerTraits) {
    if server.is_pooler {
        send(outbox, "SET client_encoding = 'UTF8'");
    }
}
