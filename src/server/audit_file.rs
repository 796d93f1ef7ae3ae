//! Opens the audit log's file, for the start checks and for each line.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;

use crate::base::random;

/// Opened for each line, so that the file can be rotated by renaming it.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)
}

/// Whether lines could be appended. It leaves no new file, which would belong to whoever ran
/// `check`, and lock out the server's user.
pub fn probe(path: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_ok() {
        return open(path).map(drop);
    }
    let beside = path.with_added_extension(random::id::<8>());
    open(&beside).and_then(|_| fs::remove_file(beside))
}
