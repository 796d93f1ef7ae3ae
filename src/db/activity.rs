//! Puts a call's status into words, with what a second connection can see of its backend.

use std::time::Duration;

use serde::Deserialize;

use super::deadline::Deadline;
use super::read;
use super::session::target::Target;
use super::sql::Sql;
use super::status::Status;
use crate::base::cancel::Cancel;
use crate::base::limits::Limits;

const QUERY_TIMEOUT: Duration = Duration::from_millis(500);

const ACTIVITY: &str = include_str!("activity.sql");

#[derive(Default, Deserialize)]
struct ActivityRow {
    blocker: Option<i32>,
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
    } else if let Some((pool, pid, names_tables)) = &activity.backend {
        let deadline = Deadline::start(QUERY_TIMEOUT, Cancel::NEVER);
        let question = Sql::with(ACTIVITY, [pid.to_string().as_str().into()]);
        let rows =
            read::fetch::<ActivityRow>(Target::own(pool, Limits::LEAST, &deadline), question).await;
        let ActivityRow { blocker, table, phase } =
            rows.ok().and_then(|mut it| it.pop()).unwrap_or_default();
        message.extend(phase.map(|phase| format!(" ({phase})")));
        let table =
            table.filter(|_| *names_tables).map(|it| format!(" on {it}")).unwrap_or_default();
        message.extend(
            blocker.map(|pid| {
                format!(". Waiting for a lock{table}, behind the session with pid {pid}")
            }),
        );
    }
    Activity { message: message + ".", rows: activity.rows }
}
