//! Asks Postgres what became of a transaction whose `COMMIT` got no answer.

use std::time::Duration;

use tokio::time::sleep;

use crate::base::cancel::Cancel;
use crate::db::deadline::Deadline;
use crate::db::read;
use crate::db::session::terms::Terms;
use crate::db::sql::Sql;

/// It has to cover the end of the backend that was lost, and a new connection.
const TIME_TO_ASK: Duration = Duration::from_secs(4);
const ASK_EVERY: Duration = Duration::from_millis(50);

macro_rules! life {
    () => {
        "pg_catalog.concat(pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time()), ' ',
          pg_catalog.date_part('epoch', pg_catalog.pg_stat_get_bgwriter_stat_reset_time()))"
    };
}

/// Gives a [`Transaction`]. One that has changed nothing has no id.
pub const TRANSACTION: &str =
    concat!("SELECT pg_catalog.pg_current_xact_id_if_assigned(), ", life!());

/// After a failover or a crash the id may be another transaction's, so the answer counts only from
/// the same life of the same server. A crash of one backend restarts no postmaster, but like a restart
/// it resets the statistics, which notes the time.
const STATUS: &str = concat!(
    "SELECT CASE WHEN ",
    life!(),
    " = $2 THEN pg_xact_status($1::xid8) END, current_setting('synchronous_standby_names') <> ''"
);

/// Its id, and which life of which server it ran in.
#[derive(Clone, serde::Deserialize, serde::Serialize)]
pub struct Transaction(Option<String>, String);

pub enum Fate {
    Committed,
    /// It has committed, but a failover could still lose it: no synchronous standby may have it.
    Unconfirmed,
    Aborted,
    Unknown,
}

impl Transaction {
    /// The id as rows bear it, in 32 bits.
    pub fn short_id(&self) -> u32 {
        self.id().unwrap_or(0) as u32
    }

    fn id(&self) -> Option<u64> {
        self.0.as_ref()?.parse().ok()
    }

    /// Lets the caller's reads on a standby tell whether they see this transaction yet.
    pub(super) fn note_commit(&self, terms: Terms) {
        if let Some((caller, id)) = terms.caller.zip(self.id()) {
            terms.pool.last_writes.note(caller, id);
        }
    }

    /// The connection that ran it has to be given up first, so that it cannot stay in progress.
    pub(in crate::db) async fn fate(&self, terms: Terms<'_>) -> Fate {
        let Self(Some(id), server) = self else { return Fate::Unknown };
        let deadline = Deadline::start(TIME_TO_ASK, Cancel::NEVER);
        let terms = Terms { deadline: &deadline, ..terms };
        loop {
            let question = Sql::with(STATUS, [id.as_str().into(), server.as_str().into()]);
            let answer = read::fetch::<(Option<String>, bool)>(terms, question).await;
            match answer.ok().and_then(|mut rows| rows.pop()) {
                Some((Some(status), _)) if status == "aborted" => return Fate::Aborted,
                Some((Some(status), true)) if status == "committed" => return Fate::Unconfirmed,
                Some((Some(status), false)) if status == "committed" => return Fate::Committed,
                Some((Some(status), false))
                    if status == "in progress" && !deadline.left().is_zero() =>
                {
                    sleep(ASK_EVERY).await;
                }
                _ => return Fate::Unknown,
            }
        }
    }
}
