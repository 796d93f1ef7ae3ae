//! Whether a login's database answers, so that the log can say when that changes.

use std::sync::Mutex;

use crate::observe::{Event, emit};

pub struct Reach {
    /// The database and the login, as the configuration names them.
    name: String,
    /// `None` before the first try, whose failure its own caller reports.
    is_up: Mutex<Option<bool>>,
}

impl Reach {
    pub(super) fn new(name: String) -> Self {
        Self { name, is_up: Mutex::default() }
    }

    pub fn is_up(&self) -> bool {
        *self.is_up.lock().unwrap() == Some(true)
    }

    /// The error says why it did not answer.
    pub fn note(&self, outcome: Result<(), &str>) {
        let was_up = self.is_up.lock().unwrap().replace(outcome.is_ok());
        match (was_up, outcome) {
            (Some(true), Err(why)) => emit(Event::Down { login: &self.name, why }),
            (Some(false), Ok(())) => emit(Event::Back(&self.name)),
            _ => {}
        }
    }
}
