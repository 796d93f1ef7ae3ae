//! Gregorian dates, for printing instants in UTC.

use std::time::{SystemTime, UNIX_EPOCH};

pub const DAY: i64 = 86_400;
/// Days from 0000-03-01 to 1970-01-01. Years that start in March have their leap day last.
const EPOCH: i64 = 719_468;

/// The present, such as `2024-02-29T12:45:00.123Z`.
pub fn now() -> String {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let [year, month, day, hour, minute, second] = split(since.as_secs() as i64);
    let milli = since.subsec_millis();
    format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
}

/// The present, in seconds since 1970.
pub fn seconds() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64
}

/// Seconds since 1970, from year, month, day, hour, minute and second.
pub fn join([year, month, day, hour, minute, second]: [i64; 6]) -> i64 {
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let days = year_start(year) + month_start(month) + day - 1 - EPOCH;
    days * DAY + hour * 3600 + minute * 60 + second
}

/// The inverse of [`join`].
pub fn split(seconds: i64) -> [i64; 6] {
    let (days, time) = (seconds.div_euclid(DAY) + EPOCH, seconds.rem_euclid(DAY));
    let mut year = days * 400 / 146_097 + 1;
    while year_start(year) > days {
        year -= 1;
    }
    let in_year = days - year_start(year);
    let month = (5 * in_year + 2) / 153;
    let day = in_year - month_start(month) + 1;
    let (year, month) = if month < 10 { (year, month + 3) } else { (year + 1, month - 9) };
    [year, month, day, time / 3600, time / 60 % 60, time % 60]
}

fn year_start(year: i64) -> i64 {
    year * 365 + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400)
}

/// From March on, month lengths repeat 31, 30, 31, 30, 31: 153 days in five months.
fn month_start(months_since_march: i64) -> i64 {
    (153 * months_since_march + 2) / 5
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_instants_convert_both_ways() {
        for (parts, seconds) in [
            ([1970, 1, 1, 0, 0, 0], 0),
            ([2024, 2, 29, 12, 45, 1], 1_709_210_701),
            ([1900, 3, 1, 0, 0, 0], -2_203_891_200),
            ([1, 1, 1, 0, 0, 0], -62_135_596_800),
            ([9999, 12, 31, 23, 59, 59], 253_402_300_799),
        ] {
            assert_eq!((join(parts), split(seconds)), (seconds, parts));
        }
    }
}
