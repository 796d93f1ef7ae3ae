//! Loads the files again on SIGHUP, and when one of them has changed.
//!
//! A reload applies whole or not at all, with one exception: the access that it takes away ends in any case.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::runtime::Hangups;
use super::source::{Source, refusals};
use crate::config::{Config, Faults, Files, Mode, revocations};
use crate::mcp::Endpoint;
use crate::observe::{Event, emit, metrics, set_log_format};
use crate::server::checks::Finding;
use crate::server::{Purpose, Server, Snapshot};
use crate::tools::registry;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Half an access.yaml can be valid, and grant more than the whole.
const STILL_FOR: Duration = Duration::from_secs(1);
/// Files that load may have been refused only because Postgres was down, or lacked a grant.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// Checks that pass within this time switch over in one step, so a caller whose login or context changes
/// is never left without tools in between.
const HEAD_START: Duration = Duration::from_millis(250);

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
        while let Some((loaded, allowed)) = load(&source, &endpoint.server, &mut files).await {
            let does_load = loaded.is_ok();
            let findings = tokio::select! {
                findings = apply_or_narrow(&endpoint.server, loaded, allowed.as_ref(), is_retry) => findings,
                () = changed(&files) => {
                    still(&files).await;
                    is_retry = false;
                    continue;
                }
            };
            retries = !report(findings, is_retry, allowed.is_some(), &mut logged) && does_load;
            break;
        }
    }
}

/// Reads the files until none has changed meanwhile. Gives the configuration, and who is still allowed in.
async fn load(
    source: &Source,
    server: &Server,
    files: &mut Files,
) -> Option<(Result<Config, Faults>, Option<Mode>)> {
    loop {
        let (source, running) = (source.clone(), server.snapshot());
        let read = move || {
            let loaded = source.load();
            let mut files = loaded.as_ref().map_or_else(|it| &it.files, |it| &it.files).clone();
            let allowed = still_allowed(&source, &running, &mut files);
            ((loaded, allowed), files)
        };
        let outcome;
        (outcome, *files) = tokio::task::spawn_blocking(read).await.ok()?;
        if files.stamps_now() == files.stamps_then() {
            return Some(outcome);
        }
        still(files).await;
    }
}

/// A server.yaml that does not parse names no access.yaml, so the running one is read, and joins `files`.
fn still_allowed(source: &Source, running: &Snapshot, files: &mut Files) -> Option<Mode> {
    let Source::File(server_yaml) = source else { return None };
    let Some(running_path) = running.files.access_file() else {
        return revocations::gateway_tokens(server_yaml);
    };
    let (path, access) = (files.access_file().unwrap_or(running_path).to_owned(), &running.access);
    let mut builtins = registry::for_config();
    builtins.retain(|tool| !running.has_catalog_tool(tool.name));
    revocations::callers(&path, access.limits, &builtins, files)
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

async fn apply_or_narrow(
    server: &Server,
    loaded: Result<Config, Faults>,
    allowed: Option<&Mode>,
    is_retry: bool,
) -> Vec<Finding> {
    let mut applying = pin!(apply(server, loaded, is_retry));
    let early = timeout(HEAD_START, &mut applying).await.ok();
    let is_applied = early.as_ref().is_some_and(|it| !it.iter().any(Finding::is_refusal));
    if let Some(allowed) = allowed.filter(|_| !is_applied) {
        server.narrow(allowed);
    }
    match early {
        Some(findings) => findings,
        None => applying.await,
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
fn report(
    findings: Vec<Finding>,
    is_retry: bool,
    has_narrowed: bool,
    logged: &mut Vec<Finding>,
) -> bool {
    let is_applied = !findings.iter().any(Finding::is_refusal);
    if is_applied || !is_retry {
        let new = Vec::from_iter(findings.into_iter().filter(|it| !logged.contains(it)));
        Purpose::Serve.log(&new);
        logged.extend(new.into_iter().filter(|it| !it.is_refusal()));
        metrics::count_reload(is_applied);
        emit(if is_applied { Event::Reloaded } else { Event::NotReloaded { has_narrowed } });
    }
    is_applied
}
