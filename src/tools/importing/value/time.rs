//! Dates and times as people write them.

#[rustfmt::skip]
const MONTHS: [(&str, &str); 12] = [
    ("january", "1"), ("february", "2"), ("march", "3"), ("april", "4"), ("may", "5"), ("june", "6"), ("july", "7"),
    ("august", "8"), ("september", "9"), ("october", "10"), ("november", "11"), ("december", "12"),
];

/// What a text has besides its date.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Clock {
    pub is_there: bool,
    pub is_past_midnight: bool,
    /// Those of the seconds, without zeros at their end.
    pub decimals: usize,
    pub has_zone: bool,
    /// Its zone is not UTC.
    pub has_offset: bool,
}

/// Whether the order of day and month could matter, which it does not where the year comes first.
pub fn may_be_swapped(text: &str) -> bool {
    text.bytes().take(4).any(|byte| !byte.is_ascii_digit())
}

/// Appends a date, and its time if it has one, in the order of ISO. `None` if the text is not that.
pub fn read_date(text: &str, is_day_first: bool, out: &mut String) -> Option<Clock> {
    let (mut rest, era) = text.strip_suffix(" BC").map_or((text, ""), |it| (it, " BC"));
    let first = word(&mut rest);
    let [year, month, day] = if first.len() == 8 && first.parse::<u32>().is_ok() {
        [&first[..4], &first[4..6], &first[6..]]
    } else {
        let [second, third] = [(); 2].map(|()| {
            rest = rest.trim_start_matches(['-', '/', '.', ',', ' ']);
            word(&mut rest)
        });
        match (month_named(first), month_named(second)) {
            (Some(month), _) => [third, month, second],
            (_, named) if first.len() >= 4 => [first, named.unwrap_or(second), third],
            (_, Some(month)) => [third, month, first],
            _ if is_day_first => [third, second, first],
            _ => [third, first, second],
        }
    };
    // Which century a year of two digits means would be a guess.
    let number: u32 = year.parse().ok().filter(|it| *it > 0 && year.len() >= 4)?;
    let is_leap =
        number.is_multiple_of(4) && (!number.is_multiple_of(100) || number.is_multiple_of(400));
    let days = match month.parse().ok()? {
        2 => 28 + u8::from(is_leap || !era.is_empty()),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return None,
    };
    day.parse().ok().filter(|it| (1..=days).contains(it) && day.len().max(month.len()) <= 2)?;
    out.extend([year, "-", month, "-", day]);
    let mut clock = Clock::default();
    if !rest.is_empty() {
        out.push(' ');
        clock = read_time(rest.strip_prefix(['T', ',', ' '])?.trim_start(), out)?;
    }
    out.push_str(era);
    Some(clock)
}

/// Appends a time of day, with its zone if it has one.
pub fn read_time(text: &str, out: &mut String) -> Option<Clock> {
    let mut rest = text;
    let hour = word(&mut rest);
    let minute = after(&mut rest, &[':'])?;
    let second = after(&mut rest, &[':']);
    let fraction = second.and_then(|_| after(&mut rest, &['.', ','])).unwrap_or("0");
    let second = second.unwrap_or("00");
    rest = rest.trim_start();
    let half =
        rest.get(..2).filter(|it| it.eq_ignore_ascii_case("am") || it.eq_ignore_ascii_case("pm"));
    let zone = rest[half.map_or(0, str::len)..].trim_start();
    let is_at_most =
        |text: &str, most: u8| text.len() <= 2 && text.parse().is_ok_and(|it: u8| it <= most);
    let is_zero = |text: &str| text.bytes().all(|byte| matches!(byte, b'0' | b':'));
    let offset = match zone {
        "" | "Z" | "z" | "UTC" | "GMT" => "0",
        _ => zone.strip_prefix(['+', '-'])?,
    };
    let is_sound = is_at_most(hour, if half.is_some() { 12 } else { 24 })
        && [minute, second].iter().all(|it| it.len() == 2 && is_at_most(it, 59))
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
        && (1..=8).contains(&offset.len())
        && offset.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    let is_first_hour = is_zero(hour) && half.is_none_or(|it| it.starts_with(['a', 'A']))
        || hour == "12" && half.is_some_and(|it| it.starts_with(['a', 'A']));
    let fraction = fraction.trim_end_matches('0');
    out.extend([hour, ":", minute, ":", second]);
    out.extend([".", fraction].into_iter().filter(|_| !fraction.is_empty()));
    out.extend(half.into_iter().chain([zone]).filter(|it| !it.is_empty()).flat_map(|it| [" ", it]));
    is_sound.then_some(Clock {
        is_there: true,
        is_past_midnight: !(is_first_hour
            && is_zero(minute)
            && is_zero(second)
            && fraction.is_empty()),
        decimals: fraction.len(),
        has_zone: !zone.is_empty(),
        has_offset: !is_zero(offset),
    })
}

/// Takes a run of digits, or of letters, off the start.
fn word<'t>(rest: &mut &'t str) -> &'t str {
    let run = |is_part: fn(&u8) -> bool| rest.bytes().take_while(is_part).count();
    let length = Some(run(u8::is_ascii_digit)).filter(|it| *it > 0);
    let word;
    (word, *rest) = rest.split_at(length.unwrap_or_else(|| run(u8::is_ascii_alphabetic)));
    word
}

fn after<'t>(rest: &mut &'t str, marks: &[char]) -> Option<&'t str> {
    *rest = rest.strip_prefix(marks)?;
    Some(word(rest))
}

fn month_named(word: &str) -> Option<&'static str> {
    let is_name =
        |name: &str| name.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
    MONTHS.iter().find(|(name, _)| word.len() >= 3 && is_name(name)).map(|(_, number)| *number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_has_one_reading_for_each_order_or_none() {
        #[rustfmt::skip]
        let cases = [
            ("2024-02-29T01:02:03.50Z", "2024-02-29 01:02:03.5 Z", "2024-02-29 01:02:03.5 Z"),
            ("1/2/2024 1:05 pm", "2024-1-2 1:05:00 pm", "2024-2-1 1:05:00 pm"), ("31.01.2024", "", "2024-01-31"),
            ("Sept 2, 2024", "2024-9-2", "2024-9-2"), ("2-Jan-2024", "2024-1-2", "2024-1-2"), ("20240131", "2024-01-31", "2024-01-31"),
            ("2023-02-29", "", ""), ("1/2/24", "", ""), ("45293", "", ""), ("today", "", ""), ("2024-01-02 25:00", "", ""),
        ];
        for (text, month_first, day_first) in cases {
            let readings = [false, true].map(|is_day_first| {
                let mut out = String::new();
                read_date(text, is_day_first, &mut out).map(|_| out).unwrap_or_default()
            });
            assert_eq!(readings, [month_first, day_first], "{text}");
        }
    }
}
