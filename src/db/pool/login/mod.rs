//! Opens connections for one login, with its password command if it has one.

pub(in crate::db) mod caller_settings;
pub(in crate::db) mod preamble;
pub(in crate::db) mod probe;
mod reachability;
mod settings;
pub(in crate::db) mod stored_settings;

use std::fmt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use adaptive_pg_wire::{self as wire, Connection, Connector, Limit, Route, Secret};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::base::error::{Result, ToolError};
use crate::db::pool::login::probe::{ServerTraits, probe};
use crate::db::pool::login::reachability::Reachability;
use crate::db::pool::login::settings::SessionSettings;
use crate::db::pool::login::stored_settings::StoredSettings;

const PASSWORD_LIFETIME: Duration = Duration::from_secs(300);
const PASSWORD_COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PASSWORD: u64 = 64 * 1024;

/// A login trigger can be made at any time, and a burst of connections should not each ask.
const PROBE_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PasswordCommand {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// The folder in which the command runs, so that relative arguments start at the folder of server.yaml.
    pub folder: PathBuf,
}

/// The key that signs each call's context. The key cannot be printed.
#[derive(Clone, PartialEq)]
pub struct ContextKey(pub String);

pub struct Login {
    pub(in crate::db) connector: Connector,
    password_command: Option<PasswordCommand>,
    password: Arc<Mutex<Option<(Secret, Instant)>>>,
    /// What the last probe found, where, and when.
    server: RwLock<Option<(ServerTraits, Route, Instant)>>,
    /// As the last call has found it.
    time_zone: RwLock<String>,
    pub(in crate::db) session: SessionSettings,
    pub(in crate::db) stored: StoredSettings,
    pub(in crate::db::pool) context_key: Option<ContextKey>,
    pub reachability: Reachability,
}

/// Where a new connection should go.
#[derive(Clone, Copy)]
pub(in crate::db) enum Destination<'a> {
    /// The connection goes to the best host of the connection string, giving each this long before the next
    /// is tried.
    Search(Duration),
    /// The connection goes to the server behind an earlier connection.
    Back(&'a Route),
}

pub(in crate::db) enum ConnectError {
    Password(&'static str),
    Wire(wire::Error),
}

impl Login {
    /// `name` is for the log.
    pub fn new(
        name: String,
        config: wire::Config,
        password_command: Option<PasswordCommand>,
        context_key: Option<ContextKey>,
    ) -> Self {
        Self {
            context_key,
            reachability: Reachability::new(name),
            session: SessionSettings::new(&config),
            connector: Connector::new(config),
            password_command,
            password: Arc::default(),
            server: RwLock::default(),
            time_zone: RwLock::default(),
            stored: StoredSettings::default(),
        }
    }

    /// The `search_path` that each call sets, if it is not simply the session's own.
    pub fn search_path(&self) -> Option<&str> {
        self.session.value_of("search_path", self.server())
    }

    /// The zone in which a `timestamptz` is printed.
    pub fn time_zone(&self) -> String {
        let set = self.session.value_of("timezone", self.server());
        set.map_or_else(|| self.time_zone.read().unwrap().clone(), String::from)
    }

    pub(in crate::db) fn note_time_zone(&self, zone: &str) {
        zone.clone_into(&mut self.time_zone.write().unwrap());
    }

    pub fn config(&self) -> &wire::Config {
        self.connector.config()
    }

    /// Whether the reset that a pooler's backend needs would undo the work of a login trigger.
    pub fn resets_login_trigger(&self) -> bool {
        self.server().is_pooler && self.server().has_login_trigger
    }

    pub(in crate::db) fn server(&self) -> ServerTraits {
        self.server.read().unwrap().as_ref().map_or(ServerTraits::WORST, |(traits, ..)| *traits)
    }

    /// The server that was probed last, and its `max_connections`.
    pub(in crate::db::pool) fn last_server(&self) -> Option<(Route, usize)> {
        let server = self.server.read().unwrap();
        server.as_ref().map(|(traits, route, _)| (route.clone(), traits.max_connections))
    }

