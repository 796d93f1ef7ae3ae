//! A server whose audit log tells which guard refused a call.

use std::ops::Deref;

use serde_json::Value;

use crate::harness::{Client, Config, Outcome};

pub struct Audited {
    client: Client,
    config: Config,
}

impl Audited {
    pub fn serve(config: Config) -> Self {
        let config = config.set("audit", "audit.log");
        Self { client: config.serve(), config }
    }

    /// Asserts that the call which ended last was `query_rejected`, and by which guard. A call's
    /// line is written before its answer, so there is nothing to wait for.
    #[track_caller]
    pub fn assert_rejected(&self, outcome: &Outcome, reason: &str) {
        let text = outcome.error("query_rejected");
        let log = self.config.folder.read("audit.log");
        let line: Value = log.lines().last().expect("the call is in the log").parse().unwrap();
        assert_eq!(line["reason"], reason, "{}: {text}", line["tool"]);
    }
}

impl Deref for Audited {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
