//! A database and logins of its own for each test.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};

use super::cluster::{Cluster, Psql};
use super::folder::random;
use super::wait::wait_until;

/// A fresh database. By default `read` may select from, and `write` may change, every table that
/// is made in it. `write` may also create objects in `public`.
pub struct Database {
    pub name: String,
    pub read: Login,
    pub write: Login,
    pub psql: Psql,
    maintenance: Psql,
}

impl Database {
    /// Makes a database in the shared cluster, and runs `setup` as [`Database::sql`] does.
    #[track_caller]
    pub fn new(setup: &str) -> Self {
        Self::create(Cluster::shared(), "", setup)
    }

    /// `options` end the `CREATE DATABASE` statement.
    #[track_caller]
    pub fn create(cluster: &Cluster, options: &str, setup: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test{:04}", COUNT.fetch_add(1, Ordering::Relaxed));
        let database = Self {
            read: Login::new(&name, "read", cluster.port),
            write: Login::new(&name, "write", cluster.port),
            psql: cluster.psql(&name),
            maintenance: cluster.psql("postgres"),
            name,
        };
        let Self { name, read, write, .. } = &database;
        // Postgres 15 began to copy the template through the WAL, which is the slower way without fsync.
        database.maintenance.run(&format!(
            r"SELECT CASE WHEN :SERVER_VERSION_NUM >= 150000 THEN 'STRATEGY file_copy' ELSE '' END AS strategy \gset
              CREATE DATABASE {name} {options} :strategy"
        ));
        database.sql(&format!(
            "{}; {};
             REVOKE CREATE ON SCHEMA public FROM PUBLIC;
             GRANT CREATE ON SCHEMA public TO :write;
             ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO :read, :write;
             ALTER DEFAULT PRIVILEGES FOR ROLE postgres, :write GRANT SELECT ON TABLES TO :read;
             ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO :write;
             ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO :write;
             {setup}",
            read.create_statement(),
            write.create_statement(),
        ));
        database
    }

    /// Runs a script as the superuser and returns what it prints. The psql variables `:db`,
    /// `:read` and `:write` hold the names of the database and its logins.
    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        let (db, read, write) = (&self.name, &self.read.user, &self.write.user);
        self.psql.run(&format!("\\set db {db}\n\\set read {read}\n\\set write {write}\n{script}"))
    }

    /// Makes one more login, with no grants. `attributes` end the `CREATE ROLE` statement.
    #[track_caller]
    pub fn login(&self, suffix: &str, attributes: &str) -> Login {
        let login = Login::new(&self.name, suffix, self.read.port);
        self.sql(&format!("{} {attributes}", login.create_statement()));
        login
    }

    /// Counts the server's backends in this database whose `pg_stat_activity` row fits.
    pub fn backends(&self, condition: &str) -> usize {
        let count = self.sql(&format!(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
             AND backend_type = 'client backend' AND usename <> 'postgres' AND ({condition})"
        ));
        count.parse().unwrap()
    }

    /// Waits until a statement of the server is inside `pg_sleep`.
    #[track_caller]
    pub fn wait_until_sleeping(&self) {
        wait_until("a statement sleeps", || self.backends("wait_event = 'PgSleep'") > 0);
    }

    /// Waits until a call's statement waits for a lock. The first reading of definitions does not count:
    /// it gives up after a millisecond, and the statement is then still to come. `pg_stat_activity` can pair one
    /// query's text with a later one's wait, so the wait has to have begun between that query and this question.
    #[track_caller]
    pub fn wait_until_blocked(&self) {
        let is_blocked = "query NOT LIKE '-- Describes objects%' AND EXISTS (SELECT FROM pg_locks l
            WHERE l.pid = pg_stat_activity.pid AND waitstart BETWEEN query_start AND statement_timestamp() - interval '20ms')";
        wait_until("a statement waits for a lock", || self.backends(is_blocked) > 0);
    }

    /// Waits until the server has no statement running and no transaction open.
    #[track_caller]
    pub fn wait_until_idle(&self) {
        wait_until("every backend is idle", || self.backends("state <> 'idle'") == 0);
    }
}

impl Drop for Database {
    /// Frees the disk space. The drop waits for every backend of the cluster, so nothing waits
    /// for the drop.
    fn drop(&mut self) {
        let statement = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        let psql = self.maintenance.clone();
        thread::spawn(move || psql.try_run(&statement));
    }
}

/// A role that logs in to one database with a password.
#[derive(Clone, Debug)]
pub struct Login {
    pub user: String,
    pub password: String,
    pub database: String,
    pub port: u16,
}

impl Login {
    fn new(database: &str, suffix: &str, port: u16) -> Self {
        let (user, password) = (format!("{database}_{suffix}"), format!("pw{:016x}", random()));
        Self { user, password, database: database.to_owned(), port }
    }

    fn create_statement(&self) -> String {
        format!("CREATE ROLE {} LOGIN PASSWORD '{}'", self.user, scram_verifier(&self.password))
    }

    /// The same login, reached through a proxy or pooler on another port.
    pub fn via(&self, port: u16) -> Self {
        Self { port, ..self.clone() }
    }

    /// A connection string in URL form, with no parameters.
    pub fn dsn(&self) -> String {
        let Self { user, password, database, port } = self;
        format!("postgres://{user}:{password}@127.0.0.1:{port}/{database}")
    }
}

/// A password as Postgres stores it (RFC 5803), but hashed in one round. The usual 4,096 would cost each
/// server that a test starts more CPU than the rest of the test.
pub fn scram_verifier(password: &str) -> String {
    const SALT: &[u8] = b"sixteen bytes...";
    let hmac = |key: &[u8], text: &[u8]| {
        Hmac::<Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes()
    };
    let salted = hmac(password.as_bytes(), &[SALT, &1_u32.to_be_bytes()].concat());
    let stored_key = STANDARD.encode(Sha256::digest(hmac(&salted, b"Client Key")));
    let server_key = STANDARD.encode(hmac(&salted, b"Server Key"));
    format!("SCRAM-SHA-256$1:{}${stored_key}:{server_key}", STANDARD.encode(SALT))
}
