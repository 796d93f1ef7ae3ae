//! `serve`: runs the start checks, then serves on stdio or HTTP until it is told to stop.

use std::sync::Arc;
use std::time::Duration;

use super::reload;
use super::runtime::{Hangups, Stop};
use super::source::Source;
use super::start::{Started, start};
use crate::config::CheckTiming;
use crate::mcp::Endpoint;
use crate::observe::{Event, emit};
use crate::server::Purpose;
use crate::tools::jobs::export_folder;
use crate::transport::{http, stdio};

/// Checks that are put off until the first call start this long after we begin to serve. The
/// client's handshake goes first, and its first call seldom has to wait for them.
const CHECK_AFTER: Duration = Duration::from_millis(20);

pub fn run(source: Source) -> bool {
    start(source.clone(), Purpose::Serve, async |started, stop| serve(started, source, stop).await)
}

async fn serve(mut started: Started, source: Source, stop: Stop) -> bool {
    let endpoint = started.endpoint.clone();
    tokio::spawn(sweep_exports(endpoint.clone()));
    if !endpoint.server.snapshot().files.are_none() {
        let logged = std::mem::take(&mut started.findings);
        tokio::spawn(reload::watch(endpoint.clone(), source, Hangups::new(), logged));
    }
    let admin_listen = endpoint.server.snapshot().site.admin_listen.clone();
    if let Some(address) = admin_listen
        && let Err(error) = http::serve_admin(endpoint.clone(), &address).await
    {
        emit(Event::CannotListen { address: &address, error: &error });
        return false;
    }
    if let Some((address, tls)) = started.http {
        let served = http::serve(endpoint, &address, tls, stop).await;
        return served
            .inspect_err(|error| emit(Event::CannotListen { address: &address, error }))
            .is_ok();
    }
    let Some(client) = started.client() else { return false };
    emit(Event::Serving("stdio"));
    let check_ahead = async {
        tokio::time::sleep(CHECK_AFTER).await;
        let server = &started.endpoint.server;
        if started.check_timing == CheckTiming::BeforeFirstCall
            && let Err(error) = server.snapshot().check_ahead().await
        {
            emit(Event::NotReady(&error));
        }
        std::future::pending().await
    };
    tokio::select! {
        () = stdio::serve(endpoint, client, stop) => true,
        never = check_ahead => never,
    }
}

async fn sweep_exports(endpoint: Arc<Endpoint>) {
    const EVERY: Duration = Duration::from_secs(600);
    loop {
        let exports = endpoint.server.snapshot().exports.clone();
        let pause = exports
            .as_ref()
            .and_then(|it| it.keep)
            .map_or(EVERY, |keep| (keep / 2).clamp(Duration::from_secs(1), EVERY));
        if let Some(exports) = exports {
            let _ = tokio::task::spawn_blocking(move || export_folder::sweep(&exports)).await;
        }
        tokio::time::sleep(pause).await;
    }
}
