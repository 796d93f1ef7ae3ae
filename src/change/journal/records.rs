//! Which of the records in a store stand for a write that has committed, and has not been undone.
//!
//! A record is stored before its write commits, and a mark beside it afterwards. After a crash in
//! between, Postgres is asked what became of the transaction that the record names. An undo stores a
//! claim in the same way. Only one process can make a file, so only one undo gets to commit.

use std::collections::BTreeMap;
use std::io::{self, BufRead, ErrorKind};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use super::format::{self, FirstRows, Header, Record};
use super::retention;
use super::store::{FileLock, LockMode, MOST_BYTES_IN_MEMORY, RecordStore};
use crate::base::error::{Result, ToolError};
use crate::base::random;
use crate::base::refusal::Refusal;
use crate::base::text::quoted;
use crate::change::undo::rules::roles::Roles;
use crate::config::DsnSource;
use crate::db::{CapturedTable, CommitStatus, StructureRecord, Target, TransactionId};
use crate::schema::DatabaseContext;

const RECORD: &str = "record";
const COMMITTED: &str = "committed";
const ABORTED: &str = "aborted";
const KEYS: &str = "keys";
const LOCK: &str = "lock";
const UNDONE: &str = "undone";

/// Tells the records of this process from those of others that share its folder.
pub static PROCESS: LazyLock<String> = LazyLock::new(random::id::<8>);

/// The records of one caller on one database.
#[derive(Clone, Copy)]
pub struct Journal<'a> {
    pub db: DatabaseContext<'a>,
    pub store: RecordStore<'a>,
}

impl Journal<'_> {
    /// Whether the write was made through other hosts or ports, and so perhaps in a copy of this database.
    pub fn is_elsewhere(&self, header: &Header) -> bool {
        header.endpoints.as_ref().is_some_and(|own| *own != self.db.database.endpoints())
    }

    pub fn refuse_if_elsewhere(&self, header: &Header) -> Result<()> {
        let why = "that write was made through other hosts or ports, and so perhaps in a copy of this \
            database. Use a server with the connection string that it was made with.";
        if self.is_elsewhere(header) { Err(ToolError::refused(Refusal::Undo, why)) } else { Ok(()) }
    }
}

/// Names one call's write. A bulk change has a part for each batch, and any other write has one.
#[derive(Clone)]
pub struct WriteId {
    time: String,
    pub id: String,
}

/// One transaction of a write.
#[derive(Clone)]
pub struct Part {
    pub number: u32,
    /// The prefix that the names of this part's files share.
    stem: String,
    /// The suffixes of this part's files, as of the time when the store was listed.
    files: Vec<String>,
}

pub enum State {
    /// The write has not committed.
    Absent,
    /// Nobody can tell whether the write has committed, and it may still be running.
    Doubtful,
    /// The write is over, and only its rows can tell whether it has committed.
    Forgotten,
    /// The write has committed. The number is that of the claim which an undo has to make.
    Committed(u32),
    /// The write has been undone. An undo that is still running, or whose commit is in doubt, counts as
    /// done.
    Undone,
}

/// A file beside part 0 of a bulk change, which says what has become of the whole job.
#[derive(Clone, Copy)]
pub enum JobMark<'a> {
    /// The job has started. The text is the fingerprint of its change, and the file holds its first cursor.
    Started(&'a str),
    /// No call is about to run the job's first batch any more.
    Returned,
    /// Another call has started the job over.
    GivenUp,
}

impl JobMark<'_> {
    fn file(self) -> String {
        match self {
            Self::Started(change) => format!("job{change}"),
            Self::Returned => "returned".into(),
            Self::GivenUp => "givenup".into(),
        }
    }
}

/// Whether a record of this size leaves room for others. Only memory has a limit for one record.
pub fn has_room(journal: &Journal, bytes: usize) -> bool {
    bytes <= MOST_BYTES_IN_MEMORY / 2 || journal.store.is_folder()
}

