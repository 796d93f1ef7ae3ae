//! Searches the hosts for one that gives a session, in libpq's order.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout};

use crate::auth::{Authenticator, KeyCache, Link};
use crate::config::SessionKind;
use crate::failure::{Cause, ConnectStep, Failure};
use crate::history::History;
use crate::route::{Address, Location, Stream};
use crate::tls::{self, SetupCache, SslMode, Tls};
use crate::{Config, ConnectError, Connection, Error, Route, Secret, passfile, startup};

/// Opens connections with one [`Config`].
///
/// It keeps the TLS settings and SCRAM's derived key, so share one among all connections of a login.
pub struct Connector {
    config: Config,
    tls: SetupCache,
    keys: KeyCache,
    history: Mutex<History>,
}

impl Connector {
    /// Does no I/O. Certificates and the password file are read when a connection needs them.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            tls: SetupCache::default(),
            keys: KeyCache::default(),
            history: Mutex::default(),
        }
    }

    /// The settings it was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Connects to the first host that is up and fits `target_session_attrs`.
    /// A `password` replaces the connection string's and the password file's.
    pub async fn connect(&self, password: Option<&Secret>) -> Result<Connection, Error> {
        Search::new(self, password).run(&Mutex::default()).await
    }

    /// Like [`Connector::connect`], for a pool, which must not wait for a silent host each time.
    ///
    /// It starts with the last host that gave a session, and moves on from one that takes longer
    /// than `patience`. Only if no host answers that fast does each get its `connect_timeout`.
    pub async fn connect_soon(
        &self,
        password: Option<&Secret>,
        patience: Duration,
    ) -> Result<Connection, Error> {
        let mut hurried = Search::new(self, password);
        hurried.patience = Some(lock(&self.history).stretch(patience));
        match hurried.run(&self.history).await {
            Err(_) if hurried.has_skipped => Search::new(self, password).run(&self.history).await,
            result => result,
        }
    }

    /// Makes [`Connector::connect_soon`] try the other hosts before this one.
    pub fn went_silent(&self, route: &Route) {
        lock(&self.history).went_silent(route);
    }

    /// Whether the connection string lists more than one host.
    pub fn has_several_hosts(&self) -> bool {
        self.config.hosts.len() > 1
    }

    /// Whether `target_session_attrs` asks for a kind of session.
    pub fn has_target(&self) -> bool {
        self.config.session_kinds != [SessionKind::Any]
    }

    /// Whether `prefer-standby` took this session only because it found no standby.
    pub fn is_second_choice(&self, connection: &Connection) -> bool {
        self.config.session_kinds.first() != Some(&connection.kind)
    }

    /// Connects to the server behind an earlier connection, whatever its role is by now.
    pub async fn connect_to(
        &self,
        route: &Route,
        password: Option<&Secret>,
    ) -> Result<Connection, Error> {
        let mut search = Search::new(self, password);
        search.reach(route, SessionKind::Any, None).await.map_err(|_| search.failures.into())
    }

    /// Runs startup and authentication over the caller's stream, such as a tunnel or a test's pipe.
    ///
    /// The stream is trusted as a Unix socket is: no TLS is added. There is no timeout, and the
    /// connection's route and canceller lead nowhere.
    pub async fn connect_over(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static,
        password: Option<&Secret>,
    ) -> Result<Connection, Error> {
        let route = Route { host: self.config.hosts[0].clone(), address: Address::Supplied };
        let search = Search::new(self, password);
        let started = search.log_in(Box::new(stream), &route, None, Link::Plain).await;
        started.map_err(|failure| ConnectError::single(&route, failure).into())
    }
}

/// One call's attempts.
struct Search<'a> {
    connector: &'a Connector,
    config: &'a Config,
    password: Option<&'a Secret>,
    failures: ConnectError,
    /// How long one address may take while there are others to try.
    patience: Option<Duration>,
    /// An address got less than its `connect_timeout`, so a patient search may still succeed.
    has_skipped: bool,
}

/// How far an attempt came.
struct Progress {
    step: ConnectStep,
    /// The server agreed to TLS.
    encrypted: bool,
}

impl<'a> Search<'a> {
    fn new(connector: &'a Connector, password: Option<&'a Secret>) -> Self {
        let config = &connector.config;
        let password = password.or(config.password.as_ref()).filter(|it| !it.expose().is_empty());
        let failures = ConnectError::default();
        Self { connector, config, password, failures, patience: None, has_skipped: false }
    }

