//! The facts of the tables that a tool has used lately, which save a call the round trip that looks them up.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::facts::{Facts, Name};

/// Over all tables. A column takes about 100 bytes.
const MOST_COLUMNS: usize = 10_000;
/// A table that is not read from one sweep to the next is forgotten.
const SWEEP: Duration = Duration::from_secs(60);

/// A table is kept under the names of its database and of the login that has read it.
#[derive(Default)]
pub struct FactsCache(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Each with whether it was used since the last sweep.
    tables: BTreeMap<([String; 2], Name), (Arc<Facts>, bool)>,
    is_swept: bool,
}

impl FactsCache {
    /// They may be out of date, so a statement that is built from them needs their guard.
    pub fn get(&self, login: [&str; 2], name: &Name) -> Option<Arc<Facts>> {
        let mut state = self.0.lock().unwrap();
        let (facts, is_used) = state.tables.get_mut(&(login.map(String::from), name.clone()))?;
        *is_used = true;
        Some(facts.clone())
    }

    pub fn clear(&self) {
        self.0.lock().unwrap().tables.clear();
    }

    pub fn keep(&self, login: [&str; 2], name: &Name, facts: Arc<Facts>) {
        let mut state = self.0.lock().unwrap();
        // A table counts for more than its columns, or those without any would have no bound.
        let size = |facts: &Facts| facts.columns.len() + 5;
        let held: usize = state.tables.values().map(|(facts, _)| size(facts)).sum();
        if held + size(&facts) > MOST_COLUMNS {
            state.tables.clear();
        }
        state.tables.insert((login.map(String::from), name.clone()), (facts, true));
        if !std::mem::replace(&mut state.is_swept, true) {
            tokio::spawn(sweep(self.0.clone()));
        }
    }
}

/// Ends when nothing is left, so that an idle server has no timer.
async fn sweep(state: Arc<Mutex<State>>) {
    loop {
        tokio::time::sleep(SWEEP).await;
        let mut state = state.lock().unwrap();
        state.tables.retain(|_, (_, is_used)| std::mem::take(is_used));
        if state.tables.is_empty() {
            state.is_swept = false;
            return;
        }
    }
}
