//! Loads the files again on SIGHUP, and when one of them has changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::runtime::Hangups;
use crate::config::{self, Config, Faults, Files};
use crate::mcp::Endpoint;
use crate::observe::{Event, emit, metrics, set_log_format};
use crate::server::checks::Finding;
use crate::server::{Purpose, Server};
use crate::tools::registry;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Half an access.yaml can be valid, and grant more than the whole.
const STILL_FOR: Duration = Duration::from_secs(1);

/// Never ends. `logged` are the findings of the start, which a reload does not repeat.
pub async fn watch(
    endpoint: Arc<Endpoint>,
    path: PathBuf,
    mut hangups: Hangups,
    mut logged: Vec<Finding>,
) {
    let mut files = endpoint.server.snapshot().files.clone();
    loop {
        tokio::select! {
            () = hangups.next() => {}
            () = changed(&files) => still(&files).await,
        }
        // The checks can take long, and must not hold up a newer change, which may revoke someone.
        while let Some(loaded) = load(&path, &mut files).await {
            tokio::select! {
                () = apply(&endpoint.server, loaded, &mut logged) => break,
                () = changed(&files) => still(&files).await,
            }
        }
    }
}

/// Reads the files until none has changed meanwhile.
async fn load(path: &Path, files: &mut Files) -> Option<Result<Config, Faults>> {
    loop {
        let path = path.to_owned();
        let loaded =
            tokio::task::spawn_blocking(move || config::load(&path, &registry::for_config()))
                .await
                .ok()?;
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

async fn apply(server: &Server, loaded: Result<Config, Faults>, logged: &mut Vec<Finding>) {
    let before = server.snapshot();
    let mut findings = match loaded {
        Ok(mut config) => {
            if std::mem::replace(&mut config.listen, before.listen.clone()) != before.listen {
                emit(Event::NeedsRestart("listen or tls"));
            }
            if std::mem::replace(&mut config.site.admin_listen, before.site.admin_listen.clone())
                != before.site.admin_listen
            {
                emit(Event::NeedsRestart("admin_listen"));
            }
            Box::pin(server.swap(config)).await
        }
        Err(faults) => faults.sentences.into_iter().map(Finding::Refusal).collect(),
    };
    let log_new = |findings: &[Finding]| {
        let new = findings.iter().filter(|it| it.is_refusal() || !logged.contains(it));
        Purpose::Serve.log(&Vec::from_iter(new.cloned()));
    };
    log_new(&findings);
    let is_applied = !findings.iter().any(Finding::is_refusal);
    metrics::count_reload(is_applied);
    if !is_applied {
        return emit(Event::NotReloaded);
    }
    let after = server.snapshot();
    set_log_format(after.site.log);
    emit(Event::Reloaded);
    let late = after.late_findings(&before).await;
    log_new(&late);
    findings.extend(late);
    *logged = findings;
}