    /// Tries the hosts once for each kind of session that is wanted.
    async fn run(&mut self, history: &Mutex<History>) -> Result<Connection, Error> {
        let config = self.config;
        let hosts = lock(history).order(&config.hosts);
        'search: for &kind in config.session_kinds {
            for &host in &hosts {
                let patience = self.patience.filter(|patience| *patience < config.timeout);
                let for_lookup = patience.filter(|_| hosts.len() > 1);
                let routes = timeout(for_lookup.unwrap_or(config.timeout), host.routes()).await;
                self.has_skipped |= routes.is_err() && for_lookup.is_some();
                let routes = routes.unwrap_or_else(|_| Err(ConnectStep::Lookup.timed_out()));
                let mut routes = routes.unwrap_or_else(|failure| {
                    self.failures.record(&host.name, failure);
                    Vec::new()
                });
                routes.sort_by_key(|route| lock(history).favourite() != Some(route));
                // The two addresses of `localhost` are one server.
                let has_others =
                    hosts.len() > 1 || routes.len() > 1 && host.location != Location::Localhost;
                let patience = patience.filter(|_| has_others);
                for route in &routes {
                    if patience.is_some() && lock(history).is_silent(route) {
                        self.has_skipped = true;
                        continue;
                    }
                    let started = Instant::now();
                    match self.reach(route, kind, patience).await {
                        Ok(connection) => {
                            lock(history).answered(route, started.elapsed());
                            return Ok(connection);
                        }
                        Err(Cause::Unavailable) => {}
                        Err(_) => {
                            // A refusal is an answer, which more patience would not change.
                            self.has_skipped = false;
                            break 'search;
                        }
                    }
                    if started.elapsed() >= patience.unwrap_or(config.timeout) {
                        lock(history).went_silent(route);
                        self.has_skipped |= patience.is_some();
                    }
                }
            }
        }
        Err(std::mem::take(&mut self.failures).into())
    }

    /// Tries one address: under `allow` and `prefer` both with and without TLS.
    async fn reach(
        &mut self,
        route: &Route,
        kind: SessionKind,
        patience: Option<Duration>,
    ) -> Result<Connection, Cause> {
        let mode = if route.ip().is_some() { self.config.tls.mode } else { SslMode::Disable };
        let started = Instant::now();
        let mut ask_for_tls = mode >= SslMode::Prefer;
        loop {
            let mut progress = Progress { step: route.dial_step(), encrypted: false };
            let left = patience.unwrap_or(self.config.timeout).saturating_sub(started.elapsed());
            let attempt = self.attempt(route, kind, ask_for_tls, &mut progress);
            let failure = match timeout(left, attempt).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(failure)) => failure,
                Err(_) => progress.step.timed_out(),
            };
            let cause = failure.cause;
            self.failures.record_at(route, failure);
            ask_for_tls = match (mode, cause) {
                (SslMode::Prefer, Cause::Handshake | Cause::LoginRefused) if progress.encrypted => {
                    false
                }
                (SslMode::Allow, Cause::LoginRefused) if !ask_for_tls => true,
                _ => return Err(cause),
            };
        }
    }

    async fn attempt(
        &self,
        route: &Route,
        kind: SessionKind,
        ask_for_tls: bool,
        progress: &mut Progress,
    ) -> Result<Connection, Failure> {
        let options = &self.config.tls;
        let mut stream = route.dial(self.config.keepalive).await?;
        progress.step = ConnectStep::Startup;
        progress.encrypted = ask_for_tls && (options.direct || tls::request(&mut stream).await?);
        let (stream, tls, link) = if progress.encrypted {
            progress.step = ConnectStep::Tls;
            let tls = self.connector.tls.current(options)?;
            let (stream, hash) = tls.handshake(stream, route).await?;
            (stream, Some(tls), Link::Tls(hash))
        } else if ask_for_tls && options.mode >= SslMode::Require {
            return Err(tls::not_offered());
        } else {
            (stream, None, plain_link(route, options.mode))
        };
        progress.step = ConnectStep::Startup;
        let mut connection = self.log_in(stream, route, tls, link).await?;
        connection.kind = kind;
        // A pooler accepts a login even when the server behind it is silent.
        let must_answer = self.patience.is_some() && self.connector.has_several_hosts();
        if (kind != SessionKind::Any || must_answer)
            && let Err(failure) = connection.check_kind(kind).await
        {
            connection.close().await;
            return Err(failure);
        }
        Ok(connection)
    }

    async fn log_in(
        &self,
        stream: Box<dyn Stream>,
        route: &Route,
        tls: Option<Tls>,
        link: Link,
    ) -> Result<Connection, Failure> {
        let Self { config, .. } = *self;
        let password = self.password.cloned().map(Ok).unwrap_or_else(|| {
            let (host, port) = (route.host.passfile_name(), route.host.port.to_string());
            let wanted = [&*host, &port, config.database(), config.user()];
            passfile::find(config.passfile.as_deref(), wanted)
        });
        let authenticator = Authenticator {
            user: config.user(),
            password: password.as_ref().map_err(|reason| *reason),
            policy: &config.policy,
            link,
            keys: &self.connector.keys,
            nonce: nonce()?,
        };
        let mut connection = Connection::new(stream, route.clone(), tls);
        startup::start(&mut connection, config, &authenticator).await?;
        Ok(connection)
    }
}

fn lock(history: &Mutex<History>) -> MutexGuard<'_, History> {
    history.lock().unwrap_or_else(PoisonError::into_inner)
}

fn plain_link(route: &Route, mode: SslMode) -> Link {
    if route.is_remote() && mode != SslMode::Disable { Link::Exposed } else { Link::Plain }
}

fn nonce() -> Result<String, Failure> {
    let mut bytes = [0; 18];
    getrandom::getrandom(&mut bytes).map_err(|error| {
        ConnectStep::Authentication.failed(Cause::Other, format!("no random numbers: {error}"))
    })?;
    Ok(BASE64_STANDARD.encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_network_that_nobody_chose_to_trust_is_exposed() {
        for (address, mode, exposed) in [
            ("192.0.2.1:5432", SslMode::Prefer, true),
            ("[2001:db8::1]:5432", SslMode::Allow, true),
            ("192.0.2.1:5432", SslMode::Disable, false),
            ("127.0.0.9:5432", SslMode::Prefer, false),
            ("[::ffff:127.0.0.1]:5432", SslMode::Prefer, false),
        ] {
            // The address decides, whatever the name.
            let config = Config::parse_with("host=localhost user=app", |_| None).unwrap();
            let host = config.hosts[0].clone();
            let route = Route { host, address: Address::Tcp(address.parse().unwrap()) };
            assert_eq!(matches!(plain_link(&route, mode), Link::Exposed), exposed, "{address}");
        }
    }
}
