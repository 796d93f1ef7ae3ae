//! The steps that the commands share: from a configuration to a server that has been checked.

use std::sync::Arc;

use adaptive_pg_wire::Secret;

use super::runtime::{Stop, Threads, block_on, stop_signal};
use super::source::{Source, refusals};
use crate::base::TOKEN_VARIABLE;
use crate::config::{self, CheckTiming, Config, Listen};
use crate::mcp::{Client, Endpoint};
use crate::observe::{Event, emit, set_log_format};
use crate::server::checks::Finding;
use crate::server::{Purpose, Server};
use crate::transport::http::Tls;

/// Runs the start checks and, unless they refuse, `work`.
pub fn start(
    source: Source,
    purpose: Purpose,
    work: impl AsyncFnOnce(Started, Stop) -> bool,
) -> bool {
    let passes = |findings: &[Finding]| {
        purpose.log(findings);
        !findings.iter().any(Finding::is_refusal)
    };
    let config = match source.load() {
        Ok(config) => config,
        Err(faults) => return passes(&refusals(faults)),
    };
    set_log_format(config.site.log);
    let threads = match (&config.listen, purpose) {
        (Listen::Http(_), Purpose::Serve) => Threads::PerCore,
        _ => Threads::One,
    };
    block_on(threads, async {
        let mut stop: Stop = Box::pin(stop_signal());
        let started = tokio::select! {
            started = Started::new(config, purpose) => started,
            () = &mut stop => return purpose == Purpose::Serve,
        };
        passes(&started.findings) && work(started, stop).await
    })
}

pub struct Started {
    pub endpoint: Arc<Endpoint>,
    pub check_timing: CheckTiming,
    pub findings: Vec<Finding>,
    /// The address to listen on, and its certificate.
    pub http: Option<(String, Option<Tls>)>,
}

impl Started {
    pub async fn new(config: Config, purpose: Purpose) -> Self {
        let (listen, check_timing) = (config.listen.clone(), config.checks.timing);
        let (server, mut findings) = Server::new(config, purpose).await;
        let http = match listen {
            Listen::Stdio => None,
            Listen::Http(config::Http { address, tls, .. }) => {
                let tls = tls.and_then(|files| {
                    Tls::load(files).map_err(|why| findings.push(Finding::Refusal(why))).ok()
                });
                Some((address, tls))
            }
        };
        Self { endpoint: Endpoint::new(server), check_timing, findings, http }
    }

    /// The one client of stdio or of `call`.
    pub fn client(&self) -> Option<Client> {
        if let Some(client) = self.endpoint.local_client() {
            return Some(client);
        }
        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let why = if token.is_some() {
            "matches no caller's token_sha256, or that caller has expired"
        } else {
            "is not set"
        };
        let caller = token.and_then(|token| {
            self.endpoint
                .server
                .snapshot()
                .access
                .by_token(&Secret::new(token.trim()), Vec::new())
                .ok()
        });
        if caller.is_none() {
            emit(Event::NoCaller(why));
        }
        caller.map(Client::on_stdio)
    }
}
