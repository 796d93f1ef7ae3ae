//! Why no connection came about: the failure at each address tried.

use std::fmt;

use crate::failure::{Cause, Failure, Limit};
use crate::route::Route;

/// Every attempt that failed, in order. Its text names each step and what to change.
#[derive(Debug, Default)]
pub struct ConnectError {
    attempts: Vec<(String, Failure)>,
    /// The server that had no free connection, if that ended the search.
    pub(crate) full: Option<Box<(Route, Limit)>>,
}

impl ConnectError {
    pub(crate) fn single(route: &Route, failure: Failure) -> Self {
        let mut error = Self::default();
        error.record_at(route, failure);
        error
    }

    pub(crate) fn record_at(&mut self, route: &Route, failure: Failure) {
        if let Cause::Full(limit) = failure.cause {
            self.full = Some(Box::new((route.clone(), limit)));
        }
        self.record(route, failure);
    }

    pub(crate) fn record(&mut self, place: impl fmt::Display, failure: Failure) {
        let attempt = (place.to_string(), failure);
        if !self.attempts.contains(&attempt) {
            self.attempts.push(attempt);
        }
    }

    pub(crate) fn has(&self, cause: Cause) -> bool {
        self.attempts.iter().any(|(_, failure)| failure.cause == cause)
    }
}

impl fmt::Display for ConnectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (place, Failure { step, reason, .. })) in self.attempts.iter().enumerate() {
            let separator = if index == 0 { "" } else { ". Then " };
            write!(f, "{separator}{step} failed for {place}: {reason}")?;
        }
        Ok(())
    }
}

impl std::error::Error for ConnectError {}
