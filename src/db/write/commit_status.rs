//! Asks Postgres what became of a transaction whose `COMMIT` got no answer.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::sleep;

use crate::base::cancel::Cancel;
use crate::db::catalog;
use crate::db::deadline::Deadline;
use crate::db::read;
use crate::db::session::target::Target;
use crate::db::sql::Sql;

/// How long the question may take. This has to cover the end of the backend that was lost, and a new
/// connection.
const TIME_TO_ASK: Duration = Duration::from_secs(4);
const ASK_EVERY: Duration = Duration::from_millis(50);

/// Gives a [`TransactionId`]. A transaction that has changed nothing has no id.
pub static TRANSACTION: LazyLock<String> =
    LazyLock::new(|| expand("SELECT pg_catalog.pg_current_xact_id_if_assigned(), (:server_start)"));

/// After a failover or a crash the id `$1` may be another transaction's. So the answer counts only if the
/// server's start is still `$2`.
static STATUS: LazyLock<String> = LazyLock::new(|| {
    expand(
        "SELECT CASE WHEN (:server_start) = $2 THEN pg_xact_status($1::xid8) END,
          current_setting('synchronous_standby_names') <> ''",
    )
});

fn expand(query: &str) -> String {
    catalog::expand_with(query, &[("server_start", include_str!("server_start.sql"))])
}

/// A transaction's id, and the start of the server that ran it.
#[derive(Clone, serde::Deserialize, serde::Serialize)]
pub struct TransactionId(Option<String>, String);

pub enum CommitStatus {
    Committed,
    /// The transaction has committed, but a failover could still lose it: no synchronous standby may have
    /// it.
    Unconfirmed,
    Aborted,
    /// The transaction is over, and Postgres no longer knows how it ended, as after a restart.
    Forgotten,
    Unknown,
}

impl TransactionId {
    /// The id as rows bear it, in 32 bits.
    pub fn short_id(&self) -> u32 {
        self.id().unwrap_or(0) as u32
    }

    fn id(&self) -> Option<u64> {
        self.0.as_ref()?.parse().ok()
    }

    /// Lets the caller's reads on a standby tell whether they see this transaction yet.
    pub(super) fn note_commit(&self, target: Target) {
        if let Some((caller, id)) = target.caller.zip(self.id()) {
            target.pool.last_writes.note(caller, id);
        }
    }

    /// The connection that ran the transaction has to be given up first, so that the transaction cannot
    /// stay in progress.
    pub(in crate::db) async fn commit_status(&self, target: Target<'_>) -> CommitStatus {
        let Self(Some(id), server) = self else { return CommitStatus::Unknown };
        let deadline = Deadline::start(TIME_TO_ASK, Cancel::NEVER);
        let target = Target { deadline: &deadline, ..target };
        loop {
            let question = Sql::with(&STATUS, [id.as_str().into(), server.as_str().into()]);
            let answer = read::fetch::<(Option<String>, bool)>(target, question).await;
            match answer.ok().and_then(|mut rows| rows.pop()) {
                Some((Some(status), _)) if status == "aborted" => return CommitStatus::Aborted,
                Some((Some(status), true)) if status == "committed" => {
                    return CommitStatus::Unconfirmed;
                }
                Some((Some(status), false)) if status == "committed" => {
                    return CommitStatus::Committed;
                }
                Some((Some(status), false))
                    if status == "in progress" && !deadline.left().is_zero() =>
                {
                    sleep(ASK_EVERY).await;
                }
                Some((None, _)) => return CommitStatus::Forgotten,
                _ => return CommitStatus::Unknown,
            }
        }
    }
}
