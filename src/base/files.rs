//! Files and folders that only the server's own user may read.

use std::fs::{self, DirBuilder, File};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::random;

/// Runs `work` on a thread that may wait for the disk.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Fails if anything has that name, be it a link.
pub fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create_new(true).open(path)
}

/// A private file that is written under a name of its own, so that it appears whole or not at all. That
/// name is removed on drop, however the work ends.
pub struct Draft(PathBuf);

impl Draft {
    pub fn create(path: PathBuf) -> io::Result<(Self, File)> {
        let file = create_private(&path)?;
        Ok((Self(path), file))
    }

    /// Fails with `AlreadyExists` if `path` is taken: unlike a rename, a link never replaces a file.
    pub fn publish(self, path: &Path) -> io::Result<()> {
        fs::hard_link(&self.0, path)
    }

    /// Takes the place of whatever is at `path`.
    pub fn replace(self, path: &Path) -> io::Result<()> {
        fs::rename(&self.0, path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Makes the folders above it too. One that exists stays as it is.
pub fn make_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Puts the folder's list of names on the disk. Windows has no such call.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// Makes the folder, and tries what will be done in it.
pub fn probe_folder(path: &Path) -> io::Result<()> {
    make_private_folder(path)?;
    let [file, link] = [(); 2].map(|()| path.join(format!(".probe-{}", random::id::<8>())));
    Draft::create(file)?.0.publish(&link)?;
    fs::remove_file(link)
}

/// Whether Windows takes this file name for a device, in whichever folder. It ignores the case and the ending,
/// so `nul`, `con.csv` and `COM1.tar.gz` are all devices.
pub fn is_device_name(name: &str) -> bool {
    let stem = name.split(['.', ':']).next().unwrap_or(name).trim_end().to_ascii_lowercase();
    let port = stem.strip_prefix("com").or_else(|| stem.strip_prefix("lpt"));
    matches!(&*stem, "aux" | "con" | "conin$" | "conout$" | "nul" | "prn")
        || port
            .and_then(|it| it.parse().ok())
            .is_some_and(|it| matches!(it, '0'..='9' | '¹' | '²' | '³'))
}
