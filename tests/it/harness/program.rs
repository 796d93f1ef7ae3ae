//! Runs programs to their end, the server's binary above all.

use std::fmt;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread;

use super::folder::{Folder, random};

/// The built server. Its environment has only a folder of its own for the user's settings and state.
pub fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_adaptive-pg-mcp"));
    static HOMES: LazyLock<Folder> = LazyLock::new(Folder::in_memory);
    let home = HOMES.path().join(format!("{:x}", random()));
    command.env_clear().env("XDG_CONFIG_HOME", &home).env("XDG_STATE_HOME", &home);
    command
}

/// Runs a command with no input.
pub fn run(command: &mut Command) -> Finished {
    run_with_input(command, b"")
}

pub fn run_with_input(command: &mut Command, input: &[u8]) -> Finished {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        // A program may end without reading its input.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    Finished {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// Sends a signal, such as `TERM` or `KILL`, to a process that the test started.
pub fn signal(pid: u32, name: &str) {
    let finished = run(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]));
    assert_eq!(finished.code, Some(0), "{finished}");
}

/// What a program left behind. `code` is `None` if a signal ended it.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Whether `check` printed a line of this kind (`refusal` or `report`) with all the words.
    pub fn found(&self, kind: &str, words: &[&str]) -> bool {
        let mut findings = self.stdout.lines().filter_map(|line| line.strip_prefix(kind));
        findings.any(|finding| words.iter().all(|word| finding.contains(word)))
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit {:?}\nstdout:\n{}stderr:\n{}", self.code, self.stdout, self.stderr)
    }
}
