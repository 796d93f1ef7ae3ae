//! The log: one line on stderr per event.

mod hidden;

use std::fmt::Display;
use std::io::Write;

pub use self::hidden::spell_out;
use crate::calendar;

pub fn error(message: impl Display) {
    line("ERROR", message);
}

pub fn warn(message: impl Display) {
    line("WARN", message);
}

pub fn info(message: impl Display) {
    line("INFO", message);
}

/// Escapes what could start a line of its own, steer a terminal, reorder the text or hide in it.
pub fn printable(text: &str) -> String {
    spell_out(text, |character, out| out.extend(character.escape_default()))
}

fn line(level: &str, message: impl Display) {
    let line = format!("{} {level} {}\n", calendar::now(), printable(&message.to_string()));
    // A closed stderr is no reason to stop serving.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
