//! Connections through the wire crate with no server in between, and through psql to compare.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use adaptive_pg_wire::{Config, Connection, Connector, Field, Message};
use tokio::net::TcpSocket;

use super::cluster::pg_bin;
use super::program::run;

/// `user database tls|plain primary|standby`
const WHO: &str = "SELECT concat_ws(' ', user, current_database(),
    CASE WHEN ssl THEN 'tls' ELSE 'plain' END,
    CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END)
  FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

/// The whole environment of a client.
#[derive(Clone)]
pub struct Shell(HashMap<String, String>);

impl Shell {
    /// With every default file in `home`, and 127.0.0.1 at `port` as the default server.
    pub fn new(home: &Path, port: u16) -> Self {
        let home = home.display().to_string();
        let names = ["HOME", "PGSYSCONFDIR"].map(|name| (name.to_owned(), home.clone()));
        Self(names.into()).with(&format!("PGHOST=127.0.0.1 PGPORT={port} PGDATABASE=postgres"))
    }

    /// Adds `NAME=value` pairs, parted by spaces.
    pub fn with(&self, pairs: &str) -> Self {
        let pairs = pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let mut shell = self.clone();
        shell.0.extend(pairs.map(|(name, value)| (name.into(), value.into())));
        shell
    }

    pub fn connector(&self, dsn: &str) -> Result<Connector, String> {
        let config = Config::parse_with(dsn, |name| self.0.get(name).cloned());
        config.map(Connector::new).map_err(|error| error.to_string())
    }

    /// The value that `sql` gives through the wire crate, or why there is none.
    pub fn query(&self, dsn: &str, sql: &str) -> Result<String, String> {
        let connector = self.connector(dsn)?;
        block_on(async {
            let mut connection = connector.connect(None).await.map_err(|it| it.to_string())?;
            value(&mut connection, sql).await
        })
    }

    pub fn psql(&self, dsn: &str, sql: &str) -> Result<String, String> {
        let mut psql = Command::new(pg_bin().join("psql"));
        let finished = run(psql.env_clear().envs(&self.0).args(["-XAtw", "-c", sql, "-d", dsn]));
        match finished.code {
            Some(0) => Ok(finished.stdout.trim_end().to_owned()),
            _ => Err(finished.stderr),
        }
    }

    /// Checks the wire crate against `expected`: the start of `user database tls|plain
    /// primary|standby`, or a part of the error. No error may hold a password, all of which
    /// contain `canary`.
    #[track_caller]
    pub fn expect(&self, dsn: &str, expected: Result<&str, &str>) -> Option<String> {
        let outcome = self.query(dsn, WHO);
        let fits = match (&outcome, expected) {
            (Ok(session), Ok(start)) => session.starts_with(start),
            (Err(error), Err(part)) => error.contains(part) && !error.contains("canary"),
            _ => false,
        };
        assert!(fits, "{dsn}\n  expected {expected:?}\n  got {outcome:?}");
        outcome.ok()
    }

    /// As [`Shell::expect`], and psql must fail too or get the same session.
    #[track_caller]
    pub fn expect_as_psql(&self, dsn: &str, expected: Result<&str, &str>) {
        let psql = self.psql(dsn, WHO);
        assert_eq!(self.expect(dsn, expected).as_ref(), psql.as_ref().ok(), "{dsn}: {psql:?}");
    }
}

/// The last value of the first column, or the server's error.
pub async fn value(connection: &mut Connection, sql: &str) -> Result<String, String> {
    connection.outbox().statement(sql, &[]).unwrap();
    connection.outbox().sync();
    let mut outcome = Err("no value".to_owned());
    loop {
        match connection.message().await.unwrap() {
            Message::DataRow { .. } => {
                if let Field::Value(text) = connection.field(usize::MAX).await.unwrap() {
                    outcome = Ok(String::from_utf8(text.into()).unwrap());
                }
            }
            Message::ErrorResponse(error) => outcome = Err(error.to_string()),
            Message::ReadyForQuery => return outcome,
            _ => {}
        }
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// A port that refuses connections, and stays taken for as long as the socket lives.
pub fn closed_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

/// The major version of the Postgres under test, and of its psql.
pub fn pg_version() -> u32 {
    static VERSION: LazyLock<u32> = LazyLock::new(|| {
        let printed = run(Command::new(pg_bin().join("psql")).arg("--version")).stdout;
        let mut numbers = printed.split(|letter: char| !letter.is_ascii_digit());
        numbers.find_map(|digits| digits.parse().ok()).unwrap()
    });
    *VERSION
}
