//! PgBouncer in transaction mode, otherwise with its defaults.

use std::cell::RefCell;
use std::fs::File;
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use super::cases::each;
use super::cluster::{NOBODY, free_port};
use super::database::{Database, scram_verifier};
use super::folder::{Folder, Watchdog};
use super::wait::wait_until;

thread_local! {
    /// The PgBouncer that this test is on now.
    static PROGRAM: RefCell<PathBuf> = RefCell::new(programs().pop().unwrap());
}

/// `PGBOUNCER` is a list like `PATH`.
fn programs() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PGBOUNCER").unwrap_or("pgbouncer".into())).collect()
}

/// Runs a test once on each version of PgBouncer. Outside of this, a [`Pooler`] is the last one.
#[track_caller]
pub fn on_each_pooler(test: impl Fn()) {
    each(programs(), |program| {
        PROGRAM.set(program);
        test();
    });
}

/// Stopped on drop.
pub struct Pooler {
    pub port: u16,
    child: Child,
    watchdog: Option<Watchdog>,
    folder: Folder,
}

impl Pooler {
    /// Gives each login of the database at most `backends`.
    pub fn new(database: &Database, backends: usize) -> Self {
        Self::before(database.read.port, database, backends)
    }

    /// The same, reaching Postgres through another port.
    pub fn before(server_port: u16, database: &Database, backends: usize) -> Self {
        let (folder, port) = (Folder::new(), free_port());
        // Given a plain password, PgBouncer would hash it 4,096 times at every login.
        let users = [&database.read, &database.write];
        folder.write(
            "users",
            users.map(|it| format!("{:?} {:?}\n", it.user, scram_verifier(&it.password))).concat(),
        );
        let settings = format!(
            "[databases]
             * = host=127.0.0.1 port={server_port}
             [pgbouncer]
             listen_addr = 127.0.0.1
             listen_port = {port}
             unix_socket_dir =
             auth_type = scram-sha-256
             auth_file = users
             pool_mode = transaction
             default_pool_size = {backends}\n"
        );
        folder.write("pgbouncer.ini", settings);
        let mut command = Command::new(PROGRAM.with_borrow(PathBuf::clone));
        command.arg("pgbouncer.ini").current_dir(folder.path());
        command.stderr(File::create(folder.path().join("log")).unwrap());
        if folder.path().metadata().unwrap().uid() == 0 {
            for name in ["", "users", "pgbouncer.ini"] {
                chown(folder.path().join(name), Some(NOBODY), None).unwrap();
            }
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut child = command.spawn().expect(
            "no PgBouncer found: run `make test`, which installs one, or set PGBOUNCER to its path",
        );
        let watchdog = Some(Watchdog::new(r#"kill -KILL "$1""#, [child.id().to_string()]));
        wait_until("PgBouncer listens", || {
            assert_eq!(child.try_wait().unwrap(), None, "{}", folder.read("log"));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self { port, child, watchdog, folder }
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.folder.read("log");
            eprintln!("PgBouncer logged:");
            log.lines().filter(|line| !line.contains(" LOG ")).for_each(|it| eprintln!("{it}"));
        }
        self.watchdog.take();
        let _ = self.child.wait();
    }
}
