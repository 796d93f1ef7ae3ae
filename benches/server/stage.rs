//! What all sections share: the cluster, the binary under test and the peers.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use crate::driver::Server;
use crate::harness::{
    Cluster, ClusterOptions, Config, Database, Login, binary, free_port, pg_bin, run, wait_until,
};
use crate::items::Items;
use crate::peers::Peer;

/// Scans start at the first row, so that answers can be checked. A 200 MB error is not logged.
const SETTINGS: &str = "synchronize_seqscans = off\nlog_min_messages = fatal";

pub struct Stage {
    pub binary: PathBuf,
    pub peers: Vec<Peer>,
    pub items: Items,
    pub cluster: Cluster,
}

impl Stage {
    pub fn new() -> Self {
        let binary = env::var_os("BENCH_BINARY").unwrap_or_else(|| binary().get_program().into());
        let binary = fs::canonicalize(binary).expect("BENCH_BINARY names a file");
        let peers = env::var_os("BENCH_PEERS").filter(|folder| !folder.is_empty());
        let peers = peers.map_or(Vec::new(), |folder| Peer::all(Path::new(&folder)));
        let cluster = Cluster::new(ClusterOptions { settings: SETTINGS, ..Default::default() });
        Self { binary, peers, items: Items::new(Database::create(&cluster, "", "")), cluster }
    }

    pub fn database(&self, setup: &str) -> Database {
        Database::create(&self.cluster, "", &format!("{setup};\nVACUUM ANALYZE; CHECKPOINT"))
    }

    /// Starts our server without files. `flags` are parted by spaces.
    pub fn serve(&self, login: &Login, flags: &str) -> Server {
        let mut command = Command::new(&self.binary);
        command.env_clear().args(["serve", "-dsn", &login.dsn()]).args(flags.split_whitespace());
        Server::start(&mut command)
    }

    /// The binary under test with these arguments, among the files of `config`.
    pub fn command(&self, config: &Config, arguments: &[&str]) -> Command {
        // Making the harness's command writes the files.
        config.command(&[]);
        let mut command = Command::new(&self.binary);
        command.args(arguments).env_clear().envs(&config.env).current_dir(config.folder.path());
        command
    }

    /// Starts our server on HTTP, and returns its port too.
    pub fn listen(&self, config: &mut Config) -> (Server, u16) {
        let port = free_port();
        config.server["listen"] = format!("127.0.0.1:{port}").into();
        let server = Server::spawn(&mut self.command(config, &["serve"]));
        wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        (server, port)
    }

    pub fn describe(&self) -> String {
        let processor = proc_field("cpuinfo", "model name").unwrap_or(env::consts::ARCH.into());
        let cores = thread::available_parallelism().unwrap();
        let memory = proc_bytes("meminfo", "MemTotal") / 1e9;
        let [kernel, load] = ["sys/kernel/osrelease", "loadavg"]
            .map(|file| fs::read_to_string(format!("/proc/{file}")).unwrap())
            .map(|text| text.split_whitespace().next().unwrap().to_owned());
        let version = run(Command::new(&self.binary).arg("-version")).stdout;
        let postgres = self.cluster.sql("SHOW server_version");
        format!(
            "{}, Postgres {postgres} on loopback with SCRAM.\n\
             {processor}, {cores} cores, {memory:.0} GB, Linux {kernel}, load {load} at the start.",
            version.trim()
        )
    }
}

/// psql or pgbench, which connect as `login` over TCP.
pub fn pg_program(name: &str, login: &Login) -> Command {
    let mut command = Command::new(pg_bin().join(name));
    command.env_clear().env("PGHOST", "127.0.0.1").env("PGPORT", login.port.to_string());
    command.env("PGUSER", &login.user).env("PGPASSWORD", &login.password);
    command.env("PGDATABASE", &login.database).env("PGGSSENCMODE", "disable");
    command
}

/// A size in a file under /proc.
pub fn proc_bytes(file: &str, key: &str) -> f64 {
    proc_field(file, key).unwrap().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0
}

fn proc_field(file: &str, key: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{file}")).expect("the benchmark needs Linux");
    let line = text.lines().find(|line| line.starts_with(key))?;
    Some(line.split_once(':')?.1.trim().into())
}
