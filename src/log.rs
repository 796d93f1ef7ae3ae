//! The log: one line on stderr per event.

use std::fmt::Display;
use std::io::Write;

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
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{200b}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}'
            | '\u{e0000}'..='\u{e007f}' => printable.extend(character.escape_default()),
            _ => printable.push(character),
        }
    }
    printable
}

fn line(level: &str, message: impl Display) {
    let line = format!("{} {level} {}\n", calendar::now(), printable(&message.to_string()));
    // A closed stderr is no reason to stop serving.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
