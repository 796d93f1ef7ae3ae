//! Lets a slow job outlast its call, whose client then gets a handle in place of the result.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::sleep;

use crate::base::error::Result;
use crate::call::{Admission, JobTerms};
use crate::db::Status;
use crate::server::Server;
use crate::tools::jobs::handles::Job;

/// A caller's entry can also expire by itself, so no reload tells of every revocation.
const CHECK_CALLER_EVERY: Duration = Duration::from_millis(250);

pub const REVOKED: &str = "You no longer have this tool or this database.";

/// Ends when it is time to answer with a handle. The wait for an approval does not count, since only the call itself can ask.
pub async fn due(terms: Option<JobTerms>, status: &Status) -> JobTerms {
    let Some(terms) = terms else { return std::future::pending().await };
    status.has_begun().await;
    sleep(terms.answer_within).await;
    terms
}

/// Ends when the caller of a job has lost its tool or its `database`. A call that is no job has none, and runs to its end.
pub async fn revoked(server: &Server, admission: &Admission, database: Option<&str>) {
    let Some(database) = database else { return std::future::pending().await };
    loop {
        sleep(CHECK_CALLER_EVERY).await;
        if !admission.is_granted_under(&server.snapshot(), database) {
            return;
        }
    }
}

/// Runs the `work` to its end, and keeps its result. It is cancelled once its caller is `revoked`.
pub async fn see_through(
    job: &Job,
    revoked: impl Future<Output = ()>,
    work: impl Future<Output = Result<Vec<Bytes>>>,
) {
    let watching = async {
        revoked.await;
        job.cancel();
        std::future::pending().await
    };
    job.finish(tokio::select! {
        result = work => result,
        never = watching => never,
    });
}