/// Whose files a call may see: those of its caller on its database.
fn owner(journal: &Journal) -> String {
    // Without files there is one caller, and the role tells its records from those of other servers.
    let given = journal.db.database.settings.logins.iter().find_map(|login| match &login.dsn {
        DsnSource::Given(dsn) => Some(dsn.parsed.user()),
        _ => None,
    });
    journal
        .db
        .permit
        .principal()
        .folder_name(&[journal.db.permit.database(), given.unwrap_or_default()])
}

/// The caller's writes, the newest first, each with its parts from the last to the first.
pub async fn list(journal: &Journal<'_>) -> Result<Vec<(WriteId, Vec<Part>)>> {
    let names = journal.store.names(&owner(journal)).await.map_err(unreadable)?;
    let mut writes = BTreeMap::<_, BTreeMap<u32, Vec<_>>>::new();
    for name in &names {
        if let [time, id, part, file] = Vec::from_iter(name.split('.'))[..]
            && let Ok(part) = part.parse()
        {
            writes.entry((time, id)).or_default().entry(part).or_default().push(file.to_owned());
        }
    }
    let write = |((time, id), parts): ((&str, &str), BTreeMap<_, _>)| {
        let name = WriteId { time: time.into(), id: id.into() };
        let parts =
            parts.into_iter().rev().map(|(number, files)| Part { files, ..name.part(number) });
        let parts = parts.collect();
        (name, parts)
    };
    Ok(writes.into_iter().rev().map(write).collect())
}

/// The caller's write with this id, as [`list`] gives it.
pub async fn find(journal: &Journal<'_>, id: &str) -> Result<Option<(WriteId, Vec<Part>)>> {
    Ok(list(journal).await?.into_iter().find(|(name, _)| name.id == id))
}

impl WriteId {
    pub fn fresh() -> Self {
        Self {
            time: retention::time_stamp(SystemTime::now()),
            id: format!("w_{}", random::id::<16>()),
        }
    }

    pub fn part(&self, number: u32) -> Part {
        Part { number, stem: format!("{}.{number}", self.position()), files: Vec::new() }
    }

    /// Every call that runs this bulk change shares the lock, and its undo needs it alone. `None` means that
    /// the other kind of call is at work.
    pub async fn lock_job(&self, journal: &Journal<'_>, mode: LockMode) -> Option<FileLock> {
        let first = self.part(0);
        first.mark(journal, LOCK).await;
        journal.store.lock(&owner(journal), &format!("{}.{LOCK}", first.stem), mode)
    }

    /// A key to sort writes by, which is greater for a later write.
    pub fn position(&self) -> String {
        format!("{}.{}", self.time, self.id)
    }
}

impl Part {
    fn has(&self, file: &str) -> bool {
        self.files.iter().any(|known| known == file)
    }

    async fn create(&self, journal: &Journal<'_>, file: &str, bytes: Vec<u8>) -> io::Result<()> {
        let name = format!("{}.{file}", self.stem);
        journal
            .store
            .create(&owner(journal), &name, bytes.len(), move |out| out.write_all(&bytes))
            .await
    }

