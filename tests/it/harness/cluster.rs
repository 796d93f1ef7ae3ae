//! Throwaway Postgres clusters, and psql as their superuser.

use std::env;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use super::folder::{Watchdog, new_private_folder, random};
use super::program::{run, run_with_input};

/// The user and group that run Postgres under root, which it refuses to run as.
pub(super) const NOBODY: u32 = 65534;

/// Tests start thousands of backends, which spend much of their short lives in page faults. With these
/// settings, glibc takes the heap in huge pages and keeps what is freed.
const MALLOC_TUNABLES: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=4194304:\
    glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=268435456";

/// How a private cluster differs from the shared one.
#[derive(Default)]
pub struct ClusterOptions<'a> {
    /// Lines for postgresql.conf.
    pub settings: &'a str,
    /// Lines for pg_hba.conf, in place of SCRAM for everyone.
    pub hba: Option<&'a str>,
    /// Names and contents of files for the data folder, where settings look for relative paths.
    pub files: &'a [(&'a str, &'a [u8])],
    /// The folder with `initdb`, in place of [`pg_bin`].
    pub bin: Option<&'a Path>,
}

/// A running cluster on 127.0.0.1 and on a Unix socket in [`Cluster::folder`].
pub struct Cluster {
    pub port: u16,
    bin: PathBuf,
    folder: PathBuf,
    owner: Option<u32>,
    _watchdog: Watchdog,
}

impl Cluster {
    /// The cluster for all tests that neither stop it nor change its settings.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> =
            LazyLock::new(|| Cluster::initialised(pg_bin()).started(&ClusterOptions::default()));
        &SHARED
    }

    /// A private cluster. Copying a data folder is far cheaper than `initdb`, so private clusters
    /// have one system identifier between them. The shared cluster has another.
    pub fn new(options: ClusterOptions) -> Self {
        static TEMPLATE: LazyLock<Cluster> = LazyLock::new(|| Cluster::initialised(pg_bin()));
        let cluster = match options.bin {
            Some(bin) => Self::initialised(bin.to_owned()),
            None => TEMPLATE.copy(),
        };
        cluster.started(&options)
    }

    fn initialised(bin: PathBuf) -> Self {
        let cluster = Self::empty(bin);
        cluster.control("initdb", &["-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync"]);
        cluster
    }

    fn copy(&self) -> Self {
        let copy = Self::empty(self.bin.clone());
        let finished =
            run(Command::new("cp").arg("-a").arg(self.folder.join("data")).arg(&copy.folder));
        assert_eq!(finished.code, Some(0), "{finished}");
        copy
    }

    fn started(self, options: &ClusterOptions) -> Self {
        self.configure(options);
        self.start();
        self
    }

    /// A streaming standby, made from a base backup.
    pub fn standby(&self) -> Self {
        let standby = Self::empty(self.bin.clone());
        let source = self.psql("postgres").dsn;
        let backup = ["-d", &source, "-D", "data", "-R", "--checkpoint=fast", "--no-sync"];
        standby.control("pg_basebackup", &backup);
        standby.started(&ClusterOptions::default())
    }

    pub fn promote(&self) {
        self.control("pg_ctl", &["promote"]);
    }

    fn empty(bin: PathBuf) -> Self {
        // scripts/test names a folder in memory if there is room, since every test makes and
        // drops a database of several hundred files.
        let parent = env::var_os("CLUSTERS_IN").map_or_else(env::temp_dir, PathBuf::from);
        let folder = new_private_folder(&parent);
        let owner = (folder.metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(&folder, owner, owner).unwrap();
        // SIGQUIT is an immediate shutdown; the pid file goes when it is complete.
        let watchdog = Watchdog::new(
            r#"while read -r pid < "$1/data/postmaster.pid" && kill -QUIT "$pid"; do sleep 0.05; done
               rm -rf "$1""#,
            [&folder],
        );
        Self { port: free_port(), bin, folder, owner, _watchdog: watchdog }
    }

    fn configure(&self, options: &ClusterOptions) {
        let settings = format!(
            "listen_addresses = '127.0.0.1'
             port = {}
             unix_socket_directories = '{}'
             timezone = 'UTC'
             fsync = off
             full_page_writes = off
             autovacuum = off
             max_connections = 400
             max_prepared_transactions = 10
             {}\n",
            self.port,
            self.folder.display(),
            options.settings
        );
        let hba = options
            .hba
            .unwrap_or("local all all scram-sha-256\nhost all all 127.0.0.1/32 scram-sha-256");
        self.write("postgresql.conf", settings.as_bytes());
        let hba = format!("local all postgres trust\nlocal replication postgres trust\n{hba}\n");
        self.write("pg_hba.conf", hba.as_bytes());
        for (name, content) in options.files {
            self.write(name, content);
        }
    }

    /// Writes a file into the data folder, readable by Postgres alone.
    pub fn write(&self, name: &str, content: &[u8]) {
        let path = self.folder.join("data").join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, self.owner, self.owner).unwrap();
    }

    pub fn start(&self) {
        self.control("pg_ctl", &["start", "--log", "postgres.log"]);
    }

    pub fn stop(&self) {
        self.control("pg_ctl", &["stop", "--mode", "fast"]);
    }

    /// Stops as in a crash: no goodbye to clients, and recovery at the next start.
    pub fn kill(&self) {
        self.control("pg_ctl", &["stop", "--mode", "immediate"]);
    }

    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// Makes the next transaction id `xid` of `epoch`, as if all before it had been used. Every row has to be
    /// frozen, and the id has to lie in the first page of `pg_xact`.
    pub fn skip_to_xid(&self, epoch: u32, xid: u32) {
        self.stop();
        let [epoch, xid] = [epoch, xid].map(|it| it.to_string());
        self.control("pg_resetwal", &["-e", &epoch, "-x", &xid, "-u", &xid, "data"]);
        self.write("pg_xact/0000", &[0; 8192]);
        self.start();
    }

    fn control(&self, program: &str, arguments: &[&str]) {
        let mut command = Command::new(self.bin.join(program));
        command.args(arguments).current_dir(&self.folder);
        command.env_clear().env("PGDATA", self.folder.join("data"));
        // The benchmark has to measure Postgres as people run it.
        if cfg!(debug_assertions) {
            command.env("GLIBC_TUNABLES", MALLOC_TUNABLES);
        }
        if let Some(owner) = self.owner {
            command.uid(owner).gid(owner);
        }
        let finished = run(&mut command);
        assert_eq!(finished.code, Some(0), "{program} failed: {finished}\n{}", self.log());
    }

    /// The folder that holds the Unix socket.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What Postgres has logged.
    pub fn log(&self) -> String {
        let log = fs::read(self.folder.join("postgres.log")).unwrap_or_default();
        String::from_utf8_lossy(&log).into_owned()
    }

    /// Runs a script as the superuser in the database `postgres`.
    #[track_caller]
    pub fn sql(&self, script: &str) -> String {
        self.psql("postgres").run(script)
    }

    pub fn psql(&self, database: &str) -> Psql {
        let (host, port) = (self.folder.display(), self.port);
        let dsn = format!("host='{host}' port={port} user=postgres dbname='{database}'");
        Psql { program: self.bin.join("psql"), dsn }
    }
}

