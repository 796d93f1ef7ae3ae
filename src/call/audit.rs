//! The audit log: one JSON line per call, with no result, and with no bound value unless the operator asks.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::permit;
use super::request::Request;
use crate::access::Principal;
use crate::base::calendar;
use crate::base::error::ToolError;
use crate::base::refusal::Refusal;
use crate::base::{random, text};
use crate::config::Audit;
use crate::db::{Change, Replaced};
use crate::observe::{Event, emit, metrics};
use crate::server::{Snapshot, audit_file};
use crate::tools::definition::Subject;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub time: String,
    pub call_id: String,
    pub caller: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Value>,
    pub tool: String,
    pub database: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// The name of the export that was fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub download: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Box<RawValue>>,
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Refusal>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_undo: bool,
    pub row_count: u32,
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Vec<Replaced>>,
    /// The id by which the write can be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    pub duration_ms: u64,
}

impl Entry {
    /// For a line that belongs to no running call.
    pub(super) fn now(outcome: &'static str) -> Self {
        Self { time: calendar::now(), call_id: random::id::<8>(), outcome, ..Self::default() }
    }

    pub(super) fn name(&mut self, caller: &Principal) {
        self.caller = caller.id.caller().into();
        (self.person, self.client) =
            (caller.id.person().map(String::from), caller.client().map(String::from));
        let context =
            caller.id.context().iter().map(|(name, value)| (name.clone(), Value::from(&**value)));
        self.context = (context.len() > 0).then(|| context.collect());
    }
}

/// The line that a write logs before its `COMMIT`. It is on disk when `AuditLines::log` returns.
pub const COMMITTING: &str = "committing";

/// How many lines may be on their way at once. Each holds the file open until it is synced.
pub const MAX_WRITERS: usize = 16;

static WRITERS: Semaphore = Semaphore::const_new(MAX_WRITERS);
static WRITING: Mutex<()> = Mutex::new(());
/// Whether the last line could not be written.
static IS_FAILING: AtomicBool = AtomicBool::new(false);

/// What the steps of one call have learnt for its lines in the log.
pub(super) struct AuditLines {
    pub entry: Entry,
    /// A `committing` line is on disk, so the call may have changed something.
    pub has_announced: bool,
    started: Instant,
}

impl AuditLines {
    pub fn start() -> Self {
        Self { entry: Entry::default(), has_announced: false, started: Instant::now() }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The line before a change becomes final. If it cannot be written, the change must not be made.
    pub async fn announce_commit(&mut self, request: &Request<'_>) -> Result<(), ToolError> {
        self.log(request, COMMITTING).await?;
        self.has_announced = true;
        Ok(())
    }

    /// Appends a line, if there is an audit log.
    pub async fn log(
        &mut self,
        request: &Request<'_>,
        outcome: &'static str,
    ) -> Result<(), ToolError> {
        let Some(audit) = &request.snapshot.audit else { return Ok(()) };
        self.entry.duration_ms = self.elapsed().as_millis() as u64;
        let permit = permit::of(request).ok().filter(|_| request.tool.takes_database());
        let entry = &mut self.entry;
        entry.database = permit.map(|permit| permit.database().into());
        (entry.time, entry.outcome) = (calendar::now(), outcome);
        (entry.call_id, entry.tool) = (request.id.clone(), request.tool.name.clone());
        entry.name(request.caller);
        match request.tool.subject(&request.arguments) {
            Some(Subject::Table(named)) => {
                entry.table = request.resolved_table.get().or(Some(named))
            }
            Some(Subject::Sql(sql)) => entry.sql = Some(sql),
            None => {}
        }
        let logged = append(audit, entry).await;
        logged.map_err(|error| ToolError::internal(format!("cannot write the audit log: {error}")))
    }
}

/// The line before an export is handed over. If it cannot be written, the file must not be.
pub async fn log_download(snapshot: &Snapshot, caller: &Principal, name: &str) -> io::Result<()> {
    let Some(audit) = &snapshot.audit else { return Ok(()) };
    let mut entry =
        Entry { tool: "export".into(), download: Some(name.into()), ..Entry::now("ok") };
    entry.name(caller);
    append(audit, &entry).await
}

/// Whether calls can be logged. Only a write can tell that a full disk has room again, and a server that is
/// out of service gets no call. So after a failure this tries a line of its own, which also marks the gap.
pub async fn is_writable(snapshot: &Snapshot) -> bool {
    match snapshot.audit.as_ref().filter(|_| IS_FAILING.load(Ordering::Relaxed)) {
        Some(audit) => write_line(audit, &Entry::now("resumed")).await.is_ok(),
        None => true,
    }
}

/// A line that is lost is counted, and the server's log says so.
pub(super) async fn append(audit: &Audit, entry: &Entry) -> io::Result<()> {
    write_line(audit, entry).await.inspect_err(|error| {
        metrics::count_lost_audit_line();
        emit(Event::AuditFailed { id: &entry.call_id, error });
    })
}

async fn write_line(audit: &Audit, entry: &Entry) -> io::Result<()> {
    // The arguments are as they came, and between their values a client may have broken the line.
    let json = serde_json::to_string(entry)?.replace(['\n', '\r', '\t'], " ");
    let mut line = text::spell_out(&json, json_escape).into_bytes();
    line.push(b'\n');
    let _writer = WRITERS.acquire().await;
    let (audit, durable) = (audit.clone(), entry.outcome == COMMITTING);
    let write = move || match audit {
        Audit::Stderr => io::stderr().write_all(&line),
        Audit::File(path) => {
            // Or the last byte could be one of a line that is being written.
            let turn = WRITING.lock();
            let mut file = audit_file::open(&path)?;
            let is_file = file.metadata()?.is_file();
            if is_file && last_byte(&path).is_ok_and(|byte| byte != b'\n') {
                // A full disk has left half a line.
                line.insert(0, b'\n');
            }
            file.write_all(&line)?;
            drop(turn);
            if durable && is_file { file.sync_data() } else { Ok(()) }
        }
    };
    let written = tokio::task::spawn_blocking(write).await?;
    IS_FAILING.store(written.is_err(), Ordering::Relaxed);
    written
}

/// A program reads the same text from the escape, and a person sees that something is there.
fn json_escape(character: char, out: &mut String) {
    out.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
}

fn last_byte(path: &Path) -> io::Result<u8> {
    let (mut file, mut byte) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut byte).map(|()| byte[0])
}
