//! Values as CSV that `COPY` reads back, and that no spreadsheet runs.

use super::types::oid;
use super::value::is_number;

/// The types whose text can start with a sign, and holds nothing that a user has chosen.
const INERT: [(u32, &str); 8] = [
    (oid::FLOAT4, "float4"),
    (oid::FLOAT8, "float8"),
    (oid::NUMERIC, "numeric"),
    (790, "money"),
    (1082, "date"),
    (oid::TIMESTAMP, "timestamp"),
    (oid::TIMESTAMPTZ, "timestamptz"),
    (1186, "interval"),
];

/// An OID that [`write`] treats as it would the type of this name.
pub fn type_named(name: &str) -> u32 {
    INERT.iter().find(|(_, known)| *known == name).map_or(oid::TEXT, |(oid, _)| *oid)
}

/// Appends a value that is not NULL, for which nothing is written. Returns whether it would have been a
/// formula, and has got an apostrophe before it.
#[inline]
pub fn write(type_oid: u32, text: &[u8], out: &mut Vec<u8>) -> bool {
    let is_formula = is_formula(text) && INERT.iter().all(|(oid, _)| *oid != type_oid);
    // Where a semicolon or a tab is the separator, a cell could otherwise start in the middle of a value.
    let has_mark = text.iter().fold(false, |found, byte| found | MARKS[usize::from(*byte)]);
    // Without quotes, `COPY` takes an empty value for NULL, and `\.` for the end of the data.
    // An import takes the spaces around it for padding.
    let is_padded = text.first() == Some(&b' ') || text.last() == Some(&b' ');
    if !(has_mark || is_formula || is_padded || text.is_empty() || text == b"\\.") {
        out.extend_from_slice(text);
        return false;
    }
    out.extend_from_slice(if is_formula { b"\"'" } else { b"\"" });
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        if piece.ends_with(b"\"") {
            out.push(b'"');
        }
    }
    out.push(b'"');
    is_formula
}

/// Whether a spreadsheet would run a text.
#[inline]
pub fn is_formula(text: &[u8]) -> bool {
    (matches!(text.first(), Some(b'\t' | b'\r')) || starts_with_sign(text)) && !is_number(text)
}

/// A spreadsheet in an East Asian locale takes the full-width signs and the wide space for the ASCII ones.
fn starts_with_sign(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        [b'=' | b'+' | b'-' | b'@', ..] => true,
        text @ [0x80..=0xff, ..] => text.utf8_chunks().next().is_some_and(|chunk| {
            chunk.valid().trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        }),
        _ => false,
    }
}

/// The bytes that need quotes.
static MARKS: [bool; 256] = {
    let (mut marks, mut byte) = ([false; 256], 0);
    while byte < 256 {
        marks[byte] = matches!(byte as u8, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t');
        byte += 1;
    }
    marks
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_becomes_text_and_a_number_stays() {
        #[rustfmt::skip]
        let cases = [
            (oid::TEXT, "a b", "a b"), (oid::TEXT, "", r#""""#), (oid::TEXT, "a\"b,", r#""a""b,""#),
            (oid::TEXT, "=1+1", r#""'=1+1""#), (oid::TEXT, " @x", r#""' @x""#), (oid::TEXT, "-5", "-5"),
            (oid::TEXT, "a;=1", r#""a;=1""#), (oid::FLOAT8, "-Infinity", "-Infinity"),
            (oid::TEXT, "＝1", r#""'＝1""#), (oid::TEXT, "\u{3000}＠x", "\"'\u{3000}＠x\""), (oid::TEXT, "é＝", "é＝"),
        ];
        for (type_oid, text, expected) in cases {
            let mut out = Vec::new();
            assert_eq!(write(type_oid, text.as_bytes(), &mut out), expected.contains('\''));
            assert_eq!(out, expected.as_bytes());
        }
    }
}
