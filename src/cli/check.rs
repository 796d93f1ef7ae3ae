//! `check`: runs every start check, prints what they found, and serves nothing.

use super::output::print;
use super::runtime::{Threads, block_on};
use super::source::{self, Source};
use super::start::Started;
use crate::base::text;
use crate::config::CheckTiming;
use crate::server::Purpose;

pub fn run(source: Source) -> bool {
    let findings = match source.load() {
        Ok(mut config) => block_on(Threads::One, async {
            config.checks.timing = CheckTiming::AtStart;
            let started = Started::new(config, Purpose::Once).await;
            started.endpoint.shut_down().await;
            started.findings
        }),
        Err(faults) => source::refusals(faults),
    };
    let refusals = findings.iter().filter(|finding| finding.is_refusal()).count();
    let verdict = if refusals == 0 { "passed" } else { "failed" };
    let mut lines: Vec<_> =
        findings.iter().map(|finding| text::printable(&finding.to_string())).collect();
    lines.push(format!(
        "check: {verdict}; refusals: {refusals}, reports: {}",
        findings.len() - refusals
    ));
    print(&lines.join("\n")) && refusals == 0
}
