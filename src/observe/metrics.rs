//! Counters since the start of the process, in Prometheus's text format.
//!
//! Every label comes from the configuration or from a fixed list, so no caller can add a series.

use std::sync::Mutex;
use std::time::Duration;

const BUCKETS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0];

static COUNTS: Mutex<Counts> = Mutex::new(Counts {
    tools: Vec::new(),
    refused: Vec::new(),
    reloads: [0; 2],
    lost_audit_lines: 0,
});

struct Counts {
    tools: Vec<(String, OfTool)>,
    refused: Vec<(String, u64)>,
    /// Those that were applied, and those that were not.
    reloads: [u64; 2],
    lost_audit_lines: u64,
}

#[derive(Default)]
struct OfTool {
    outcomes: Vec<(String, u64)>,
    /// For each bucket, the calls that took no longer.
    within: [u64; BUCKETS.len()],
    seconds: f64,
    rows: u64,
    bytes: u64,
}

fn entry<'l, T: Default>(list: &'l mut Vec<(String, T)>, key: &str) -> &'l mut T {
    let index = list.binary_search_by(|(known, _)| known.as_str().cmp(key));
    let index = index.unwrap_or_else(|index| {
        list.insert(index, (key.into(), T::default()));
        index
    });
    &mut list[index].1
}

pub fn count_call(tool: &str, outcome: &str, time: Duration, rows: u32) {
    let mut counts = COUNTS.lock().unwrap();
    let (tool, seconds) = (entry(&mut counts.tools, tool), time.as_secs_f64());
    *entry(&mut tool.outcomes, outcome) += 1;
    for (count, bucket) in tool.within.iter_mut().zip(BUCKETS) {
        *count += u64::from(seconds <= bucket);
    }
    tool.seconds += seconds;
    tool.rows += u64::from(rows);
}

pub fn count_bytes(tool: &str, bytes: usize) {
    entry(&mut COUNTS.lock().unwrap().tools, tool).bytes += bytes as u64;
}

pub fn count_refusal(reason: &str) {
    *entry(&mut COUNTS.lock().unwrap().refused, reason) += 1;
}

pub fn count_reload(is_applied: bool) {
    COUNTS.lock().unwrap().reloads[usize::from(!is_applied)] += 1;
}

pub fn count_lost_audit_line() {
    COUNTS.lock().unwrap().lost_audit_lines += 1;
}

/// The text of `/metrics`, one family of series after another.
#[derive(Default)]
pub struct Page {
    pub text: String,
    family: &'static str,
}

impl Page {
    pub fn of_counters() -> Self {
        let (mut page, counts) = (Self::default(), COUNTS.lock().unwrap());
        page.family("calls_total", "counter", "Tool calls, by their outcome in the audit log.");
        for (tool, counts) in &counts.tools {
            for (outcome, count) in &counts.outcomes {
                page.series("", &[("tool", tool), ("outcome", outcome)], *count as f64);
            }
        }
        page.family("call_duration_seconds", "histogram", "How long tool calls took.");
        for (tool, counts) in &counts.tools {
            let all = counts.outcomes.iter().map(|(_, count)| count).sum::<u64>() as f64;
            for (bucket, count) in BUCKETS.iter().zip(counts.within) {
                page.series(
                    "_bucket",
                    &[("tool", tool), ("le", &bucket.to_string())],
                    count as f64,
                );
            }
            page.series("_bucket", &[("tool", tool), ("le", "+Inf")], all);
            page.series("_sum", &[("tool", tool)], counts.seconds);
            page.series("_count", &[("tool", tool)], all);
        }
        page.family("rows_total", "counter", "Rows in results.");
        counts
            .tools
            .iter()
            .for_each(|(tool, it)| page.series("", &[("tool", tool)], it.rows as f64));
        page.family("result_bytes_total", "counter", "The JSON of results.");
        counts
            .tools
            .iter()
            .for_each(|(tool, it)| page.series("", &[("tool", tool)], it.bytes as f64));
        page.family("refused_requests_total", "counter", "Requests that reached no tool.");
        for (reason, count) in &counts.refused {
            page.series("", &[("reason", reason)], *count as f64);
        }
        page.family("reloads_total", "counter", "Reloads of the configuration.");
        for (outcome, count) in ["applied", "refused"].into_iter().zip(counts.reloads) {
            page.series("", &[("outcome", outcome)], count as f64);
        }
        page.family(
            "audit_lines_lost_total",
            "counter",
            "Lines that the audit log could not take.",
        );
        page.series("", &[], counts.lost_audit_lines as f64);
        page
    }

    pub fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        self.text += &format!("# HELP {PREFIX}{name} {help}\n# TYPE {PREFIX}{name} {kind}\n");
    }

    pub fn series(&mut self, suffix: &str, labels: &[(&str, &str)], value: f64) {
        let label = |(name, text): &(&str, &str)| {
            let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("{name}=\"{text}\"")
        };
        let labels = Vec::from_iter(labels.iter().map(label)).join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        self.text += &format!("{PREFIX}{}{suffix}{labels} {value}\n", self.family);
    }
}

const PREFIX: &str = "adaptive_pg_mcp_";
