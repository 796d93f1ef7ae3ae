//! What went wrong in a plan that has run, from the lines that `EXPLAIN (ANALYZE)` shows its caller.
//!
//! They are read as text, since asking for JSON would run the statement a second time.

/// Fewer rows than this are no trouble, however they come about.
const MANY_ROWS: f64 = 1000.0;
const FAR_OFF: f64 = 10.0;
/// Rows take several times as much room in memory as on the disk.
const ROOM_IN_MEMORY: f64 = 6.0;

#[derive(Debug, PartialEq)]
pub enum Fault<'t> {
    Estimate {
        step: &'t str,
        expected: f64,
        found: f64,
    },
    /// Over all the times that the step has run.
    Waste {
        step: &'t str,
        read: f64,
        kept: f64,
    },
    /// With `megabytes` of `work_mem` it would not have.
    Spill {
        step: &'t str,
        megabytes: u64,
    },
}

/// Rows are counted for one run of a step.
#[derive(Default)]
struct Step<'t> {
    name: &'t str,
    expected: f64,
    found: f64,
    runs: f64,
    removed: f64,
    spilled_kilobytes: f64,
}

/// The worst fault of each kind.
pub fn of(lines: &[String]) -> Vec<Fault<'_>> {
    let steps = steps(lines);
    // Above a wrong estimate all others are wrong too, so a scan is blamed before a join.
    let may_stop_early =
        steps.iter().any(|step| step.name == "Limit" || step.name.starts_with("Merge"));
    let is_off = |step: &&Step| {
        let is_far = |more: f64, fewer: f64| more >= MANY_ROWS && more >= FAR_OFF * fewer;
        is_far(step.found, step.expected)
            || step.runs == 1.0 && !may_stop_early && is_far(step.expected, step.found)
    };
    let estimate = steps.iter().filter(is_off).max_by_key(|step| step.name.contains("Scan"));
    let is_wasteful = |step: &&Step| {
        step.removed * step.runs >= MANY_ROWS && step.removed >= FAR_OFF * step.found
    };
    let waste =
        steps.iter().filter(is_wasteful).max_by_key(|step| (step.removed * step.runs) as u64);
    let spills = steps.iter().filter(|step| step.spilled_kilobytes > 0.0);
    let spill = spills.max_by_key(|step| step.spilled_kilobytes as u64);
    let faults = [
        estimate.map(|&Step { name, expected, found, .. }| Fault::Estimate {
            step: name,
            expected,
            found,
        }),
        waste.map(|&Step { name, found, removed, runs, .. }| Fault::Waste {
            step: name,
            read: (found + removed) * runs,
            kept: found * runs,
        }),
        spill.map(|step| Fault::Spill {
            step: step.name,
            megabytes: (step.spilled_kilobytes * ROOM_IN_MEMORY / 1024.0).ceil() as u64,
        }),
    ];
    faults.into_iter().flatten().collect()
}

/// The number of rows that the whole plan is expected to give.
pub fn expected_rows(lines: &[String]) -> Option<f64> {
    steps(lines).first().map(|step| step.expected)
}

fn steps(lines: &[String]) -> Vec<Step<'_>> {
    let mut steps: Vec<Step> = Vec::new();
    for line in lines {
        if let Some((name, figures)) = line.split_once("  (cost=") {
            let actual = figures.split_once("(actual ").map_or("", |(_, actual)| actual);
            steps.push(Step {
                name: name.trim_start().trim_start_matches("->").trim_start(),
                expected: number(figures, " rows="),
                found: number(actual, "rows="),
                runs: number(actual, " loops="),
                ..Step::default()
            });
        } else if let Some(step) = steps.last_mut() {
            step.removed += number(line, "Removed by Filter: ") + number(line, "by Join Filter: ");
            // A hash join keeps one of its batches in memory, and the others on the disk.
            let batches = (number(line, "Batches: ") - 1.0) * number(line, "Memory Usage: ");
            let written = number(line, "Disk: ").max(number(line, "Disk Usage: "));
            step.spilled_kilobytes += if written > 0.0 { written } else { batches.max(0.0) };
        }
    }
    steps
}

/// The number that follows `label`, or else 0.
fn number(line: &str, label: &str) -> f64 {
    let after = line.split_once(label).map_or("", |(_, after)| after);
    let digits = after.split(|it: char| !it.is_ascii_digit() && it != '.').next();
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(0.0)
}
