//! The log: one line on stderr per event.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::event::Event;
use crate::base::calendar;
use crate::base::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub fn set_log_format(format: LogFormat) {
    IS_JSON.store(format == LogFormat::Json, Ordering::Relaxed);
}

pub fn write(event: &Event) {
    let Some(level) = event.level() else { return };
    let (time, message) = (calendar::now(), printable(&event.to_string()));
    let line = match IS_JSON.load(Ordering::Relaxed) {
        true => format!("{}\n", json!({"time": time, "level": level, "message": message})),
        false => format!("{time} {level} {message}\n"),
    };
    // A closed stderr is no reason to stop serving.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
