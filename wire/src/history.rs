//! What earlier searches have shown about the hosts, so that the next one starts with the best.

use std::time::Duration;

use tokio::time::Instant;

use crate::Route;
use crate::route::Host;

/// How long a server that did not answer is passed over while another one serves.
const SILENCE_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub(crate) struct History {
    /// The last server that gave a session, and how long that took.
    good: Option<(Route, Duration)>,
    silent: Vec<(Route, Instant)>,
}

impl History {
    pub(crate) fn answered(&mut self, route: &Route, took: Duration) {
        self.silent.retain(|(silent, _)| silent != route);
        self.good = Some((route.clone(), took));
    }

    pub(crate) fn went_silent(&mut self, route: &Route) {
        self.silent.retain(|(silent, since)| silent != route && since.elapsed() < SILENCE_LIFETIME);
        self.silent.push((route.clone(), Instant::now()));
    }

    pub(crate) fn is_silent(&self, route: &Route) -> bool {
        let is_recent = |since: &Instant| since.elapsed() < SILENCE_LIFETIME;
        self.silent.iter().any(|(silent, since)| silent == route && is_recent(since))
    }

    /// The last good address, unless it has gone silent since.
    pub(crate) fn favourite(&self) -> Option<&Route> {
        self.good.as_ref().map(|(route, _)| route).filter(|route| !self.is_silent(route))
    }

    /// The favourite's host, then the others in their order, then those that went silent.
    pub(crate) fn order<'a>(&self, hosts: &'a [Host]) -> Vec<&'a Host> {
        let mut hosts = Vec::from_iter(hosts);
        hosts.sort_by_key(|&host| {
            let is_favourite = self.favourite().is_some_and(|route| route.host == *host);
            (!is_favourite, self.silent.iter().any(|(route, _)| route.host == *host))
        });
        hosts
    }

    /// `patience`, or more where a good login takes about as long, as on a distant link.
    pub(crate) fn stretch(&self, patience: Duration) -> Duration {
        self.good.as_ref().map_or(patience, |(_, took)| patience.max(*took * 2))
    }
}
