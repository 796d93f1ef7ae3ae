//! The files that `export` has made: their names, whose they are, and when they go.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::files;
use crate::base::names::PrincipalId;
use crate::config::Exports;
use crate::db::Format;

/// Where HTTP serves the files.
pub const ROUTE: &str = "/exports/";
/// A file is written under a name that starts so, and gets its own once it is whole.
pub const DRAFT: &str = ".draft-";
/// No job may run longer, so an older draft is what a crash has left.
const OLDEST_DRAFT: Duration = Duration::from_secs(25 * 60 * 60);
const LONGEST_NAME: usize = 120;

/// Such a name leads nowhere else on any system, and needs no escape in a URL, a header or a shell.
pub fn is_name(name: &str) -> bool {
    name.rsplit_once('.').filter(|_| format_of(name).is_some()).map_or(name, |(stem, _)| stem).len()
        <= LONGEST_NAME
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && !files::is_device_name(name)
}

pub fn format_of(name: &str) -> Option<Format> {
    let (_, extension) = name.rsplit_once('.')?;
    Format::named(extension).filter(|format| format.extension() == extension)
}

/// On HTTP each caller has a folder of its own, and can fetch only from that.
pub fn of_remote(exports: &Exports, caller: &PrincipalId) -> PathBuf {
    exports.folder.join(caller.folder_name(&[]))
}

pub fn has_expired(exports: &Exports, path: &Path) -> bool {
    exports.keep.is_some_and(|keep| is_older(path, keep))
}

fn is_older(path: &Path, age: Duration) -> bool {
    let modified = path.symlink_metadata().and_then(|file| file.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// Removes what has expired. It touches only names that an export could have made.
pub fn sweep(exports: &Exports) {
    let entries =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let name = |path: &Path| {
        path.file_name().and_then(|name| name.to_str()).unwrap_or_default().to_owned()
    };
    let of_callers =
        entries(&exports.folder).filter(|path| PrincipalId::is_folder_name(&name(path)));
    for path in of_callers.flat_map(|folder| entries(&folder)).chain(entries(&exports.folder)) {
        let is_over = match name(&path) {
            name if name.starts_with(DRAFT) => is_older(&path, OLDEST_DRAFT),
            name => is_name(&name) && format_of(&name).is_some() && has_expired(exports, &path),
        };
        if is_over {
            let _ = fs::remove_file(path);
        }
    }
}
