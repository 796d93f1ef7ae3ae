//! Where records lie: files that are made once and never changed, in a folder or in memory.
//!
//! Each owner has files of its own. A file's name starts with the time of its write, by which it expires.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{fs, mem};

use crate::base::order::Order;
use crate::base::{files, random};
use crate::config::RecordPlace;

pub const MOST_BYTES_IN_MEMORY: usize = 32 << 20;
/// What a file in memory takes besides its content.
const BYTES_OF_A_FILE: usize = 300;
/// A name starts with the microseconds since 1970, in so many digits.
const TIME_DIGITS: usize = 17;
const SWEEP_EVERY: Duration = Duration::from_secs(600);

/// What a server keeps from one configuration to the next.
#[derive(Default)]
pub struct Memory {
    files: Mutex<Files>,
    last_sweep: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Files {
    /// By name and owner, and so the oldest first.
    contents: BTreeMap<(String, String), Vec<u8>>,
    bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Shelf<'a> {
    pub place: &'a RecordPlace,
    pub memory: &'a Memory,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    FirstLine,
    Whole,
}

/// The start of the names of a write that is made now.
pub fn time_stamp() -> String {
    stamp_of(SystemTime::now())
}

fn stamp_of(time: SystemTime) -> String {
    format!("{:0TIME_DIGITS$}", time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros())
}

impl Shelf<'_> {
    pub fn is_folder(&self) -> bool {
        self.place.folder.is_some()
    }

    /// Names below this have expired.
    fn oldest(&self) -> String {
        stamp_of(SystemTime::now().checked_sub(self.place.keep).unwrap_or(UNIX_EPOCH))
    }

    /// The files that have not expired, in no order.
    pub async fn names(&self, owner: &str) -> io::Result<Vec<String>> {
        let mut names = match &self.place.folder {
            Some(folder) => {
                let folder = folder.join(owner);
                files::blocking(move || names_in(&folder)).await?
            }
            None => {
                let files = self.memory.files.lock().unwrap();
                let own = files.contents.keys().filter(|(_, other)| other == owner);
                own.map(|(name, _)| name.clone()).collect()
            }
        };
        let oldest = self.oldest();
        names.retain(|name| *name >= oldest);
        Ok(names)
    }

    pub async fn read(&self, owner: &str, name: &str, extent: Extent) -> io::Result<Vec<u8>> {
        let Some(folder) = &self.place.folder else {
            let files = self.memory.files.lock().unwrap();
            let bytes =
                files.contents.get(&(name.into(), owner.into())).ok_or(ErrorKind::NotFound)?;
            return read(&bytes[..], extent);
        };
        let path = folder.join(owner).join(name);
        files::blocking(move || read(fs::File::open(path)?, extent)).await
    }

    /// The file appears whole or not at all, and in a folder it is on the disk when this returns. It
    /// fails with `AlreadyExists` if it is there, also if another process has just made it.
    pub async fn create(&self, owner: &str, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        let Some(folder) = self.place.folder.clone() else {
            return self.memory.files.lock().unwrap().add((name.into(), owner.into()), bytes);
        };
        let (own, name) = (folder.join(owner), name.to_owned());
        files::blocking(move || create(&own, &name, &bytes)).await?;
        let mut last_sweep = self.memory.last_sweep.lock().unwrap();
        if last_sweep.is_none_or(|last| last.elapsed() > SWEEP_EVERY.min(self.place.keep)) {
            *last_sweep = Some(Instant::now());
            let oldest = self.oldest();
            tokio::task::spawn_blocking(move || sweep(&folder, &oldest));
        }
        Ok(())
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

fn read(source: impl Read, extent: Extent) -> io::Result<Vec<u8>> {
    let (mut source, mut bytes) = (BufReader::new(source), Vec::new());
    match extent {
        Extent::FirstLine => source.read_until(b'\n', &mut bytes)?,
        Extent::Whole => source.read_to_end(&mut bytes)?,
    };
    Ok(bytes)
}

/// Only those that are named like ours, since the operator may keep other files there.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let is_ours = |name: &String| {
        name.split_once(".w_")
            .is_some_and(|(time, _)| time.len() == TIME_DIGITS && time.parse::<u64>().is_ok())
    };
    let names = entries.iter().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(is_ours).collect())
}

fn create(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    if !folder.is_dir() {
        files::make_private_folder(folder)?;
        folder.parent().map_or(Ok(()), files::sync_folder)?;
    }
    let path = folder.join(name);
    if bytes.is_empty() {
        files::create_private(&path)?;
        return files::sync_folder(folder);
    }
    let draft = folder.join(format!("{name}.{}.draft", random::id::<4>()));
    let written = files::create_private(&draft).and_then(|mut file| {
        file.write_all(bytes)?;
        file.sync_data()?;
        // Unlike a rename, a link never replaces a file.
        fs::hard_link(&draft, &path)
    });
    let _ = fs::remove_file(draft);
    written.and_then(|()| files::sync_folder(folder))
}

/// Removes every owner's files whose names are below `oldest`. The records go first, since one that
/// had lost only the mark of its undo would be offered again by a server that keeps records longer.
fn sweep(folder: &Path, oldest: &str) {
    for owner in fs::read_dir(folder).into_iter().flatten().flatten() {
        let mut names = names_in(&owner.path()).unwrap_or_default();
        names.retain(|name| name.as_str() < oldest);
        names.order_by_key(|name| !name.ends_with(".record"));
        names.iter().for_each(|name| _ = fs::remove_file(owner.path().join(name)));
    }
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
