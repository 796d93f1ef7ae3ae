//! Ends a change of structure that keeps another session waiting for too long.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::base::cancel::Cancel;
use crate::base::refusal::Refusal;
use crate::db::deadline::Deadline;
use crate::db::fault::Fault;
use crate::db::read;
use crate::db::session::exchange::Exchange;
use crate::db::session::terms::Terms;
use crate::db::sql::Sql;

/// It has to cover a new connection.
const TIME_TO_LOOK: Duration = Duration::from_secs(1);

/// The session that has waited longest for the backend `$1`, and for how many seconds. One that queues
/// behind a lock which we are still waiting for counts too.
const LONGEST_WAIT: &str =
    "SELECT pid, coalesce(date_part('epoch', clock_timestamp() - waitstart), 0)
    FROM pg_locks WHERE CASE WHEN NOT granted THEN $1 = ANY (pg_blocking_pids(pid)) END
    ORDER BY waitstart LIMIT 1";

#[derive(Clone, Copy)]
pub struct Lookout {
    pid: i32,
    since: Instant,
}

impl Lookout {
    /// Before the backend takes its first lock.
    pub fn post(exchange: &Exchange) -> Self {
        Self { pid: exchange.pid(), since: Instant::now() }
    }

    /// Runs `work`, unless it has to yield first.
    pub async fn over<T>(
        lookout: Option<Self>,
        terms: Terms<'_>,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let Some(lookout) = lookout else { return work.await };
        tokio::select! {
            biased;
            outcome = work => outcome,
            why = Box::pin(lookout.alarm(terms)) => Err(Fault::refused(Refusal::Blocking, why)),
        }
    }

    /// Nobody can have waited for `blocking` before that long has passed, so a quick change needs no
    /// second connection. Each look tells when the next one is due.
    async fn alarm(self, terms: Terms<'_>) -> String {
        let blocking = terms.limits.blocking;
        sleep_until(self.since + blocking).await;
        loop {
            let deadline = Deadline::start(TIME_TO_LOOK, Cancel::NEVER);
            let question = Sql::with(LONGEST_WAIT, [self.pid.to_string().as_str().into()]);
            let (asked, look) = (
                Instant::now(),
                read::fetch::<(i32, f64)>(Terms::own(terms.pool, &deadline), question),
            );
            let Some(Ok(mut waits)) =
                (if terms.pool.has_room_for_two() { Some(look.await) } else { None })
            else {
                return format!(
                    "the change has held its locks for the blocking limit of {blocking:?}. No second connection \
                     could look whether another session waits for them, so it has yielded."
                );
            };
            let (pid, seconds) = waits.pop().unwrap_or_default();
            match blocking.checked_sub(Duration::try_from_secs_f64(seconds).unwrap_or_default()) {
                Some(left) => sleep(left.saturating_sub(asked.elapsed())).await,
                None => {
                    return format!(
                        "another session (pid {pid}) has waited for this change's locks for the blocking limit of \
                     {blocking:?}, so the change has yielded."
                    );
                }
            }
        }
    }
}
