//! Temporary folders and other clean-up that happens even when this process is killed.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// A private temporary folder, removed on drop.
pub struct Folder {
    path: PathBuf,
    _watchdog: Watchdog,
}

impl Folder {
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    /// Beside the clusters, which are in memory where there is room. Syncing a file there costs nothing.
    pub fn in_memory() -> Self {
        Self::within(
            &std::env::var_os("CLUSTERS_IN").map_or_else(std::env::temp_dir, PathBuf::from),
        )
    }

    fn within(parent: &Path) -> Self {
        let path = new_private_folder(parent);
        let watchdog = Watchdog::new(r#"rm -rf "$1""#, [&path]);
        Self { path, _watchdog: watchdog }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file, with the folders above it, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }
}

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
}

/// A shell that waits on a pipe from this process, and runs a script when the pipe closes:
/// on drop, on exit or after a kill.
pub struct Watchdog(Child);

impl Watchdog {
    /// The script gets `arguments` as `$1`, `$2` and so on.
    pub fn new(script: &str, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "watchdog"])
            .args(arguments)
            // In a group of its own, Ctrl-C does not reach it.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(shell.expect("sh starts"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

pub(super) fn new_private_folder(parent: &Path) -> PathBuf {
    let path = parent.join(format!("apm-{:012x}", random() >> 16));
    DirBuilder::new().mode(0o700).create(&path).unwrap();
    path
}

pub(super) fn random() -> u64 {
    let mut bytes = [0; 8];
    getrandom::getrandom(&mut bytes).unwrap();
    u64::from_ne_bytes(bytes)
}
