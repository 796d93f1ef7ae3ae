//! Where records lie: files that are made once and never changed, in a folder or in memory.
//!
//! Each owner has files of its own. A file's name starts with the time of its write, by which it expires.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, mem};

use super::retention::{self, ROOM_AFTER_SWEEP, TIME_DIGITS};
use crate::base::files::{self, Draft};
use crate::base::random;
use crate::config::{RecordPlace, Storage};
use crate::schema::database::Database;

pub const MOST_BYTES_IN_MEMORY: usize = 32 << 20;
/// What a file in memory takes besides its content.
const BYTES_OF_A_FILE: usize = 300;
const SWEEP_EVERY: Duration = Duration::from_secs(600);
const TOO_LARGE: &str = "this write alone would fill the 1 GB that the state folder may hold, so it needs a folder of its own";

/// The state of the record store that survives a reload of the configuration.
#[derive(Default)]
pub struct Memory {
    files: Mutex<Files>,
    /// The first write finds out whether the state folder can be used.
    state_folder: OnceLock<Option<PathBuf>>,
    /// When this process last swept, and how many bytes it has stored since.
    last_sweep: Mutex<Option<(Instant, u64)>>,
}

#[derive(Default)]
struct Files {
    /// The files by name and owner. A name starts with a time, so the oldest file comes first.
    contents: BTreeMap<(String, String), Vec<u8>>,
    bytes: usize,
}

#[derive(Clone, Copy)]
pub struct RecordStore<'a> {
    pub place: &'a RecordPlace,
    pub memory: &'a Memory,
    pub database: &'a Database,
}

/// Held on a file of the store, for all processes that share its folder. It ends with its process.
pub struct FileLock(
    #[expect(dead_code, reason = "closing the file ends the lock")] Option<fs::File>,
);

#[derive(Clone, Copy)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// Removes what has expired from the state folder, if an earlier process has made one.
pub fn sweep_at_start(place: &RecordPlace, databases: &[Arc<Database>]) {
    let root = retention::state_folder().filter(|_| place.storage == Storage::StateFolder);
    if let Some(root) = root.filter(|root| root.is_dir()) {
        databases.iter().for_each(|it| retention::note_keep(&root.join(it.address()), place.keep));
        std::thread::spawn(move || retention::sweep_state_folder(&root, "", 0));
    }
}

