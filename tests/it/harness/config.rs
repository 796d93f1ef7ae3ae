//! A folder with server.yaml, access.yaml and a catalog, and the server started in it.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::client::Client;
use super::database::{Database, Login};
use super::folder::Folder;
use super::program::{Finished, binary, run};

/// The token of the caller that every [`Config`] starts with.
pub const TOKEN: &str = "apm_token_of_the_tester";

/// Those that need no setting of their own.
pub const BUILT_IN_TOOLS: [&str; 22] = [
    "list_databases",
    "list_schemas",
    "list_tables",
    "describe_table",
    "describe_function",
    "search_schema",
    "join_path",
    "read_rows",
    "aggregate",
    "query_sql",
    "explain",
    "health",
    "insert_rows",
    "update_rows",
    "delete_rows",
    "execute_sql",
    "execute_batch",
    "execute_ddl",
    "migrate",
    "maintain",
    "undo",
    "list_writes",
];

/// Change the fields at will: the two files are written whenever a command is made.
pub struct Config {
    pub server: Value,
    pub access: Value,
    pub env: BTreeMap<String, String>,
    pub folder: Folder,
}

impl Config {
    /// Serves the database as `db` on stdio, with every built-in tool for the caller `tester`.
    pub fn new(database: &Database) -> Self {
        Self::with_logins(&database.read, &database.write)
    }

    pub fn with_logins(read: &Login, write: &Login) -> Self {
        let server = json!({
            "version": 1,
            "mode": "standalone",
            "listen": "stdio",
            "free_sql": "read-write",
            // On a loaded machine, a warning that has only 100 ms would come and go.
            "limits": {
                "rows": 1000, "bytes": 1048576, "timeout": "30s", "write_rows": 100, "warn_within": "30s"
            },
            "access": "./access.yaml",
            "catalog": "none",
            "databases": {},
        });
        let tester = json!({
            "name": "tester",
            "token_sha256": sha256_hex(TOKEN),
            "tools": BUILT_IN_TOOLS,
            "databases": [],
        });
        let access = json!({"version": 1, "callers": [tester]});
        let env = BTreeMap::from([("ADAPTIVE_PG_MCP_TOKEN".to_owned(), TOKEN.to_owned())]);
        Self { server, access, env, folder: Folder::new() }
            .database("db", &[("read", read), ("write", write)])
    }

    /// Adds or replaces a database. A login's variable is named like `DB_READ_DSN`.
    pub fn database(mut self, name: &str, logins: &[(&str, &Login)]) -> Self {
        self.server["databases"][name] = json!({"logins": {}});
        for (role, login) in logins {
            let variable = format!("{name}_{role}_dsn").to_uppercase();
            self.server["databases"][name]["logins"][role] = json!({"dsn_env": variable});
            self.env.insert(variable, login.dsn());
        }
        self.grant("databases", name);
        self
    }

    /// Sets a key of server.yaml, given as a path such as `limits.rows`.
    pub fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self.server, |parent, key| &mut parent[key]) = value.into();
        self
    }

    /// Sets a key of the tester's entry in access.yaml.
    pub fn caller(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.access["callers"][0][key] = value.into();
        self
    }

    /// Adds `execute_bulk`, `export` with its files in `exports`, and `import` with its files in `imports`.
    pub fn with_jobs(mut self) -> Self {
        ["execute_bulk", "export", "import"].into_iter().for_each(|tool| self.grant("tools", tool));
        self.set("limits.bulk_rows", 10_000_000)
            .set("exports.folder", "./exports")
            .set("imports.folder", "./imports")
    }

    /// Adds a caller with the tester's entry as it is now, and with its name as its token.
    pub fn other_caller(mut self, name: &str) -> Self {
        let mut caller = self.access["callers"][0].clone();
        (caller["name"], caller["token_sha256"]) = (name.into(), sha256_hex(name).into());
        self.access["callers"].as_array_mut().unwrap().push(caller);
        self
    }

    /// Writes a catalog of one `.sql` file, and gives the tester its `tools`: the mapping under
    /// that key of tools.yaml.
    pub fn catalog(mut self, statements: &str, tools: Value) -> Self {
        for name in tools.as_object().unwrap().keys() {
            self.grant("tools", name);
        }
        self.folder.write("catalog/statements.sql", statements);
        self.write_yaml("catalog/tools.yaml", &json!({"version": 1, "tools": tools}));
        self.set("catalog", "./catalog")
    }

    fn grant(&mut self, key: &str, name: &str) {
        let granted = self.access["callers"][0][key].as_array_mut().unwrap();
        if !granted.contains(&name.into()) {
            granted.push(name.into());
        }
    }

    /// Starts `serve` and shakes hands.
    pub fn serve(&self) -> Client {
        Client::connect(&mut self.command(&["serve"]))
    }

    pub fn check(&self) -> Finished {
        run(&mut self.command(&["check"]))
    }

    /// The binary with these arguments, in the folder and with the variables.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.write_yaml("server.yaml", &self.server);
        self.save_access();
        let mut command = binary();
        command.args(arguments).envs(&self.env).current_dir(self.folder.path());
        command
    }

    /// For a server that is running.
    pub fn save_access(&self) {
        self.write_yaml("access.yaml", &self.access);
    }

    fn write_yaml(&self, name: &str, content: &Value) {
        self.folder.write(name, serde_norway::to_string(content).unwrap());
    }
}

pub fn sha256_hex(token: &str) -> String {
    format!("{:x}", Sha256::digest(token))
}
