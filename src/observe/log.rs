//! The log: one line on stderr per event.

use std::io::Write;

use super::event::Event;
use crate::base::calendar;
use crate::base::text::printable;

pub fn write(event: &Event) {
    let Some(level) = event.level() else { return };
    let line = format!("{} {level} {}\n", calendar::now(), printable(&event.to_string()));
    // A closed stderr is no reason to stop serving.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