    /// Logs in. A connection that will serve calls needs [`Login::probe`] next.
    pub(in crate::db) async fn connect(
        &self,
        destination: Destination<'_>,
    ) -> Result<Connection, ConnectError> {
        loop {
            let (password, was_kept) = self.password().await?;
            let password = password.as_ref();
            let result = match destination {
                Destination::Back(route) => self.connector.connect_to(route, password).await,
                Destination::Search(max_wait) => {
                    self.connector.connect_soon(password, max_wait).await
                }
            };
            match result {
                Ok(connection) => return Ok(connection),
                Err(error) if error.is_authentication() => {
                    *self.password.lock().await = None;
                    if !was_kept {
                        return Err(ConnectError::Wire(error));
                    }
                }
                Err(error) => return Err(ConnectError::Wire(error)),
            }
        }
    }

    /// The command's output, and whether it is from an earlier run.
    async fn password(&self) -> Result<(Option<Secret>, bool), ConnectError> {
        let Some(command) = self.password_command.clone() else { return Ok((None, false)) };
        let mut kept = self.password.clone().lock_owned().await;
        if let Some((password, since)) = &*kept
            && since.elapsed() < PASSWORD_LIFETIME
        {
            return Ok((Some(password.clone()), true));
        }
        // The command goes on if the call gives up. Otherwise a command that takes longer than a call would
        // never finish.
        let task = tokio::spawn(async move {
            let password =
                tokio::time::timeout(PASSWORD_COMMAND_TIMEOUT, run_password_command(command)).await;
            let password = password.unwrap_or(Err("did not finish within 30s"))?;
            *kept = Some((password.clone(), Instant::now()));
            Ok((Some(password), false))
        });
        task.await.unwrap_or(Err("was stopped")).map_err(ConnectError::Password)
    }

    /// Learns the server's traits, unless a connection to it has just done so. A pooler may leave
    /// the question unanswered, so the caller bounds the time.
    pub(in crate::db) async fn probe(
        &self,
        connection: &mut Connection,
    ) -> Result<(), ConnectError> {
        let is_known = self.server.read().unwrap().as_ref().is_some_and(|(_, route, since)| {
            route == connection.route() && since.elapsed() < PROBE_LIFETIME
        });
        if !is_known {
            let traits = probe(connection).await.map_err(ConnectError::Wire)?;
            let route = connection.route().clone();
            *self.server.write().unwrap() = Some((traits, route, Instant::now()));
        }
        Ok(())
    }
}

/// Nothing that the command prints is passed on, since any of it may be the password.
async fn run_password_command(settings: PasswordCommand) -> Result<Secret, &'static str> {
    let mut command = Command::new(settings.program);
    command.args(settings.arguments).current_dir(settings.folder);
    command.env_remove(crate::base::TOKEN_VARIABLE).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().map_err(|_| "could not be started")?;
    let mut output = String::new();
    let mut stdout = child.stdout.take().expect("stdout is piped").take(MAX_PASSWORD);
    let length = stdout.read_to_string(&mut output).await.map_err(|_| "did not print text")?;
    if length as u64 == MAX_PASSWORD {
        return Err("printed 64 KiB or more");
    }
    if !child.wait().await.is_ok_and(|status| status.success()) {
        return Err("failed");
    }
    match output.trim_end_matches(['\r', '\n']) {
        "" => Err("printed nothing"),
        password => Ok(Secret::new(password)),
    }
}

impl ConnectError {
    /// The server that has no free connection, and the limit that it has reached.
    pub fn reached_limit(&self) -> Option<&(Route, Limit)> {
        if let Self::Wire(error) = self { error.reached_limit() } else { None }
    }
}

impl fmt::Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Password(why) => write!(f, "password_command {why}. Run it by hand to see why."),
            Self::Wire(error) => write!(f, "cannot connect: {error}"),
        }
    }
}

impl From<ConnectError> for ToolError {
    fn from(error: ConnectError) -> Self {
        Self::unreachable(error.to_string())
    }
}