    async fn read_with<T: Send + 'static>(
        &self,
        journal: &Journal<'_>,
        file: &str,
        read: impl FnOnce(&mut dyn BufRead) -> T + Send + 'static,
    ) -> Result<T> {
        let name = format!("{}.{file}", self.stem);
        journal.store.read(&owner(journal), &name, read).await.map_err(unreadable)
    }

    async fn read(&self, journal: &Journal<'_>, file: &str) -> Result<Vec<u8>> {
        let whole = |source: &mut dyn BufRead| {
            let mut bytes = Vec::new();
            source.read_to_end(&mut bytes).map(|_| bytes)
        };
        self.read_with(journal, file, whole).await?.map_err(unreadable)
    }

    /// Without the mark, the next reader asks Postgres.
    async fn mark(&self, journal: &Journal<'_>, file: &str) {
        let _ = self.create(journal, file, Vec::new()).await;
    }

    /// Stores the record. This has to happen before the write commits.
    pub async fn store(
        &self,
        journal: &Journal<'_>,
        header: Header,
        (tables, roles, structure): (Arc<[CapturedTable]>, Roles, Vec<StructureRecord>),
    ) -> Result<()> {
        let (name, size) = (
            format!("{}.{RECORD}", self.stem),
            Record::size(&tables) + structure.iter().map(StructureRecord::size).sum::<usize>(),
        );
        let write =
            move |out: &mut dyn io::Write| format::write(&header, &tables, &roles, &structure, out);
        match journal.store.create(&owner(journal), &name, size, write).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(refused("another call has resumed this job."))
            }
            stored => stored.map_err(unwritable),
        }
    }

    /// Keeps the rows that a bulk change has found, unless they would crowd the memory. A file that is
    /// there already holds the same.
    pub async fn store_keys(&self, journal: &Journal<'_>, keys: &str) -> Result<()> {
        if !journal.store.is_folder() && keys.len() > MOST_BYTES_IN_MEMORY / 2 {
            return Ok(());
        }
        match self
            .create(journal, KEYS, [keys.as_bytes(), &format::seal(keys.as_bytes())].concat())
            .await
        {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(unwritable(error)),
            _ => Ok(()),
        }
    }

    pub async fn keys(&self, journal: &Journal<'_>) -> Result<Option<String>> {
        if !self.has(KEYS) {
            return Ok(None);
        }
        let mut keys = self.read(journal, KEYS).await?;
        let seal = keys.split_off(keys.len().saturating_sub(format::seal(&[]).len()));
        let keys = Some(keys)
            .filter(|keys| format::seal(keys) == seal)
            .and_then(|keys| String::from_utf8(keys).ok());
        keys.map(Some)
            .ok_or_else(|| refused("the stored keys of that job are damaged or cut short."))
    }

    pub async fn mark_job(
        &self,
        journal: &Journal<'_>,
        mark: JobMark<'_>,
        text: String,
    ) -> Result<()> {
        match self.create(journal, &mark.file(), text.into()).await {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(unwritable(error)),
            _ => Ok(()),
        }
    }

    /// Whether the job had this mark when the store was listed.
    pub fn has_job_mark(&self, mark: JobMark) -> bool {
        self.has(&mark.file())
    }

    /// Reads the mark from the store now, and not from the earlier listing.
    pub async fn read_job_mark(&self, journal: &Journal<'_>, mark: JobMark<'_>) -> Option<String> {
        String::from_utf8(self.read(journal, &mark.file()).await.ok()?).ok()
    }

    /// Whether this is the first part of a bulk change.
    pub fn is_of_job(&self) -> bool {
        self.has(KEYS)
    }

    pub fn has_record(&self) -> bool {
        self.has(RECORD)
    }

    pub async fn note_end(&self, journal: &Journal<'_>, has_committed: bool) {
        self.mark(journal, if has_committed { COMMITTED } else { ABORTED }).await;
    }

    /// Claims this part for the undo that runs as `transaction`. This has to happen before that undo
    /// commits.
    pub async fn claim(
        &self,
        journal: &Journal<'_>,
        number: u32,
        transaction: Option<&TransactionId>,
    ) -> Result<()> {
        let bytes = serde_json::to_vec(&transaction).expect("an id serialises");
        match self.create(journal, &format!("claim{number}"), bytes).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(undone_already()),
            claimed => claimed.map_err(unwritable),
        }
    }

    /// A claim is never removed. Two undos could otherwise hold one each, under different numbers.
    pub async fn note_end_of_undo(&self, journal: &Journal<'_>, claim: u32, has_committed: bool) {
        self.mark(journal, &if has_committed { UNDONE.into() } else { format!("failed{claim}") })
            .await;
    }

    pub async fn header(&self, journal: &Journal<'_>) -> Result<Header> {
        self.read_with(journal, RECORD, format::header).await?.map_err(unusable)
    }

    pub async fn first_rows(&self, journal: &Journal<'_>, most: usize) -> Option<FirstRows> {
        self.read_with(journal, RECORD, move |source| FirstRows::read(source, most)).await.ok()?
    }

    pub async fn load(&self, journal: &Journal<'_>) -> Result<Record> {
        let record = self.read_with(journal, RECORD, Record::read).await?.map_err(unusable)?;
        let header = &record.header;
        journal.refuse_if_elsewhere(header)?;
        // A file that was copied under another's name must not be undone a second time.
        match self.stem.split('.').nth(1) == Some(&header.id)
            && header.database == journal.db.permit.database()
        {
            true => Ok(record),
            false => Err(unusable("its file holds the record of another write")),
        }
    }

    pub async fn state(&self, journal: &Journal<'_>) -> State {
        if !self.has(RECORD) || self.has(ABORTED) {
            return State::Absent;
        }
        if self.has(UNDONE) {
            return State::Undone;
        }
        if !self.has(COMMITTED) {
            match self.commit_status(journal, None).await {
                CommitStatus::Committed | CommitStatus::Unconfirmed => {
                    self.note_end(journal, true).await
                }
                CommitStatus::Aborted => {
                    self.note_end(journal, false).await;
                    return State::Absent;
                }
                CommitStatus::Forgotten => return State::Forgotten,
                CommitStatus::Unknown => return State::Doubtful,
            }
        }
        let mut number = 0;
        while self.has(&format!("claim{number}")) {
            if !self.has(&format!("failed{number}")) {
                match self.commit_status(journal, Some(number)).await {
                    CommitStatus::Aborted => self.note_end_of_undo(journal, number, false).await,
                    _ => return State::Undone,
                }
            }
            number += 1;
        }
        State::Committed(number)
    }

    /// Asks Postgres whether the write has committed, or the undo that has made a `claim`. The login that
    /// reads may be on a replica, so the write's own login asks.
    async fn commit_status(&self, journal: &Journal<'_>, claim: Option<u32>) -> CommitStatus {
        let asked = async {
            let header = self.header(journal).await.ok()?;
            let transaction = match claim {
                Some(number) => {
                    let bytes = self.read(journal, &format!("claim{number}")).await;
                    serde_json::from_slice(&bytes.ok()?).ok()?
                }
                None => header.transaction?,
            };
            let pool = journal.db.pool(&header.login)?;
            Some(Target { pool, ..journal.db.target }.commit_status(&transaction).await)
        };
        asked.await.unwrap_or(CommitStatus::Unknown)
    }
}

