//! Finds the files of the catalog, and keeps links from leading out of it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::config::findings::Findings;

#[derive(Default)]
pub struct Folder {
    pub sql_files: Vec<PathBuf>,
    pub tools_yaml: Option<PathBuf>,
}

/// `root` and the folders below it, in a fixed order.
pub fn walk(root: &Path, findings: &Findings) -> Vec<Folder> {
    let real_root = match root.canonicalize() {
        Ok(real_root) => real_root,
        Err(error) => {
            findings.add(root, unreadable(error));
            return Vec::new();
        }
    };
    let mut walk = Walk { real_root, findings, visited: HashSet::new(), folders: Vec::new() };
    if let Err(problem) = walk.folder(root) {
        findings.add(root, problem);
    }
    walk.folders
}

struct Walk<'a> {
    real_root: PathBuf,
    findings: &'a Findings,
    visited: HashSet<PathBuf>,
    folders: Vec<Folder>,
}

impl Walk<'_> {
    fn folder(&mut self, path: &Path) -> Result<(), String> {
        if !self.visited.insert(path.canonicalize().map_err(unreadable)?) {
            return Err(
                "is a folder that the catalog already holds, through a link; remove the link"
                    .into(),
            );
        }
        self.findings.files.borrow_mut().add(path);
        let entries = fs::read_dir(path).map_err(unreadable)?;
        let names: io::Result<Vec<_>> = entries.map(|entry| Ok(entry?.file_name())).collect();
        let mut names = names.map_err(unreadable)?;
        // A Kubernetes ConfigMap keeps its files in `..data`, and links to them by their names.
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        names.sort();
        let mut folder = Folder::default();
        for name in names {
            let path = path.join(name);
            if let Err(problem) = self.entry(&path, &mut folder) {
                self.findings.add(&path, problem);
            }
        }
        self.folders.push(folder);
        Ok(())
    }

    fn entry(&mut self, path: &Path, folder: &mut Folder) -> Result<(), String> {
        if path.is_symlink() {
            self.check_link(path)?;
        }
        let kind = path.metadata().map_err(unreadable)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let lowercase = name.to_ascii_lowercase();
        let is_sql = lowercase.ends_with(".sql");
        if kind.is_dir() {
            return self.folder(path);
        } else if !is_sql && lowercase != "tools.yaml" && lowercase != "tools.yml" {
            // Other files, such as a README, are none of ours.
        } else if !kind.is_file() {
            return Err("is not a regular file; remove it from the catalog".into());
        } else if is_sql {
            folder.sql_files.push(path.to_owned());
        } else if name == "tools.yaml" {
            folder.tools_yaml = Some(path.to_owned());
        } else {
            return Err("would not be read; rename it to tools.yaml".into());
        }
        Ok(())
    }

    fn check_link(&self, link: &Path) -> Result<(), String> {
        let problem = if fs::read_link(link).map_err(unreadable)?.has_root() {
            "is an absolute link"
        } else {
            match link.canonicalize() {
                Ok(target) if target.starts_with(&self.real_root) => return Ok(()),
                Ok(_) => "is a link that leaves the catalog",
                Err(_) => "is a link that leads nowhere",
            }
        };
        Err(format!(
            "{problem}; make it a relative link to something inside the catalog, or a copy"
        ))
    }
}

fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}; check its permissions")
}
