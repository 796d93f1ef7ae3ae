//! The commands: `serve`, `check`, `token` and `call`.

mod call;
mod flag_config;
mod flags;
mod table;

use std::io::{self, Write};
use std::pin::Pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use adaptive_pg_wire::Secret;
use tokio::runtime::Builder;

pub use self::flag_config::FlagSettings;
use self::flags::{Command, Source, USAGE};
use crate::access;
use crate::base::NAME;
use crate::base::TOKEN_VARIABLE;
use crate::base::VERSION;
use crate::base::random;
use crate::base::text;
use crate::config::{self, CheckTiming, Config, Listen};
use crate::mcp::{Client, Endpoint};
use crate::observe::{Event, emit};
use crate::server::checks::Finding;
use crate::server::{Purpose, Server};
use crate::transport::http::{self, Tls};
use crate::transport::stdio;

/// The handshake goes first. The checks follow, so that the first call need not wait for them.
const CHECK_AFTER: Duration = Duration::from_millis(20);

/// Ends on SIGTERM or SIGINT.
type Stop = Pin<Box<dyn Future<Output = ()>>>;

pub fn main() -> ExitCode {
    // A panic's message can quote the text that it was handling, which may be a secret.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        emit(Event::Panic(&place));
    }));
    let succeeded = match flags::parse(std::env::args_os().skip(1)) {
        Ok(Command::Help) => print(USAGE),
        Ok(Command::Version) => print(&format!("{NAME} {VERSION}")),
        Ok(Command::Token) => token(),
        Ok(Command::Check(source)) => check(source),
        Ok(Command::Serve(source)) => start(source, Purpose::Serve, serve),
        Ok(Command::Call(source, request)) => {
            start(source, Purpose::Once, async |started, stop| {
                let Some(client) = started.client() else { return false };
                call::run(&started.endpoint, client, &request, stop).await
            })
        }
        Err(why) => {
            let _ = writeln!(io::stderr(), "{NAME}: {}\nSee {NAME} -help.", text::printable(&why));
            return ExitCode::from(2);
        }
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn token() -> bool {
    let token = Secret::new(format!("apm_{}", random::id::<32>()));
    let hash = random::hex(&access::hash(&token).0);
    print(&format!("token: {}\ntoken_sha256: {hash}", token.expose()))
}

fn check(source: Source) -> bool {
    let findings = match load(source) {
        Ok(mut config) => block_on(false, async {
            config.checks.timing = CheckTiming::AtStart;
            let (started, findings) = Started::new(config, Purpose::Once).await;
            started.endpoint.shut_down().await;
            findings
        }),
        Err(refusals) => refusals,
    };
    let refusals = findings.iter().filter(|finding| finding.is_refusal()).count();
    let verdict = if refusals == 0 { "passed" } else { "failed" };
    let mut lines: Vec<_> =
        findings.iter().map(|finding| text::printable(&finding.to_string())).collect();
    lines.push(format!(
        "check: {verdict}; refusals: {refusals}, reports: {}",
        findings.len() - refusals
    ));
    print(&lines.join("\n")) && refusals == 0
}

/// Runs the start checks and, unless they refuse, `work`.
fn start(source: Source, purpose: Purpose, work: impl AsyncFnOnce(Started, Stop) -> bool) -> bool {
    let passes = |findings: &[Finding]| {
        purpose.log(findings);
        !findings.iter().any(Finding::is_refusal)
    };
    let config = match load(source) {
        Ok(config) => config,
        Err(refusals) => return passes(&refusals),
    };
    let is_http = matches!(config.listen, Listen::Http(_));
    block_on(is_http && purpose == Purpose::Serve, async {
        let mut stop: Stop = Box::pin(stop_signal());
        let (started, findings) = tokio::select! {
            started = Started::new(config, purpose) => started,
            () = &mut stop => return purpose == Purpose::Serve,
        };
        passes(&findings) && work(started, stop).await
    })
}

async fn serve(started: Started, stop: Stop) -> bool {
    let endpoint = started.endpoint.clone();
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

fn load(source: Source) -> Result<Config, Vec<Finding>> {
    let config = match source {
        Source::File(path) => config::load(&path),
        Source::Flags(dsn, settings) => {
            dsn.read().map(|dsn| settings.into_config(dsn)).map_err(|why| vec![why])
        }
    };
    config.map_err(|refusals| refusals.into_iter().map(Finding::Refusal).collect())
}

struct Started {
    endpoint: Arc<Endpoint>,
    check_timing: CheckTiming,
    /// The address to listen on, and its certificate.
    http: Option<(String, Option<Tls>)>,
}

impl Started {
    async fn new(config: Config, purpose: Purpose) -> (Self, Vec<Finding>) {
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
        (Self { endpoint: Endpoint::new(server), check_timing, http }, findings)
    }

    /// The one client of stdio or of `call`.
    fn client(&self) -> Option<Client> {
        if let Some(client) = self.endpoint.local_client() {
            return Some(client);
        }
        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let why = if token.is_some() { "matches no caller's token_sha256" } else { "is not set" };
        let caller = token.and_then(|token| {
            self.endpoint.server.snapshot().access.authenticate(&Secret::new(token.trim()))
        });
        if caller.is_none() {
            emit(Event::NoCaller(why));
        }
        caller.map(Client::on_stdio)
    }
}

/// One client needs one thread, which also starts fastest.
fn block_on<T>(many_clients: bool, work: impl Future<Output = T>) -> T {
    let mut builder =
        if many_clients { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.enable_all().build().expect("the runtime starts");
    let result = runtime.block_on(work);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// Listens from now on, not from the first poll.
#[cfg(unix)]
fn stop_signal() -> impl Future<Output = ()> {
    use tokio::signal::unix::{SignalKind, signal};
    let kinds = [SignalKind::terminate(), SignalKind::interrupt()];
    let [mut terminate, mut interrupt] =
        kinds.map(|kind| signal(kind).expect("these signals can be handled"));
    async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

#[cfg(not(unix))]
async fn stop_signal() {
    let _ = tokio::signal::ctrl_c().await;
}

/// Unlike `println!`, does not panic when stdout is closed.
fn print(text: &str) -> bool {
    writeln!(io::stdout(), "{text}").is_ok()
}
