//! How many calls each principal has in flight, and has made lately.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::base::names::PrincipalId;

pub const MAX_IN_FLIGHT: usize = 256;
const MINUTE: Duration = Duration::from_secs(60);

/// The server owns these, so a new snapshot does not hand anyone a fresh quota.
#[derive(Default)]
pub struct Quotas(Mutex<HashMap<PrincipalId, Arc<Quota>>>);

impl Quotas {
    pub(super) fn of(&self, id: PrincipalId) -> Arc<Quota> {
        let mut quotas = self.0.lock().unwrap();
        if let Some(quota) = quotas.get(&id) {
            return quota.clone();
        }
        // People come and go. Those who have gone are dropped whenever the map would have to grow.
        if quotas.len() == quotas.capacity() {
            quotas.retain(|_, quota| Arc::strong_count(quota) > 1 || !quota.is_unused());
            let kept = quotas.len();
            quotas.reserve(kept);
        }
        quotas.entry(id).or_insert_with(|| Arc::new(Quota::new())).clone()
    }
}

pub(super) struct Quota {
    /// When each call of the last minute came.
    recent: Mutex<VecDeque<Instant>>,
    in_flight: Arc<Semaphore>,
}

/// Why a call has to come again later.
pub struct Busy {
    pub retry_after_seconds: u64,
    pub message: String,
}

impl Quota {
    fn new() -> Self {
        Self { recent: Mutex::default(), in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)) }
    }

    fn is_unused(&self) -> bool {
        self.in_flight.available_permits() == MAX_IN_FLIGHT
            && self.recent.lock().unwrap().back().is_none_or(|call| call.elapsed() >= MINUTE)
    }

    pub fn admit(&self, calls_per_minute: Option<u32>) -> Result<OwnedSemaphorePermit, Busy> {
        let busy = |retry_after_seconds, why| Busy {
            retry_after_seconds,
            message: format!("{why}. Retry in {retry_after_seconds} s."),
        };
        let permit = self.in_flight.clone().try_acquire_owned();
        let permit = permit.map_err(|_| busy(1, format!("{MAX_IN_FLIGHT} calls are in flight")))?;
        if let Some(limit) = calls_per_minute {
            let mut recent = self.recent.lock().unwrap();
            while recent.pop_front_if(|call| call.elapsed() >= MINUTE).is_some() {}
            if recent.len() >= limit as usize {
                // There is room again when this call is a minute old.
                let blocking = recent[recent.len() - limit as usize];
                let wait = MINUTE.saturating_sub(blocking.elapsed()).as_secs_f32().ceil() as u64;
                return Err(busy(wait, format!("the rate limit is {limit} calls per minute")));
            }
            recent.push_back(Instant::now());
        }
        Ok(permit)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_rate_limit_counts_the_admitted_calls_of_the_last_minute() {
        let quota = Quota::new();
        let steps = [(0, None), (20, None), (0, Some(40)), (39, Some(1)), (1, None), (0, Some(20))];
        for (seconds, retry_after) in steps {
            advance(Duration::from_secs(seconds)).await;
            assert_eq!(
                quota.admit(Some(2)).err().map(|busy| busy.retry_after_seconds),
                retry_after
            );
        }
    }
}
