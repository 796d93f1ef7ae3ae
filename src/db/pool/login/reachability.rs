//! Whether a login's database answers, so that the log can say when that changes.

use std::sync::Mutex;

use crate::observe::{Event, emit};

pub struct Reachability {
    /// The database and the login, as the configuration names them.
    name: String,
    /// `None` before the first try, whose failure its own caller reports.
    is_up: Mutex<Option<bool>>,
}

impl Reachability {
    pub(in crate::db::pool) fn new(name: String) -> Self {
        Self { name, is_up: Mutex::default() }
    }

    pub fn is_up(&self) -> bool {
        *self.is_up.lock().unwrap() == Some(true)
    }

    /// Logs a change of state. An error in `outcome` says why the database did not answer.
    pub fn note(&self, outcome: Result<(), &str>) {
        let was_up = self.is_up.lock().unwrap().replace(outcome.is_ok());
        match (was_up, outcome) {
            (Some(true), Err(why)) => emit(Event::Down { login: &self.name, why }),
            (Some(false), Ok(())) => emit(Event::Back(&self.name)),
            _ => {}
        }
    }
}