pub fn refused(why: &str) -> ToolError {
    ToolError::refused(Refusal::Undo, why).unapplied()
}

/// Another caller's id reads like one that does not exist.
pub fn unknown(journal: &Journal, ids: &[&str]) -> ToolError {
    let end = match journal.store.folder().is_some() {
        true => {
            "when it is older than the server's undo.keep, or when the state folder needs its room"
        }
        false => "with the server's process, or when newer ones need its room",
    };
    ToolError::invalid(format!(
        "you have no write {} on this database. A record ends {end}.",
        Vec::from_iter(ids.iter().map(|id| quoted(id))).join(", ")
    ))
}

fn undone_already() -> ToolError {
    refused("this write has been undone already, or another call is undoing it.")
}

fn unusable(why: &str) -> ToolError {
    ToolError::refused(Refusal::Undo, format!("this write cannot be undone: {why}."))
}

/// The error for a record that cannot be read. The operating system's message reveals no path.
fn unreadable(error: io::Error) -> ToolError {
    ToolError::refused(Refusal::Disk, format!("the undo records cannot be read: {error}."))
}

fn unwritable(error: io::Error) -> ToolError {
    let why = format!(
        "the undo record cannot be stored: {error}. The operator has to mend the undo folder, or name another."
    );
    ToolError::refused(Refusal::Disk, why)
}
