//! A check whose pass holds for a minute.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

const HOLDS_FOR: Duration = Duration::from_secs(60);

pub struct Recheck {
    last: Mutex<Verdict>,
    /// Held while the check runs, so that those who find it due at once run it only once.
    pub turn: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed(Instant),
    Expired,
    Failed,
}

impl Recheck {
    /// For a check that is about to run for the first time by other means.
    pub fn passed() -> Self {
        Self { last: Mutex::new(Verdict::Passed(Instant::now())), turn: Default::default() }
    }

    /// A check that has failed is always due, so that its mending is noticed at once.
    pub fn is_due(&self) -> bool {
        !matches!(*self.last.lock().unwrap(), Verdict::Passed(at) if at.elapsed() < HOLDS_FOR)
    }

    pub fn has_failed(&self) -> bool {
        *self.last.lock().unwrap() == Verdict::Failed
    }

    pub fn note(&self, has_passed: bool) {
        *self.last.lock().unwrap() =
            if has_passed { Verdict::Passed(Instant::now()) } else { Verdict::Failed };
    }

    /// Ends a pass early.
    pub fn expire(&self) {
        let mut last = self.last.lock().unwrap();
        if *last != Verdict::Failed {
            *last = Verdict::Expired;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pass_holds_for_a_minute_and_a_failure_not_at_all() {
        let check = Recheck::passed();
        for (seconds, is_due) in [(59, false), (1, true)] {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            assert_eq!(check.is_due(), is_due);
        }
        for has_passed in [false, true] {
            check.note(has_passed);
            assert_eq!([check.is_due(), check.has_failed()], [!has_passed; 2]);
        }
    }
}
