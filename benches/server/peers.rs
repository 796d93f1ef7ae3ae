//! The other Postgres MCP servers, in the folder that scripts/peers fills.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::driver::{SCRATCH, Server};
use crate::harness::Login;

pub struct Peer {
    /// With its version, as its folder is called.
    pub name: &'static str,
    /// The tool that takes `sql`.
    pub tool: &'static str,
    /// The program within its folder, and its arguments.
    command: &'static str,
    root: PathBuf,
}

const PEERS: [(&str, &str, &str); 4] = [
    (
        "mcp-postgres-5.4.0",
        "execute_query",
        "bin/mcp-postgres --database-url DSN --stdio --log-level error --enable-query",
    ),
    (
        "toolbox-1.12.0",
        "execute_sql",
        // The binary itself, without the launcher in Node.
        "node_modules/@toolbox-sdk/server-linux-x64/bin/toolbox --prebuilt postgres --stdio \
         --disable-version-check --disable-reload",
    ),
    ("dbhub-2.1.0", "execute_sql", "node_modules/.bin/dbhub --transport stdio --dsn DSN"),
    ("reference-0.6.2", "query", "node_modules/.bin/mcp-server-postgres DSN"),
];

impl Peer {
    pub fn all(root: &Path) -> Vec<Self> {
        PEERS.map(|(name, tool, command)| Self { name, tool, command, root: root.into() }).into()
    }

    /// Postgres MCP Pro, from the same folder. It is compared only on its advice.
    pub fn index_adviser(&self) -> Self {
        let (name, tool) = ("postgres-mcp-0.3.0", "analyze_query_indexes");
        Self { name, tool, command: "bin/postgres-mcp DSN", root: self.root.clone() }
    }

    /// DBHub, which adds a `LIMIT` of its own once it has a row cap. `None` for any other peer.
    pub fn serve_capped(&self, login: &Login, rows: u32) -> Option<Server> {
        let settings = format!(
            "[[sources]]\nid = 'default'\ndsn = '{}'\n\
             [[tools]]\nname = 'execute_sql'\nsource = 'default'\nmax_rows = {rows}\n",
            login.dsn()
        );
        let command = "node_modules/.bin/dbhub --transport stdio --config capped.toml";
        self.name.starts_with("dbhub").then(|| {
            SCRATCH.write("capped.toml", settings);
            Self { command, root: self.root.clone(), ..*self }.serve(login)
        })
    }

    pub fn serve(&self, login: &Login) -> Server {
        let dsn = login.dsn();
        let mut words = self.command.split(' ').map(|word| if word == "DSN" { &dsn } else { word });
        let mut command = Command::new(self.root.join(self.name).join(words.next().unwrap()));
        command.args(words).current_dir(SCRATCH.path()).env_clear().env("HOME", SCRATCH.path());
        command.env("PATH", self.root.join("node/bin"));
        // Toolbox takes no connection string.
        command.env("POSTGRES_HOST", "127.0.0.1").env("POSTGRES_PORT", login.port.to_string());
        command.env("POSTGRES_USER", &login.user).env("POSTGRES_PASSWORD", &login.password);
        command.env("POSTGRES_DATABASE", &login.database);
        Server::start(&mut command)
    }
}
