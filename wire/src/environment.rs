//! What libpq learns from the process: variables, the user's name and the user's files.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Looks up a variable.
pub(crate) struct Environment<'a>(pub(crate) &'a dyn Fn(&str) -> Option<String>);

/// A file that libpq looks for in the user's home.
pub(crate) enum UserFile {
    Passwords,
    Services,
    Tls(&'static str),
}

impl Environment<'_> {
    /// An empty variable counts as unset.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        self.0(name).filter(|value| !value.is_empty())
    }

    pub(crate) fn user(&self) -> Option<String> {
        let named = ["USER", "LOGNAME", "USERNAME"].iter().find_map(|name| self.variable(name));
        named.or_else(|| account_field(0))
    }

    pub(crate) fn user_file(&self, file: UserFile) -> Option<PathBuf> {
        let (unix, windows) = match file {
            UserFile::Passwords => (".pgpass".into(), "pgpass.conf"),
            UserFile::Services => (".pg_service.conf".into(), ".pg_service.conf"),
            UserFile::Tls(name) => (Path::new(".postgresql").join(name), name),
        };
        Some(if cfg!(windows) {
            Path::new(&self.variable("APPDATA")?).join("postgresql").join(windows)
        } else {
            Path::new(&self.variable("HOME").or_else(|| account_field(5))?).join(unix)
        })
    }
}

/// A field of this user's line in /etc/passwd. A static binary cannot ask NSS.
#[cfg(unix)]
fn account_field(index: usize) -> Option<String> {
    use std::os::unix::fs::MetadataExt;

    let uid = fs::metadata("/proc/self").ok()?.uid().to_string();
    let accounts = read_text(Path::new("/etc/passwd")).ok()?;
    let line = accounts.lines().find(|line| line.split(':').nth(2) == Some(&uid))?;
    line.split(':').nth(index).map(str::to_owned)
}

#[cfg(not(unix))]
fn account_field(_: usize) -> Option<String> {
    None
}

/// The text of a file, without the byte order mark that some editors add.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).trim_start_matches('\u{feff}').to_owned())
}

/// Whether others have access to a file of secrets. `root_may_share` lets the group read a file
/// that root owns, which is how systems hand out private keys.
#[cfg(unix)]
pub(crate) fn is_exposed(path: &Path, root_may_share: bool) -> bool {
    use std::os::unix::fs::MetadataExt;

    fs::metadata(path).is_ok_and(|file| {
        file.mode() & if root_may_share && file.uid() == 0 { 0o037 } else { 0o077 } != 0
    })
}

#[cfg(not(unix))]
pub(crate) fn is_exposed(_: &Path, _: bool) -> bool {
    false
}
