//! Ends a change of structure once other sessions have waited for it too long, all their waits together.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::base::cancel::Cancel;
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::db::deadline::Deadline;
use crate::db::fault::Fault;
use crate::db::read;
use crate::db::session::exchange::Exchange;
use crate::db::session::target::Target;
use crate::db::sql::Sql;

/// How long one check for waiting sessions may take. This has to cover a new connection.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause between two checks is this part of `blocking`, within the bounds below.
const CHECKS_PER_LIMIT: u32 = 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A session that waits for the backend `$1`. One that queues behind a lock which we are still waiting
/// for counts too.
const WAITING_SESSION: &str = "SELECT pid FROM pg_locks
    WHERE CASE WHEN NOT granted THEN $1 = ANY (pg_blocking_pids(pid)) END LIMIT 1";

#[derive(Clone, Copy)]
pub struct BlockingWatchdog {
    pid: i32,
}

impl BlockingWatchdog {
    /// Watches the exchange's backend. This has to come before the backend takes its first lock.
    pub fn new(exchange: &Exchange) -> Self {
        Self { pid: exchange.pid() }
    }

    /// Runs `work`, and refuses the change if other sessions wait too long for its locks meanwhile.
    pub async fn supervise<T>(
        watchdog: Option<Self>,
        target: Target<'_>,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let Some(watchdog) = watchdog else { return work.await };
        tokio::select! {
            biased;
            outcome = work => outcome,
            why = Box::pin(watchdog.until_limit_reached(target)) => Err(Fault::refused(Refusal::Blocking, why)),
        }
    }

    /// An application with a short timeout never waits long at a time: its queries fail, and new ones take
    /// their place. So this samples whether anybody waits, and adds up the time. A change that ends before
    /// the first check needs no second connection.
    async fn until_limit_reached(self, target: Target<'_>) -> String {
        let blocking = target.limits.blocking;
        let pause = (blocking / CHECKS_PER_LIMIT).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        // When the last check was, if it found somebody waiting.
        let mut waiting_at: Option<Instant> = None;
        loop {
            sleep(pause).await;
            let who = match self.waiting_session(target).await {
                Some(None) => {
                    waiting_at = None;
                    continue;
                }
                Some(Some(pid)) => format!(
                    "another session (pid {pid}) is waiting for this change's locks, and sessions have waited for \
                     the blocking limit of {blocking:?} in all, so the change has yielded."
                ),
                None => format!(
                    "the change has held its locks for the blocking limit of {blocking:?}. No second connection \
                     could look whether another session waits for them, so it has yielded."
                ),
            };
            let waited = waiting_at.replace(Instant::now()).map_or(pause, |last| last.elapsed());
            if target.deadline.add_blocking(waited) >= blocking {
                return who;
            }
        }
    }

    /// The pid of a waiting session, if any. `None` if no connection could check, which counts as a wait.
    async fn waiting_session(self, target: Target<'_>) -> Option<Option<i32>> {
        if !target.pool.has_room_for_two() {
            return None;
        }
        let deadline = Deadline::start(CHECK_TIMEOUT, Cancel::NEVER);
        let question = Sql::with(WAITING_SESSION, [self.pid.to_string().as_str().into()]);
        let waiting =
            read::fetch::<(i32,)>(Target::own(target.pool, Limits::LEAST, &deadline), question)
                .await;
        Some(waiting.ok()?.pop().map(|(pid,)| pid))
    }
}
