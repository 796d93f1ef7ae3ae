//! The jobs that have outlasted their calls, and their results.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::json;
use tokio::sync::SetOnce;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::base::cancel::Cancel;
use crate::base::error::{Result, ToolError};
use crate::base::names::PrincipalId;
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::db::{Status, activity};
use crate::tools::output::Answer;

const KEPT_FOR: Duration = Duration::from_secs(60 * 60);
/// A job that is cancelled gets this long to end, so that the caller mostly learns what became of it.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Jobs(Mutex<Vec<Arc<Job>>>);

pub struct Job {
    id: String,
    owner: PrincipalId,
    /// Its tool and arguments, by which an identical call is known.
    call: String,
    status: Arc<Status>,
    token: CancellationToken,
    /// When it has ended, and its result's JSON or its error.
    end: SetOnce<(Instant, Result<Vec<Bytes>>)>,
}

impl Jobs {
    /// The `token` cancels the call that goes on as this job.
    pub fn add(
        &self,
        [id, call]: [String; 2],
        owner: PrincipalId,
        status: Arc<Status>,
        token: CancellationToken,
    ) -> Arc<Job> {
        let job = Arc::new(Job { id, owner, call, status, token, end: SetOnce::new() });
        self.0.lock().unwrap().push(job.clone());
        job
    }

    /// Another caller's job reads like one that does not exist.
    pub fn find(&self, owner: &PrincipalId, id: &str) -> Result<Arc<Job>> {
        self.first(|job| job.owner == *owner && job.id == id).ok_or_else(|| {
            ToolError::invalid(format!(
                "you have no job {}. A result is kept for an hour, and a job ends with its server process.",
                quoted(id)
            ))
        })
    }

    /// The caller's job that is running for this very `call`.
    pub fn running(&self, owner: &PrincipalId, call: &str) -> Option<Arc<Job>> {
        self.first(|job| {
            job.owner == *owner
                && job.call == call
                && !job.end.initialized()
                && !job.token.is_cancelled()
        })
    }

    fn first(&self, is_wanted: impl Fn(&Job) -> bool) -> Option<Arc<Job>> {
        let mut jobs = self.0.lock().unwrap();
        jobs.retain(|job| job.end.get().is_none_or(|(time, _)| time.elapsed() < KEPT_FOR));
        jobs.iter().find(|job| is_wanted(job)).cloned()
    }
}

impl Job {
    pub fn cancel(&self) {
        self.token.cancel();
    }

    pub fn finish(&self, result: Result<Vec<Bytes>>) {
        let _ = self.end.set((Instant::now(), result));
    }

    /// Gives the job's own result, or after `patience` its handle. To `cancel` the wait leaves the job running.
    pub async fn wait(&self, patience: Duration, cancel: &Cancel) -> Result<Answer> {
        let patience =
            if self.token.is_cancelled() { patience.max(TIME_TO_STOP) } else { patience };
        tokio::select! {
            biased;
            (_, result) = self.end.wait() => {
                // The error has had its advice when the job ended.
                result.clone().map(Answer::Json).map_err(|error| error.with(|it| it.has_advice = true))
            }
            () = sleep(patience) => Ok(Answer::Json(self.handle().await)),
            () = cancel.fired() => Err(ToolError::refused(Refusal::Cancelled, "the wait was cancelled, and the job goes on.")),
        }
    }

    /// The answer for a job that is still running.
    pub async fn handle(&self) -> Vec<Bytes> {
        let progress = activity::of(&self.status).await.message;
        let note = "It goes on. Call job with this id for its result.";
        let handle =
            json!({"job": self.id, "status": "running", "progress": progress, "note": note});
        vec![handle.to_string().into()]
    }
}
