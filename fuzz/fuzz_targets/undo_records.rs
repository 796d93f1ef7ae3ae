//! No bytes make the reader of undo records panic. What it accepts is written back as something that
//! reads the same, and can be turned into a statement or is refused.
//!
//! Input: a record, with or without its last line. The fuzzer could never guess that checksum.
#![no_main]

use adaptive_pg_mcp::change::journal::format::{decode, encode, seal};
use adaptive_pg_mcp::change::undo::{Reversal, compare, statement};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let sealed = [bytes, &seal(bytes)].concat();
    let Ok((header, tables)) = decode(bytes).or_else(|_| decode(&sealed)) else { return };
    let written = encode(&header, &tables);
    let (again, its_tables) = decode(&written).expect("what is written can be read");
    assert_eq!(encode(&again, &its_tables), written);
    assert!(decode(&written[..written.len() - 1]).is_err());
    if let Ok(reversal) = Reversal::new(&tables, Some(&|table| table.oid % 2 == 0)) {
        let _ = statement(&reversal);
        let _ = compare(&reversal, &its_tables, &|_, _| false);
    }
});
