//! Users' text, made fit to stand in a message, a log or a terminal.

pub use super::hidden::spell_out;

/// Escapes what could start a line of its own, steer a terminal, reorder the text or hide in it.
pub fn printable(text: &str) -> String {
    spell_out(text, |character, out| out.extend(character.escape_default()))
}

/// The first `most` characters.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// The start of a value, marked with the size of the whole.
pub fn clipped(start: &str, bytes: u64) -> String {
    format!("{start}…[{bytes} bytes]")
}

/// Quotes a caller's text in a message, cut so that a huge one does not come back whole.
pub fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text, 80))
}

/// A string constant of SQL, as Postgres reads it while `standard_conforming_strings` is on.
pub fn sql_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A name of SQL, in quotes whether it needs them or not.
pub fn sql_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
