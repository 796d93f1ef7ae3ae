//! The file that a call names: where it may lie, and whether it is still the same.

use std::fs::{self, File, Metadata};
use std::path::{self, Path, PathBuf};
use std::time::SystemTime;

use encoding_rs::Encoding;

use super::text::{Text, changed, unreadable};
use crate::base::error::{Result, ToolError};
use crate::base::files;
use crate::base::text::quoted;
use crate::tools::context::Context;
use crate::tools::jobs::export_folder;

const MOST_LISTED: usize = 20;

#[derive(Clone)]
pub struct Source {
    /// It leads through no link.
    path: PathBuf,
    stamp: (u64, Option<SystemTime>),
    encoding: Option<&'static Encoding>,
}

impl Source {
    /// A file outside the caller's folders reads like one that does not exist.
    pub fn find(
        context: &Context,
        name: &str,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self> {
        let imports = context.imports.ok_or_else(|| ToolError::internal("imports is not set"))?;
        let subfolder = context.origin.map(|_| context.permit.principal().folder_name(&[]));
        let own = |folder: &Path| folder.join(subfolder.as_deref().unwrap_or_default());
        let exports = context.exports.filter(|_| context.toolbox.has("export"));
        let is_own = |path: &PathBuf| {
            let is_export = exports.is_some_and(|exports| {
                own(&exports.folder).canonicalize().ok().as_deref() == path.parent()
                    && path
                        .file_name()
                        .and_then(|it| it.to_str())
                        .is_some_and(export_folder::is_name)
                    && !export_folder::has_expired(exports, path)
            });
            is_export || own(imports).canonicalize().is_ok_and(|folder| path.starts_with(folder))
        };
        let folders = [Some(imports), exports.map(|it| &*it.folder)];
        let path = Some(own(imports).join(name))
            .filter(|_| {
                !cfg!(windows) || may_resolve_on_windows(name, folders.into_iter().flatten())
            })
            .and_then(|path| path.canonicalize().ok())
            .filter(is_own);
        // To open a pipe would wait for its writer.
        match path.and_then(|it| Some((it.metadata().ok().filter(Metadata::is_file)?, it))) {
            Some((metadata, path)) => Ok(Self { path, stamp: stamp(&metadata), encoding }),
            None => Err(missing(name, &own(imports), subfolder.as_deref())),
        }
    }

    pub fn open(&self) -> Result<Text> {
        let file = File::open(&self.path).map_err(unreadable)?;
        let known = self.stamp;
        let is_unchanged = move |file: &File| file.metadata().is_ok_and(|it| stamp(&it) == known);
        // A link may have taken the place of the file, or of a folder above it, since it was found.
        if !is_unchanged(&file) || self.path.canonicalize().ok().as_ref() != Some(&self.path) {
            return Err(changed());
        }
        Text::new(file, self.encoding, Box::new(is_unchanged))
    }

    pub fn bytes(&self) -> u64 {
        self.stamp.0
    }

    pub(super) fn extension(&self) -> String {
        self.path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }
}

/// Windows opens a path in order to resolve it. For `COM1` that opens a device, and for `\\host\share` it signs
/// in to that host. So a path with a root or a drive has to start with one of `folders` as it is written.
fn may_resolve_on_windows<'f>(name: &str, mut folders: impl Iterator<Item = &'f Path>) -> bool {
    const SEPARATORS: [char; 2] = ['/', '\\'];
    let is_relative = !name.starts_with(SEPARATORS) && !name.contains(':');
    let is_within = |folder| path::absolute(folder).is_ok_and(|it| Path::new(name).starts_with(it));
    !name.split(SEPARATORS).any(files::is_device_name) && (is_relative || folders.any(is_within))
}

fn stamp(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    (metadata.len(), metadata.modified().ok())
}

fn missing(name: &str, folder: &Path, subfolder: Option<&str>) -> ToolError {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_file()));
    let names = files.filter_map(|it| it.file_name().into_string().ok());
    let mut names = Vec::from_iter(names.filter(|it| !it.starts_with('.')).take(MOST_LISTED));
    names.sort();
    let place = subfolder.map(|it| format!("the subfolder {it} of ")).unwrap_or_default();
    let error = ToolError::invalid(format!(
        "file: {} is no file in {place}the imports folder, which neither a path nor a link may leave.",
        quoted(name)
    ));
    let names = Vec::from_iter(names.iter().map(|it| quoted(it)));
    if names.is_empty() { error } else { error.and(&format!("It has: {}.", names.join(", "))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_resolves_no_device_and_no_other_host() {
        let folder = std::env::temp_dir().join("imports");
        let may_resolve = |name: &str| may_resolve_on_windows(name, [&*folder].into_iter());
        let inside = folder.join("a.csv");
        for name in ["a.csv", r"may\a.csv", "null.csv", "com10", "a.con", inside.to_str().unwrap()]
        {
            assert!(may_resolve(name), "{name}");
        }
        for name in ["nul", "con.csv", "COM1", "lpt² .a.csv", r"may\aux", "CONIN$"] {
            assert!(!may_resolve(name), "{name}");
        }
        for name in [r"\\host\share\a.csv", "//host/share/a.csv", r"\\.\pipe\a", "Z:a.csv"] {
            assert!(!may_resolve(name), "{name}");
        }
    }
}
