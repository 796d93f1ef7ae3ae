//! What agents may do, and how strictly the start checks hold a database to that.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// How much SQL of their own agents may run. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FreeSql {
    Off,
    Read,
    ReadWrite,
}

#[derive(Clone, Copy, Debug)]
pub struct CheckPolicy {
    pub timing: CheckTiming,
    pub excess_power: ExcessPower,
    pub settings_are: SettingsAre,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckTiming {
    /// Nothing is served until every database that is not `optional` has passed.
    AtStart,
    /// The server starts without connecting, so a client's handshake never waits for a database.
    BeforeFirstCall,
}

/// What follows when free SQL could escape the guards, as on a superuser's login.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExcessPower {
    RefusesDatabase,
    /// The other tools still work.
    RefusesFreeSql,
}

/// How advice spells a setting: `allow_superuser: true`, or `-allow-superuser`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingsAre {
    Keys,
    Flags,
}

/// Whether committed writes show their rows, and are kept so that they can be undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undo {
    Off,
    On,
    /// A change of rows that could not be undone is refused.
    Required,
}

/// Where the records for undo lie, and for how long.
#[derive(Clone, Debug)]
pub struct RecordPlace {
    pub storage: Storage,
    pub keep: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// The user's state folder, or memory where there is none.
    StateFolder,
    /// A folder that the operator has named.
    Folder(PathBuf),
    Memory,
}

impl RecordPlace {
    pub const DEFAULT_KEEP: Duration = Duration::from_secs(7 * 24 * 60 * 60);

    pub fn new(storage: Storage) -> Self {
        Self { storage, keep: Self::DEFAULT_KEEP }
    }

    pub fn named_folder(&self) -> Option<&Path> {
        if let Storage::Folder(folder) = &self.storage { Some(folder) } else { None }
    }
}

/// Where `export` puts its files.
#[derive(Clone, Debug)]
pub struct Exports {
    pub folder: PathBuf,
    /// Of one file.
    pub bytes: u64,
    /// Without it, files stay for ever.
    pub keep: Option<Duration>,
}

impl Exports {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, bytes: 1_000_000_000, keep: None }
    }
}
