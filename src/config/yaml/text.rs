//! Reads a file as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_MEBIBYTES: u64 = 4;

/// The error says what is wrong with the file and how to mend it.
pub fn read(path: &Path) -> Result<String, String> {
    let limit = MAX_MEBIBYTES << 20;
    let mut bytes = Vec::new();
    let length = File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}; check the path and its permissions"))?;
    if length as u64 > limit {
        return Err(format!("is larger than {MAX_MEBIBYTES} MiB; make it smaller"));
    }
    // Where lines end in LF, a lone CR is no line ending, and may be part of a string.
    if !bytes.trim_ascii_end().contains(&b'\n') {
        bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
    // UTF-16 without a byte order mark is valid UTF-8, with a NUL beside each letter.
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        _ => Err("is not UTF-8 text (perhaps UTF-16 or Windows-1252); save it as UTF-8".into()),
    }
}
