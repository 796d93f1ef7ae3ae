//! The audit log: one JSON line per call, with no bound value and no result.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use crate::config::Audit;
use crate::db::{Change, Replaced};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub time: String,
    pub call_id: String,
    pub caller: String,
    pub tool: String,
    pub database: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    pub row_count: u32,
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Vec<Replaced>>,
    pub duration_ms: u64,
}

/// The line that a write logs before its `COMMIT`. It is on disk when [`append`] returns.
pub const COMMITTING: &str = "committing";

pub async fn append(audit: &Audit, entry: &Entry) -> io::Result<()> {
    let mut line = serde_json::to_vec(entry)?;
    line.push(b'\n');
    let (audit, durable) = (audit.clone(), entry.outcome == COMMITTING);
    let write = move || match audit {
        Audit::Stderr => io::stderr().write_all(&line),
        Audit::File(path) => {
            let mut file = open(&path)?;
            file.write_all(&line)?;
            if durable && file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
        }
    };
    tokio::task::spawn_blocking(write).await?
}

/// Opened for each line, so that the file can be rotated by renaming it.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)
}
