//! The caps on one call, as server.yaml, a catalog entry and the flags set them.

use std::time::Duration;

use super::reader::{Field, Keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub rows: u32,
    pub bytes: usize,
    pub timeout: Duration,
    pub write_rows: u64,
    /// Unless it is set, it follows `write_rows`: see [`Limits::drop_rows`].
    pub drop_rows: Option<u64>,
}

/// Postgres is asked for one row more than the cap, in a signed 32-bit field.
const MAX_ROWS: u32 = i32::MAX as u32 - 1;
const MAX_BYTES: usize = 1 << 30;
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const KEYS: [&str; 5] = ["rows", "bytes", "timeout", "write_rows", "drop_rows"];

impl Limits {
    /// The least of each. Two bytes hold an empty `rows`.
    pub(super) const LEAST: Self = Self {
        rows: 1,
        bytes: 2,
        timeout: Duration::from_millis(1),
        write_rows: 0,
        drop_rows: None,
    };

    /// The most rows whose data a change of structure may destroy.
    pub fn drop_rows(&self) -> u64 {
        self.drop_rows.unwrap_or(self.write_rows)
    }

    /// The error is the first key that is out of range, and what it must be.
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        let least = Self::LEAST;
        if !(least.rows..=MAX_ROWS).contains(&self.rows) {
            Err(("rows", format!("must be from {} to {MAX_ROWS}", least.rows)))
        } else if !(least.bytes..=MAX_BYTES).contains(&self.bytes) {
            Err(("bytes", format!("must be from {} to {MAX_BYTES} (1 GiB)", least.bytes)))
        } else if !(least.timeout..=MAX_TIMEOUT).contains(&self.timeout) {
            Err(("timeout", "must be from 1ms to 24h".into()))
        } else {
            Ok(())
        }
    }

    /// Reads a mapping that must give the first four keys.
    pub(super) fn read(field: &Field) -> Option<Self> {
        let keys = field.keys(&KEYS)?;
        for (key, example) in KEYS.into_iter().zip(["1000", "1048576", "30s", "100"]) {
            keys.required(key, &format!("it, such as `{key}: {example}`"));
        }
        Some(Self::LEAST.replace(&keys))
    }

    /// Reads a mapping whose keys each replace one of these limits.
    pub(super) fn overridden_by(self, field: &Field) -> Option<Self> {
        Some(self.replace(&field.keys(&KEYS)?))
    }

    fn replace(self, keys: &Keys) -> Self {
        KEYS.into_iter().fold(self, |limits, key| {
            keys.optional(key).and_then(|field| limits.with(key, field)).unwrap_or(limits)
        })
    }

    fn with(mut self, key: &str, field: &Field) -> Option<Self> {
        let count =
            || field.parse("a whole number, 0 or more, in digits only", |text| text.parse().ok());
        match key {
            "rows" => self.rows = u32::try_from(count()?).unwrap_or(u32::MAX),
            "bytes" => self.bytes = usize::try_from(count()?).unwrap_or(usize::MAX),
            "write_rows" => self.write_rows = count()?,
            "drop_rows" => self.drop_rows = Some(count()?),
            _ => {
                let what = "a duration with its unit, such as 500ms, 30s or 1m30s";
                self.timeout = field.parse(what, parse_duration)?;
            }
        }
        self.validate().map_err(|(_, fix)| field.fault(fix)).ok()?;
        Some(self)
    }
}

/// Reads amounts with the units `ms`, `s`, `m` and `h`, such as `500ms`, `1.5s` or `1m30s`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let is_amount = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.trim();
    let mut total = Duration::ZERO;
    loop {
        let (amount, tail) = rest.split_at(rest.find(|c| !is_amount(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_amount).unwrap_or(tail.len()));
        let unit_seconds = match unit.trim() {
            "ms" => 0.001,
            "s" => 1.0,
            "m" | "min" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        let seconds = amount.parse::<f64>().ok()? * unit_seconds;
        total = total.checked_add(Duration::try_from_secs_f64(seconds).ok()?)?;
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit() {
        let cases = [
            ("1ms", Some(1)),
            ("500ms", Some(500)),
            ("30s", Some(30_000)),
            ("1m30s", Some(90_000)),
            ("1 min 30 s", Some(90_000)),
            ("0.3s", Some(300)),
            ("24h", Some(86_400_000)),
            ("30", None),
            ("1m30", None),
            ("s", None),
            ("", None),
            ("-1s", None),
            ("1.2.3s", None),
            ("1d", None),
            ("99999999999999999999999h", None),
        ];
        for (text, milliseconds) in cases {
            assert_eq!(parse_duration(text), milliseconds.map(Duration::from_millis), "{text}");
        }
    }
}
