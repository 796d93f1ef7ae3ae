//! The files that a configuration was loaded from, so that a change to any of them is noticed.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::config::yaml::text;

#[derive(Clone, Debug, Default)]
pub struct Files(Vec<File>);

#[derive(Clone, Debug)]
struct File {
    path: PathBuf,
    /// From before it was read, so a change during the load shows too.
    stamp: Stamp,
    digest: Option<[u8; 32]>,
    lists_callers: bool,
}

/// The time, the length and the real path. Kubernetes changes only the last, by moving a link.
pub type Stamp = Option<(SystemTime, u64, PathBuf)>;

fn stamp(path: &Path) -> Stamp {
    // A pipe cannot be read a second time, so it counts as never changing.
    let facts = path.metadata().ok().filter(|it| it.is_file() || it.is_dir())?;
    Some((facts.modified().ok()?, facts.len(), path.canonicalize().ok()?))
}

impl Files {
    /// Adds a file or folder that is about to be read, or that is missing.
    pub(super) fn add(&mut self, path: &Path) {
        self.0.push(File {
            path: path.into(),
            stamp: stamp(path),
            digest: None,
            lists_callers: false,
        });
    }

    /// Adds a file, and gives its text or what is wrong with it.
    pub(super) fn read(&mut self, path: &Path) -> Result<String, String> {
        self.add(path);
        let text = text::read(path)?;
        self.0.last_mut().into_iter().for_each(|it| it.digest = Some(Sha256::digest(&text).into()));
        Ok(text)
    }

    pub(super) fn note_access_file(&mut self, path: &Path) {
        self.0.iter_mut().for_each(|it| it.lists_callers |= it.path == path);
    }

    pub fn access_file(&self) -> Option<&Path> {
        self.0.iter().find(|file| file.lists_callers).map(|file| &*file.path)
    }

    pub fn are_none(&self) -> bool {
        self.0.is_empty()
    }

    pub fn stamps_then(&self) -> Vec<Stamp> {
        self.0.iter().map(|file| file.stamp.clone()).collect()
    }

    pub fn stamps_now(&self) -> Vec<Stamp> {
        self.0.iter().map(|file| stamp(&file.path)).collect()
    }

    /// Whether the text of access.yaml differs, and that of no other file.
    pub fn differ_only_in_callers(&self, other: &Self) -> bool {
        let is_same = |lists_callers| {
            let [own, other] = [self, other].map(|files| {
                files
                    .0
                    .iter()
                    .filter(move |it| it.lists_callers == lists_callers)
                    .filter_map(|it| it.digest)
            });
            own.eq(other)
        };
        is_same(false) && !is_same(true)
    }
}
