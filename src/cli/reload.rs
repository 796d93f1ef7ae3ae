//! Loads the files again on SIGHUP, and when one of them has changed.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::runtime::Hangups;
use super::source::{Source, refusals};
use crate::config::{Config, Faults, Files};
use crate::mcp::Endpoint;
use crate::observe::{Event, emit, metrics, set_log_format};
use crate::server::checks::Finding;
use crate::server::{Purpose, Server};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Half an access.yaml can be valid, and grant more than the whole.
const STILL_FOR: Duration = Duration::from_secs(1);
/// Files that load may have been refused only because Postgres was down, or lacked a grant.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Never ends. `logged` are the reports so far, which a reload does not repeat.
pub async fn watch(
    endpoint: Arc<Endpoint>,
    source: Source,
    mut hangups: Hangups,
    mut logged: Vec<Finding>,
) {
    let (mut files, mut retries) = (endpoint.server.snapshot().files.clone(), false);
    loop {
        let mut is_retry = false;
        tokio::select! {
            () = hangups.next() => {}
            () = changed(&files) => still(&files).await,
            () = sleep(RETRY_AFTER), if retries => is_retry = true,
        }
        // The checks can take long, and must not hold up a newer change, which may revoke someone.
        while let Some(loaded) = load(&source, &mut files).await {
            let does_load = loaded.is_ok();
            let findings = tokio::select! {
                findings = apply(&endpoint.server, loaded, is_retry) => findings,
                () = changed(&files) => {
                    still(&files).await;
                    is_retry = false;
                    continue;
                }
            };
            retries = !report(findings, is_retry, &mut logged) && does_load;
            break;
        }
    }
}

/// Reads the files until none has changed meanwhile.
async fn load(source: &Source, files: &mut Files) -> Option<Result<Config, Faults>> {
    loop {
        let source = source.clone();
        let loaded = tokio::task::spawn_blocking(move || source.load()).await.ok()?;
        files.clone_from(
            loaded.as_ref().map_or_else(|faults| &faults.files, |config| &config.files),
        );
        if files.stamps_now() == files.stamps_then() {
            return Some(loaded);
        }
        still(files).await;
    }
}

async fn changed(files: &Files) {
    let then = files.stamps_then();
    while files.stamps_now() == then {
        sleep(LOOK_EVERY).await;
    }
}

async fn still(files: &Files) {
    let (mut last, mut since) = (files.stamps_now(), Instant::now());
    while since.elapsed() < STILL_FOR {
        sleep(STILL_FOR / 4).await;
        let now = files.stamps_now();
        if now != last {
            (last, since) = (now, Instant::now());
        }
    }
}

async fn apply(server: &Server, loaded: Result<Config, Faults>, is_retry: bool) -> Vec<Finding> {
    let mut config = match loaded {
        Ok(config) => config,
        Err(faults) => return refusals(faults),
    };
    let before = server.snapshot();
    let changes = [
        ("listen or tls", config.listen != before.listen),
        ("admin_listen", config.site.admin_listen != before.site.admin_listen),
    ];
    for (key, _) in changes.into_iter().filter(|(_, has_changed)| *has_changed && !is_retry) {
        emit(Event::NeedsRestart(key));
    }
    (config.listen, config.site.admin_listen) =
        (before.listen.clone(), before.site.admin_listen.clone());
    let findings = Box::pin(server.swap(config)).await;
    set_log_format(server.snapshot().site.log);
    findings
}

/// Logs how a reload has ended, and returns whether it was applied. A retry that fails again says nothing.
fn report(findings: Vec<Finding>, is_retry: bool, logged: &mut Vec<Finding>) -> bool {
    let is_applied = !findings.iter().any(Finding::is_refusal);
    if is_applied || !is_retry {
        let new = Vec::from_iter(findings.into_iter().filter(|it| !logged.contains(it)));
        Purpose::Serve.log(&new);
        logged.extend(new.into_iter().filter(|it| !it.is_refusal()));
        metrics::count_reload(is_applied);
        emit(if is_applied { Event::Reloaded } else { Event::NotReloaded });
    }
    is_applied
}
