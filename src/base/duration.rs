//! Lengths of time, as people and Postgres write them.

use std::time::Duration;

/// Reads amounts with the units `ms`, `s`, `m`, `h` and `d`, such as `500ms`, `1.5s` or `1m30s`.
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
            "d" => 86_400.0,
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
            ("7d", Some(604_800_000)),
            ("99999999999999999999999h", None),
        ];
        for (text, milliseconds) in cases {
            assert_eq!(parse_duration(text), milliseconds.map(Duration::from_millis), "{text}");
        }
    }
}
