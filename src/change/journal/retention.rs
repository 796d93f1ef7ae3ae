//! Removes the records that have expired, and those that no longer fit into the user's state folder.
//!
//! The state folder has a folder for each database, and that has one for each owner. Servers with
//! different settings share the state folder, so each database's folder notes its own `keep` in a file.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::base::user_folders;
use crate::config::RecordPlace;

pub const MOST_BYTES_IN_STATE_FOLDER: u64 = 1_000_000_000;
/// A sweep leaves this much room. A process sweeps again once it has written a tenth of that, so ten
/// processes can write at once and stay within the limit.
pub const ROOM_AFTER_SWEEP: u64 = MOST_BYTES_IN_STATE_FOLDER / 10;
/// A file's name starts with the microseconds since 1970, in this many digits.
pub const TIME_DIGITS: usize = 17;
const KEEP_FILE: &str = "keep";
/// A file takes whole blocks of the disk.
const BLOCK: u64 = 4096;

/// The part of the user's state folder that holds records. It may not exist yet.
pub fn state_folder() -> Option<PathBuf> {
    Some(user_folders::state()?.join("undo"))
}

/// The prefix of the file names of a write that was made at `time`.
pub fn time_stamp(time: SystemTime) -> String {
    format!("{:0TIME_DIGITS$}", time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros())
}

/// Names that sort below the result have expired.
pub fn oldest_kept(keep: Duration) -> String {
    time_stamp(SystemTime::now().checked_sub(keep).unwrap_or(UNIX_EPOCH))
}

pub fn size_on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK)
}

/// The files of one owner. The operator may keep other files there, so only those named like ours count.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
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

/// Tells other processes how long the records in this database's folder have to last.
pub fn note_keep(database_folder: &Path, keep: Duration) {
    let _ = fs::write(database_folder.join(KEEP_FILE), keep.as_millis().to_string());
}

/// Removes every owner's expired files from a folder that the operator has named.
pub fn sweep_folder(folder: &Path, keep: Duration) {
    let oldest = oldest_kept(keep);
    for (_, files) in writes_in(folder).into_iter().filter(|(time, _)| *time < oldest) {
        remove_write(files);
    }
}

/// Removes the expired writes, and then the oldest ones until there is room for `needed` more bytes.
/// The write with the time stamp `current` is still being stored, and stays. Returns whether there is room.
pub fn sweep_state_folder(root: &Path, current: &str, needed: u64) -> bool {
    let mut writes = Vec::new();
    for database in subfolders(root) {
        let noted = fs::read_to_string(database.join(KEEP_FILE)).ok();
        let keep = noted.and_then(|text| text.parse().ok()).map(Duration::from_millis);
        let oldest = oldest_kept(keep.unwrap_or(RecordPlace::DEFAULT_KEEP));
        for (time, files) in writes_in(&database) {
            match time < oldest {
                true => remove_write(files),
                false => writes.push((time, size_of(&files), files)),
            }
        }
    }
    writes.sort();
    let limit = MOST_BYTES_IN_STATE_FOLDER - ROOM_AFTER_SWEEP;
    let mut used = needed + writes.iter().map(|(_, size, _)| size).sum::<u64>();
    let unavoidable = writes.iter().filter(|(time, ..)| time == current).map(|(_, size, _)| size);
    if needed + unavoidable.sum::<u64>() > limit {
        return false;
    }
    for (_, size, files) in writes.into_iter().filter(|(time, ..)| time != current) {
        if used <= limit {
            break;
        }
        used -= size;
        remove_write(files);
    }
    true
}

/// The files of all owners in `folder`, by the time stamp of their write.
fn writes_in(folder: &Path) -> BTreeMap<String, Vec<PathBuf>> {
    let mut writes = BTreeMap::<_, Vec<_>>::new();
    for owner in subfolders(folder) {
        for name in names_in(&owner).unwrap_or_default() {
            writes.entry(name[..TIME_DIGITS].to_owned()).or_default().push(owner.join(name));
        }
    }
    writes
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}

fn size_of(files: &[PathBuf]) -> u64 {
    files.iter().filter_map(|file| file.metadata().ok()).map(|it| size_on_disk(it.len())).sum()
}

/// Removes a write's records before their marks. If a crash left a record without the mark of its undo, the
/// write could be undone a second time.
fn remove_write(mut files: Vec<PathBuf>) {
    files.sort_by_key(|file| (file.extension().is_none_or(|it| it != "record"), file.clone()));
    files.iter().for_each(|file| _ = fs::remove_file(file));
}
