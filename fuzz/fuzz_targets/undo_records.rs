//! No bytes make the reader of undo records panic, in either version of the format. What it accepts is written
//! back as something that reads the same, and its rows can be paired and summed up.
//!
//! Input: a record, with or without its last line. The fuzzer could never guess that checksum.
#![no_main]

use adaptive_pg_mcp::base::names::TableName;
use adaptive_pg_mcp::change::journal::format::{self, FirstRows, Record};
use adaptive_pg_mcp::change::show::listed;
use adaptive_pg_mcp::change::undo::rules::goal;
use adaptive_pg_mcp::change::undo::rules::roles::Role;
use adaptive_pg_mcp::db::{CapturedTable, RowChange, comparable, pair_by, pair_nearest};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = FirstRows::read(&mut &*bytes, 2);
    let sealed = [bytes, &format::seal(bytes)].concat();
    let Ok(record) = read(bytes).or_else(|_| read(&sealed)) else { return };

    let written = write(&record);
    let again = read(&written).expect("what is written can be read");
    assert_eq!(write(&again), written);
    assert_eq!(changes(&again), changes(&record));
    for length in [0, written.len() / 2, written.len() - 65, written.len() - 1] {
        assert!(read(&written[..length]).is_err());
    }
    assert_eq!(FirstRows::read(&mut &*written, 2).is_some(), !again.tables.is_empty());

    listed::summary(&record.header, Some(&[TableName::new("public", "members")]));
    record.tables.iter().for_each(|table| use_rows(table, &record.roles.of(&table.table)));
});

fn read(mut bytes: &[u8]) -> Result<Record, &'static str> {
    Record::read(&mut bytes)
}

fn write(record: &Record) -> Vec<u8> {
    let mut bytes = Vec::new();
    format::write(&record.header, &record.tables, &record.roles, &record.structure, &mut bytes)
        .unwrap();
    bytes
}

fn changes(record: &Record) -> Vec<(u32, &RowChange)> {
    let tables = record.tables.iter();
    tables.flat_map(|it| it.real_changes().map(|change| (it.table.oid, change))).collect()
}

fn use_rows(captured: &CapturedTable, roles: &[Role]) {
    let (table, changes) = (&captured.table, captured.real_changes());
    let old = Vec::from_iter(changes.clone().filter_map(RowChange::old_row));
    let new = Vec::from_iter(changes.clone().filter_map(RowChange::new_row));
    for (before, after) in pair_nearest(&old, &new) {
        let (before, after) = (old[before], new[after]);
        // Without later work, a row goes back to what it was.
        assert_eq!(goal::of_updated(before, after, after, roles).as_ref(), Ok(before));
        goal::remaining(after, before, roles, false);
        goal::conflict_of_inserted(after, before, roles);
        comparable(table, before, &table.key);
    }
    pair_by(changes.cloned().collect(), &table.key);
}
