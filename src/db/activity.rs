//! Puts a call's status into words, with what a second connection can see of its backend.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::deadline::Deadline;
use super::read;
use super::session::target::Target;
use super::sql::Sql;
use super::status::{Backend, Status};
use crate::base::cancel::Cancel;
use crate::base::duration::parse_duration;
use crate::base::error::Result;
use crate::base::limits::Limits;
use crate::base::refusal::Refusal;
use crate::base::text::quoted;

const QUERY_TIMEOUT: Duration = Duration::from_millis(500);
/// How often a slow call's backend is looked at, unless a timeout would end its wait before that.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(50);

const ACTIVITY: &str = include_str!("activity.sql");

#[derive(Default, Deserialize)]
struct Seen {
    /// The pid, the application and the state of the session that holds the backend up.
    holder: Option<(i32, Option<String>, Option<String>)>,
    table: Option<String>,
    phase: Option<String>,
}

pub struct Activity {
    pub message: String,
    pub rows: Option<(u64, Option<u64>)>,
}

pub async fn of(status: &Status) -> Activity {
    let activity = status.activity.lock().unwrap().clone();
    let mut message = activity.doing.unwrap_or_else(|| "Running".into());
    match activity.rows {
        Some((done, Some(total))) => message += &format!(": {done} of {total} rows"),
        Some((done, None)) => message += &format!(": {done} rows"),
        None => {}
    }
    if activity.is_queued {
        message += ". Waiting for a free connection";
    } else if let Some(backend) = &activity.backend {
        let seen = look_at(backend).await;
        message.extend(seen.phase.as_ref().map(|phase| format!(" ({phase})")));
        message.extend(seen.wait().map(|wait| format!(". Waiting for {wait}")));
    }
    Activity { message: message + ".", rows: activity.rows }
}

/// Runs a call's `work`. If that times out on a lock, its error names who held it. Postgres no longer
/// knows by then, so the backend is looked at while it waits.
pub async fn naming_lock_holder<T>(
    status: &Status,
    timeout: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut wait = None;
    let watch = async {
        let mut last = Instant::now();
        loop {
            sleep(TICK).await;
            let Some(backend) = status.activity.lock().unwrap().backend.clone() else { continue };
            let lock_timeout = parse_duration(&backend.lock_timeout).unwrap_or(timeout);
            let [busy, _, most] = backend.pool.connections();
            if last.elapsed() + TICK >= LOOK_EVERY.min(timeout.min(lock_timeout) / 2) && busy < most
            {
                // A look that comes as the wait ends must not erase what the one before has seen.
                let seen = Box::pin(look_at(&backend)).await.wait();
                wait = seen.map(|it| (it, Instant::now())).or(wait.take());
                last = Instant::now();
            }
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = work => outcome,
        never = watch => never,
    };
    match (outcome, wait.filter(|(_, seen)| seen.elapsed() < 2 * LOOK_EVERY)) {
        (Err(error), Some((wait, _)))
            if matches!(error.refusal, Some(Refusal::Timeout | Refusal::LockTimeout)) =>
        {
            Err(error
                .and(&format!("It was waiting for {wait}. That transaction has to end first.")))
        }
        (outcome, _) => outcome,
    }
}

async fn look_at(backend: &Backend) -> Seen {
    let deadline = Deadline::start(QUERY_TIMEOUT, Cancel::NEVER);
    let question = Sql::with(ACTIVITY, [backend.pid.to_string().as_str().into()]);
    let rows = read::fetch(Target::own(&backend.pool, Limits::LEAST, &deadline), question).await;
    let seen: Seen = rows.ok().and_then(|mut it| it.pop()).unwrap_or_default();
    match backend.is_narrowed {
        true => {
            Seen { holder: seen.holder.map(|(pid, ..)| (pid, None, None)), table: None, ..seen }
        }
        false => seen,
    }
}

impl Seen {
    /// What the backend waits for, if it does.
    fn wait(&self) -> Option<String> {
        let (pid, application, state) = self.holder.as_ref()?;
        let table = self.table.as_ref().map(|it| format!(" on {it}")).unwrap_or_default();
        let about =
            Vec::from_iter(application.as_deref().map(quoted).into_iter().chain(state.clone()));
        let about =
            if about.is_empty() { String::new() } else { format!(" ({})", about.join(", ")) };
        Some(format!("a lock{table}, behind the session with pid {pid}{about}"))
    }
}
