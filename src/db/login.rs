//! Opens connections for one login, with its password command if it has one.

use std::process::Stdio;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use adaptive_pg_wire::{self as wire, Connection, Connector, Field, Message, Route, Secret};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::config::PasswordCommand;
use crate::error::{Result, ToolError};

const PASSWORD_LIFETIME: Duration = Duration::from_secs(300);
const PASSWORD_COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PASSWORD: u64 = 64 * 1024;

/// A login trigger can be made at any time, and a burst of connections should not each ask.
const PROBE_LIFETIME: Duration = Duration::from_secs(1);
const PROBE: &str = "SELECT pg_catalog.pg_backend_pid(), EXISTS (
    SELECT FROM pg_catalog.pg_event_trigger WHERE evtevent = 'login' AND evtenabled <> 'D')";

pub struct Login {
    connector: Connector,
    password_command: Option<PasswordCommand>,
    password: Arc<Mutex<Option<(Secret, Instant)>>>,
    server: RwLock<Option<(ServerTraits, Instant)>>,
}

/// What differs between servers, learnt on a new connection.
#[derive(Clone, Copy, Default)]
pub(super) struct ServerTraits {
    /// Windows servers, and 14 outside Linux, cannot watch the socket during a statement.
    pub checks_connection: bool,
    pub is_pooler: bool,
    /// A reset would undo what such a trigger has set, so then no backend is reused.
    pub has_login_trigger: bool,
}

pub(super) enum ConnectError {
    Password(&'static str),
    Wire(wire::Error),
}

impl Login {
    pub fn new(config: wire::Config, password_command: Option<PasswordCommand>) -> Self {
        let connector = Connector::new(config);
        Self { connector, password_command, password: Arc::default(), server: RwLock::default() }
    }

    pub fn config(&self) -> &wire::Config {
        self.connector.config()
    }

    /// Whether the reset that a pooler's backend needs would undo the work of a login trigger.
    pub fn resets_login_trigger(&self) -> bool {
        self.server().is_pooler && self.server().has_login_trigger
    }

    pub(super) fn server(&self) -> ServerTraits {
        self.server.read().unwrap().map(|(traits, _)| traits).unwrap_or_default()
    }

    /// Connects by `route` if given, otherwise as the connection string says.
    pub(super) async fn connect(&self, route: Option<&Route>) -> Result<Connection, ConnectError> {
        loop {
            let (password, was_kept) = self.password().await?;
            let result = match route {
                Some(route) => self.connector.connect_to(route, password.as_ref()).await,
                None => self.connector.connect(password.as_ref()).await,
            };
            match result {
                Ok(connection) => return self.probe(connection).await.map_err(ConnectError::Wire),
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
        // It goes on if the call gives up, or one that takes longer than a call would never finish.
        let task = tokio::spawn(async move {
            let password = tokio::time::timeout(PASSWORD_COMMAND_TIMEOUT, run(command)).await;
            let password = password.unwrap_or(Err("did not finish within 30s"))?;
            *kept = Some((password.clone(), Instant::now()));
            Ok((Some(password), false))
        });
        task.await.unwrap_or(Err("was stopped")).map_err(ConnectError::Password)
    }

    async fn probe(&self, mut connection: Connection) -> Result<Connection, wire::Error> {
        if self.server.read().unwrap().is_some_and(|(_, since)| since.elapsed() < PROBE_LIFETIME) {
            return Ok(connection);
        }
        let outbox = connection.outbox();
        outbox.statement(PROBE, &[])?;
        outbox.statement("SET client_connection_check_interval = 250", &[])?;
        outbox.statement("RESET client_connection_check_interval", &[])?;
        outbox.sync();
        let pid = connection.pid().to_string();
        let mut traits = ServerTraits { checks_connection: true, ..ServerTraits::default() };
        loop {
            match connection.message().await? {
                Message::DataRow { .. } => {
                    traits.is_pooler = connection.field(16).await? != Field::Value(pid.as_bytes());
                    traits.has_login_trigger = connection.field(1).await? == Field::Value(b"t");
                }
                Message::ErrorResponse(_) => traits.checks_connection = false,
                Message::ReadyForQuery => break,
                _ => {}
            }
        }
        *self.server.write().unwrap() = Some((traits, Instant::now()));
        Ok(connection)
    }
}

/// Nothing that the command prints is passed on, since any of it may be the password.
async fn run(settings: PasswordCommand) -> Result<Secret, &'static str> {
    let mut command = Command::new(settings.program);
    command.args(settings.arguments).current_dir(settings.folder);
    command.env_remove(crate::TOKEN_VARIABLE).kill_on_drop(true);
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
    pub fn is_too_many_connections(&self) -> bool {
        matches!(self, Self::Wire(error) if error.is_too_many_connections())
    }
}

impl From<ConnectError> for ToolError {
    fn from(error: ConnectError) -> Self {
        Self::connection(match error {
            ConnectError::Password(why) => {
                format!("password_command {why}. Run it by hand to see why.")
            }
            ConnectError::Wire(error) => format!("cannot connect: {error}"),
        })
    }
}
