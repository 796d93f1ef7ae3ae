//! The file that a call names: where it may lie, and whether it is still the same.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use encoding_rs::Encoding;

use super::text::{Text, changed, unreadable};
use crate::base::error::{Result, ToolError};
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
        let path = own(imports).join(name).canonicalize().ok().filter(is_own);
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