impl RecordStore<'_> {
    /// Whether a new record would outlive the process. This makes the state folder, so only a write asks.
    pub fn is_folder(&self) -> bool {
        if self.place.storage == Storage::StateFolder {
            let usable = || retention::state_folder().filter(|it| files::probe_folder(it).is_ok());
            self.memory.state_folder.get_or_init(usable);
        }
        self.folder().is_some()
    }

    /// Whether records stay in memory although the operator has not asked for that.
    pub fn lacks_state_folder(&self) -> bool {
        self.place.storage == Storage::StateFolder && !self.is_folder()
    }

    /// The folder that has one folder for each owner, unless records are in memory.
    pub fn folder(&self) -> Option<PathBuf> {
        match &self.place.storage {
            Storage::Folder(folder) => Some(folder.clone()),
            Storage::Memory => None,
            Storage::StateFolder => {
                let existing = || retention::state_folder().filter(|root| root.is_dir());
                let root = self.memory.state_folder.get().cloned().unwrap_or_else(existing)?;
                Some(root.join(self.database.address()))
            }
        }
    }

    /// The files that have not expired, in no order.
    pub async fn names(&self, owner: &str) -> io::Result<Vec<String>> {
        let mut names = match self.folder() {
            Some(folder) => {
                let folder = folder.join(owner);
                files::blocking(move || retention::names_in(&folder)).await?
            }
            None => {
                let files = self.memory.files.lock().unwrap();
                let own = files.contents.keys().filter(|(_, other)| other == owner);
                own.map(|(name, _)| name.clone()).collect()
            }
        };
        let oldest = retention::oldest_kept(self.place.keep);
        names.retain(|name| *name >= oldest);
        Ok(names)
    }

    /// Hands the file to `read`, which may stop early.
    pub async fn read<T: Send + 'static>(
        &self,
        owner: &str,
        name: &str,
        read: impl FnOnce(&mut dyn BufRead) -> T + Send + 'static,
    ) -> io::Result<T> {
        let Some(folder) = self.folder() else {
            let files = self.memory.files.lock().unwrap();
            let bytes =
                files.contents.get(&(name.into(), owner.into())).ok_or(ErrorKind::NotFound)?;
            return Ok(read(&mut &bytes[..]));
        };
        let path = folder.join(owner).join(name);
        files::blocking(move || Ok(read(&mut BufReader::new(fs::File::open(path)?)))).await
    }

    /// Makes a file of about `size` bytes, which `write` fills. The file appears whole or not at all, and in
    /// a folder it is on the disk when this returns. The call fails with `AlreadyExists` if the file is there,
    /// also if another process has just made it.
    pub async fn create(
        &self,
        owner: &str,
        name: &str,
        size: usize,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let Some(folder) = self.is_folder().then(|| self.folder()).flatten() else {
            let mut bytes = Vec::new();
            write(&mut bytes)?;
            return self.memory.files.lock().unwrap().add((name.into(), owner.into()), bytes);
        };
        let (own, name, keep) = (folder.join(owner), name.to_owned(), self.place.keep);
        let (write, size) = ((size > 0).then_some(write), retention::size_on_disk(size as u64));
        let is_due = self.is_sweep_due(size);
        if self.place.storage != Storage::StateFolder {
            files::blocking(move || create(&own, &name, write)).await?;
            if is_due {
                tokio::task::spawn_blocking(move || retention::sweep_folder(&folder, keep));
            }
            return Ok(());
        }
        files::blocking(move || {
            if is_due || !folder.is_dir() {
                files::make_private_folder(&folder)?;
                retention::note_keep(&folder, keep);
                let root = folder.parent().expect("a database's folder lies in the state folder");
                if !retention::sweep_state_folder(root, &name[..TIME_DIGITS], size) {
                    return Err(io::Error::other(TOO_LARGE));
                }
            }
            create(&own, &name, write)
        })
        .await
    }

    /// Locks a file that is there. `None` means that another holder is in the way. A file in memory needs no
    /// lock, and one on a file system without locks gets none.
    pub fn lock(&self, owner: &str, name: &str, mode: LockMode) -> Option<FileLock> {
        let open = |folder: PathBuf| {
            fs::File::options().read(true).write(true).open(folder.join(owner).join(name)).ok()
        };
        let file = self.folder().and_then(open);
        let locked = file.as_ref().map(|file| match mode {
            LockMode::Shared => file.try_lock_shared(),
            LockMode::Exclusive => file.try_lock(),
        });
        (!matches!(locked, Some(Err(fs::TryLockError::WouldBlock)))).then_some(FileLock(file))
    }

    /// Counts `size` more stored bytes, and tells whether it is time for a sweep.
    fn is_sweep_due(&self, size: u64) -> bool {
        let mut last = self.memory.last_sweep.lock().unwrap();
        let interval = SWEEP_EVERY.min(self.place.keep);
        let recent = last
            .map(|(time, stored)| (time, stored + size))
            .filter(|(time, stored)| time.elapsed() < interval && *stored < ROOM_AFTER_SWEEP / 10);
        *last = recent.or(Some((Instant::now(), 0)));
        recent.is_none()
    }
}

impl Files {
    /// The oldest writes make room, each with all its files.
    fn add(&mut self, key: (String, String), mut bytes: Vec<u8>) -> io::Result<()> {
        if self.contents.contains_key(&key) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        bytes.shrink_to_fit();
        self.bytes += BYTES_OF_A_FILE + bytes.len();
        self.contents.insert(key, bytes);
        let mut dropped = String::new();
        while let Some(oldest) = self.contents.keys().next().cloned()
            && (mem::replace(&mut dropped, oldest.0[..TIME_DIGITS].into()) == dropped
                || self.bytes > MOST_BYTES_IN_MEMORY)
        {
            self.bytes -= self.contents.remove(&oldest).map_or(0, |it| BYTES_OF_A_FILE + it.len());
        }
        Ok(())
    }
}

/// Without `write` the file is empty.
fn create(
    folder: &Path,
    name: &str,
    write: Option<impl FnOnce(&mut dyn Write) -> io::Result<()>>,
) -> io::Result<()> {
    if !folder.is_dir() {
        files::make_private_folder(folder)?;
        folder.parent().map_or(Ok(()), files::sync_folder)?;
    }
    let path = folder.join(name);
    let Some(write) = write else {
        files::create_private(&path)?;
        return files::sync_folder(folder);
    };
    let (draft, file) = Draft::create(folder.join(format!("{name}.{}.draft", random::id::<4>())))?;
    let mut buffered = BufWriter::new(file);
    write(&mut buffered)?;
    buffered.into_inner()?.sync_data()?;
    draft.publish(&path)?;
    files::sync_folder(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_memory_the_oldest_write_makes_room_with_all_its_files() {
        let mut files = Files::default();
        let third = MOST_BYTES_IN_MEMORY / 3;
        for (time, suffix, bytes) in
            [(1, "a", third), (1, "b", 0), (2, "a", third), (3, "a", third)]
        {
            let name = format!("{time:0TIME_DIGITS$}.{suffix}");
            files.add((name, "owner".into()), vec![0; bytes]).unwrap();
        }
        let kept =
            Vec::from_iter(files.contents.keys().map(|(name, _)| name.trim_start_matches('0')));
        assert_eq!(kept, ["2.a", "3.a"]);
    }
}