/// psql as the superuser of one database.
#[derive(Clone)]
pub struct Psql {
    program: PathBuf,
    pub dsn: String,
}

impl Psql {
    /// Returns what the script prints: a line per row, with `|` between values.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        match self.try_run(script) {
            Ok(output) => output,
            Err(error) => panic!("{error}in: {script:.2000}"),
        }
    }

    pub fn try_run(&self, script: &str) -> Result<String, String> {
        let finished = run_with_input(&mut self.command(), script.as_bytes());
        match finished.code {
            Some(0) => Ok(finished.stdout.trim_end_matches('\n').to_owned()),
            _ => Err(finished.stderr),
        }
    }

    /// Opens a session and runs a script in it. Its locks and settings stay until the drop.
    #[track_caller]
    pub fn hold(&self, script: &str) -> Session {
        let psql = self.command().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut session = Session(psql.unwrap());
        session.run(script);
        session
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().env("PGCLIENTENCODING", "UTF8");
        command.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-d", &self.dsn]);
        command
    }
}

/// An open session of psql.
pub struct Session(Child);

impl Session {
    /// Like [`Psql::run`], and much cheaper. An error ends the session.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        const END: &str = "end-of-script";
        writeln!(self.0.stdin.as_mut().unwrap(), "{script}\n;\n\\echo {END}").unwrap();
        let mut lines = Vec::new();
        for line in BufReader::new(self.0.stdout.as_mut().unwrap()).lines() {
            match line.unwrap() {
                line if line == END => return lines.join("\n"),
                line => lines.push(line),
            }
        }
        panic!("psql failed in: {script:.2000}")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Waiting ends the input first.
        let _ = self.0.wait();
    }
}

/// The folder of Postgres's programs: `PG_BIN`, else the one that `pg_config` names.
pub fn pg_bin() -> PathBuf {
    let installed = || {
        let output = Command::new("pg_config").arg("--bindir").output().ok()?;
        Some(PathBuf::from(String::from_utf8(output.stdout).ok()?.trim()))
    };
    let bin = env::var_os("PG_BIN").map(PathBuf::from).or_else(installed);
    bin.filter(|bin| bin.join("initdb").exists()).expect(
        "no Postgres server found: run `make test`, which installs one, \
         or set PG_BIN to the folder that holds initdb",
    )
}

/// An unused loopback port. It lies below the range that the system hands to outgoing
/// connections, so it stays free while its server starts or restarts.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| 10_000 + (random() % 22_000) as u16)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}
