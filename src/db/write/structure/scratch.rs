//! Remembers the tables that a caller has made, so that it can fill them, and drop its own copy of a
//! large table again.
//!
//! Only the rows from the call that made a table are exempt from `drop_rows`. They are known by the transaction
//! that wrote them, so a row that anyone has inserted or updated since then counts as usual.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::names::PrincipalId;

const LIFETIME: Duration = Duration::from_secs(3600);
/// Beyond this many tables the oldest are forgotten, and their rows count like any others.
const MOST_REMEMBERED: usize = 10_000;

/// The exemption is about this process, and has to outlast any one pool or configuration.
static TABLES: Mutex<Vec<(ScratchOwner, Scratch, Instant)>> = Mutex::new(Vec::new());

/// Whom a scratch table belongs to: a caller, on one database.
#[derive(Clone, PartialEq, Eq)]
pub struct ScratchOwner {
    pub caller: PrincipalId,
    pub database: String,
}

#[derive(Clone)]
pub struct Scratch {
    pub oid: u32,
    /// Changes when the table is renamed, moved or attached, and so is put to real use.
    pub name_stamp: String,
    /// Changes when the table is rewritten or emptied.
    pub file: u32,
    /// The ids of the transaction and subtransactions that filled the table.
    pub writers: Vec<u32>,
}

impl ScratchOwner {
    /// Called once the write that made the tables has committed.
    pub(in crate::db::write) fn remember(&self, made: Vec<Scratch>) {
        let mut tables = TABLES.lock().unwrap();
        tables.retain(|(.., since)| since.elapsed() < LIFETIME);
        tables.extend(made.into_iter().map(|table| (self.clone(), table, Instant::now())));
        let excess = tables.len().saturating_sub(MOST_REMEMBERED);
        tables.drain(..excess);
    }

    pub(in crate::db::write) fn tables(&self) -> Vec<Scratch> {
        let tables = TABLES.lock().unwrap();
        let own =
            tables.iter().filter(|(owner, _, since)| owner == self && since.elapsed() < LIFETIME);
        own.map(|(_, table, _)| table.clone()).collect()
    }
}
