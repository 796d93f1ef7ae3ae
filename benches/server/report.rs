//! A section's figures as Markdown: the targets, then each contender's own median.

use std::fmt;

use crate::peers::Peer;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    Count,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Seconds if value < 0.001 => format!("{:.3} ms", value * 1e3),
            Self::Seconds if value < 0.1 => format!("{:.2} ms", value * 1e3),
            Self::Seconds => format!("{:.0} ms", value * 1e3),
            Self::Bytes => format!("{:.1} MB", value / 1e6),
            Self::Count => format!("{value:.0}"),
        }
    }
}

/// Tenfold work may take this many times as long. The excess allows for caches and noise.
pub const LINEAR: f64 = 12.0;

#[derive(Default)]
pub struct Report {
    targets: Vec<String>,
    medians: Vec<String>,
}

impl Report {
    /// Our figure may be `most` times another. Without that other, it is only shown.
    pub fn ratio(
        &mut self,
        work: &str,
        unit: Unit,
        ours: f64,
        other: Option<(&str, f64)>,
        most: f64,
    ) {
        let (against, ratio, verdict) = match other {
            Some((name, theirs)) => {
                let ratio = ours / theirs;
                let against = format!("{name}: {}", unit.show(theirs));
                (against, format!("{ratio:.2}"), verdict(ratio <= most))
            }
            None => ("no peers".into(), String::new(), ""),
        };
        self.row([work, &unit.show(ours), &against, &ratio, &format!("≤ {most}×"), verdict]);
    }

    /// Our figure may be `most`.
    pub fn limit(&mut self, work: &str, unit: Unit, ours: f64, most: f64) {
        let target = format!("≤ {}", unit.show(most));
        self.row([work, &unit.show(ours), "", "", &target, verdict(ours <= most)]);
    }

    /// A figure that has no target.
    pub fn figure(&mut self, work: &str, unit: Unit, ours: f64) {
        self.row([work, &unit.show(ours), "", "", "", ""]);
    }

    pub fn medians(&mut self, work: &str, unit: Unit, names: &[String], values: &[f64]) {
        let each =
            names.iter().zip(values).map(|(name, &value)| format!("{name}: {}", unit.show(value)));
        self.medians.push(format!("| {work} | {} |", each.collect::<Vec<_>>().join("; ")));
    }

    fn row(&mut self, cells: [&str; 6]) {
        self.targets.push(format!("| {} |", cells.join(" | ")));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Work | Ours | Against | Ratio | Target | Result |")?;
        write!(f, "|---|--:|---|--:|--:|---|\n{}", self.targets.join("\n"))?;
        if !self.medians.is_empty() {
            write!(f, "\n\n| Work | Each contender |\n|---|---|\n{}", self.medians.join("\n"))?;
        }
        Ok(())
    }
}

/// The peer with the least of `values`, which start with one for each peer.
pub fn fastest(peers: &[Peer], values: &[f64]) -> Option<(&'static str, f64)> {
    let each = peers.iter().zip(values).map(|(peer, &value)| (peer.name, value));
    each.min_by(|a, b| a.1.total_cmp(&b.1))
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u32) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}
