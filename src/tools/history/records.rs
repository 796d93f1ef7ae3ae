//! The committed writes of this process, with their rows. The oldest make room for the newest.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::base::names::PrincipalId;
use crate::base::{calendar, random};
use crate::db::Captured;

const MOST_BYTES: usize = 32 << 20;
/// What a record and each of its values take besides their text.
const BYTES_OF_A_RECORD: usize = 1000;
const BYTES_OF_A_VALUE: usize = 80;

#[derive(Default)]
pub struct Records(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// The oldest first, each with its number.
    records: VecDeque<(u64, Arc<Record>)>,
    bytes: usize,
    last_number: u64,
}

/// Who made a write, and how.
pub struct Source {
    pub caller: PrincipalId,
    pub database: String,
    pub login: String,
    pub tool: String,
    /// Its cap on changed rows.
    pub write_rows: u64,
}

pub struct Record {
    pub id: String,
    pub time: String,
    pub source: Source,
    pub summary: String,
    /// Empty if it cannot be undone.
    pub tables: Vec<Captured>,
    is_undone: AtomicBool,
}

impl Record {
    pub fn new(source: Source, summary: String, tables: Vec<Captured>) -> Self {
        let id = format!("w_{}", random::id::<16>());
        Self {
            id,
            time: calendar::now(),
            source,
            summary,
            tables,
            is_undone: AtomicBool::new(false),
        }
    }

    pub fn is_undoable(&self) -> bool {
        !self.tables.is_empty() && !self.is_undone.load(Ordering::SeqCst)
    }

    /// Returns false if another undo has claimed it first.
    pub fn claim(&self) -> bool {
        !self.is_undone.swap(true, Ordering::SeqCst)
    }

    /// After an undo that is certain not to have committed.
    pub fn release(&self) {
        self.is_undone.store(false, Ordering::SeqCst);
    }

    fn bytes(&self) -> usize {
        BYTES_OF_A_RECORD + self.summary.len() + bytes_of(&self.tables)
    }
}

/// Whether these rows leave room for other records.
pub fn can_keep(tables: &[Captured]) -> bool {
    bytes_of(tables) <= MOST_BYTES / 2
}

fn bytes_of(tables: &[Captured]) -> usize {
    let cells = tables.iter().flat_map(|table| table.versions.iter().flat_map(|it| it.cells()));
    cells.map(|cell| BYTES_OF_A_VALUE + cell.as_ref().map_or(0, |it| it.start().len())).sum()
}

impl Records {
    pub fn keep(&self, record: Record) {
        let kept = &mut *self.0.lock().unwrap();
        kept.bytes += record.bytes();
        kept.last_number += 1;
        kept.records.push_back((kept.last_number, Arc::new(record)));
        while kept.bytes > MOST_BYTES
            && let Some((_, oldest)) = kept.records.pop_front()
        {
            kept.bytes -= oldest.bytes();
        }
    }

    /// One caller's writes to one database, the newest first, each with a number that falls.
    pub fn of(&self, caller: &PrincipalId, database: &str) -> Vec<(u64, Arc<Record>)> {
        let kept = self.0.lock().unwrap();
        let is_own =
            |record: &Record| record.source.caller == *caller && record.source.database == database;
        kept.records.iter().rev().filter(|(_, record)| is_own(record)).cloned().collect()
    }
}
