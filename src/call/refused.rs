//! Counts and logs the requests that reach no tool. Anybody can send them, so only so many get a line.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::audit::{self, Entry};
use crate::access::{Denial, Principal, Sender};
use crate::base::refusal::Refusal;
use crate::observe::{Event, emit, metrics};
use crate::server::Snapshot;

const LINES_A_MINUTE: u32 = 60;
const MINUTE: Duration = Duration::from_secs(60);
const LONGEST_TOOL: usize = 64;

/// For each reason, when its minute began and how often it has come since. So a flood of one kind
/// hides no other.
static RECENT: Mutex<Vec<(Refusal, Instant, u32)>> = Mutex::new(Vec::new());

/// For a request whose sender is not let in.
pub fn stranger(snapshot: &Snapshot, denial: &Denial, peer: &str) {
    let Denial { reason, why, .. } = *denial;
    // A request without a token is how every sign-in begins.
    if let Some(left) = count(reason).filter(|_| reason != Refusal::NoToken) {
        emit(Event::Rejected { peer, why, is_last: left == 0 });
        let Sender { caller, person, client } = *denial.sender.clone().unwrap_or_default();
        log(
            snapshot,
            Entry { caller, person, client, reason: Some(reason), ..Entry::now("refused") },
        );
    }
}

/// For a call of a known caller that is not run.
pub fn call(snapshot: &Snapshot, caller: &Principal, tool: &str, reason: Refusal) {
    if count(reason).is_some() {
        let mut entry = Entry {
            tool: tool.chars().take(LONGEST_TOOL).collect(),
            reason: Some(reason),
            ..Entry::now("refused")
        };
        entry.name(caller);
        log(snapshot, entry);
    }
}

/// Returns how many more lines may follow this one, or `None` if it gets none.
fn count(reason: Refusal) -> Option<u32> {
    metrics::count_refusal(serde_json::json!(reason).as_str().unwrap_or_default());
    let mut recent = RECENT.lock().unwrap();
    recent.retain(|(_, since, _)| since.elapsed() < MINUTE);
    if recent.iter().all(|(known, ..)| *known != reason) {
        recent.push((reason, Instant::now(), 0));
    }
    let (.., count) = recent.iter_mut().find(|(known, ..)| *known == reason)?;
    *count = count.saturating_add(1);
    LINES_A_MINUTE.checked_sub(*count)
}

fn log(snapshot: &Snapshot, entry: Entry) {
    let Some(audit) = snapshot.audit.clone() else { return };
    tokio::spawn(async move {
        // The request has been refused, so there is nothing to withhold if its line is lost.
        let _ = audit::append(&audit, &entry).await;
    });
}
